"""Enqueueing through any contender. Each function runs in a process of its own, by `Rig.call`."""

import time
from importlib import import_module
from itertools import repeat
from types import ModuleType

from benchmarks.harness.events import order, payload


def module_of(contender: str) -> ModuleType:
    return import_module(f"benchmarks.contenders.with_{contender.partition('-')[0]}")


def fill(
    contender: str, count: int, size: int | None = 1000, destinations: int = 1, prefix: str = "d"
) -> None:
    """Queues a backlog, in the quickest way that the contender has.

    With no `size`, each event has an order of its own for a payload.
    """
    module = module_of(contender)
    values = map(order, range(count)) if size is None else repeat(payload(size), count)
    events = ((f"{prefix}{n % destinations}", v, f"{prefix}-{n}") for n, v in enumerate(values))
    if hasattr(module, "send_all"):
        module.send_all(events)
    else:
        for event in events:
            module.send(*event)


def fill_in_turn(count: int, destinations: int, prefix: str) -> None:
    """The same through Hookline, with all of one destination's events before the next one's."""
    value = payload()
    names = (f"{prefix}{n * destinations // count}" for n in range(count))
    module_of("hookline").send_all((name, value, f"{prefix}-{n}") for n, name in enumerate(names))


def calls_per_second(contender: str, count: int) -> float:
    """After one call, which connects."""
    module, value = module_of(contender), payload()
    module.send("d0", value, "first")
    events = (("d0", value, f"e{n}") for n in range(count))
    began = time.perf_counter()
    if contender.endswith("-many"):
        module.send_all(events)
    else:
        for event in events:
            module.send(*event)
    return count / (time.perf_counter() - began)


def trickle(contender: str, count: int, gap: float) -> dict[str, float]:
    """By event id, the time just before it was enqueued."""
    module, value, sent = module_of(contender), payload(), {}
    for n in range(count):
        sent[f"t{n}"] = time.monotonic()
        module.send("d0", value, f"t{n}")
        time.sleep(gap)
    return sent


def stream(contender: str, count: int, rate: float) -> float:
    """Queues `rate` events a second, a few at a time. Returns the rate that it kept."""
    module, value, batch = module_of(contender), payload(), max(round(rate / 200), 1)
    module.send("d0", value, "s0")
    began = time.monotonic()
    for first in range(1, count, batch):
        time.sleep(max(began + first / rate - time.monotonic(), 0))
        module.send_all(("d0", value, f"s{n}") for n in range(first, min(first + batch, count)))
    return count / (time.monotonic() - began)
