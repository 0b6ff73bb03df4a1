"""The outbox, for asserting what code sent. Events are checked and encoded as in production."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

from hookline.errors import InvalidDestination, NotFound
from hookline.isolation import isolated
from hookline.ledger.connect import using_ledger
from hookline.operations.names import within_tenant
from hookline.sending.prepare import address
from hookline.settings.load import renew
from hookline.testing.memory_ledger import MemoryLedger, SentEvent


class Outbox(Sequence[SentEvent]):
    """The events that were accepted inside `with Outbox() as outbox:`, in order.

    Meanwhile this process reaches no Redis, archive or pager of Hookline's.
    """

    def __init__(self) -> None:
        self._ledger = MemoryLedger()
        self._deliveries = self._ledger.deliveries
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        stand_in: Any = self._ledger
        # Caches of the ledger's data are kept per settings object, so renewing it clears them.
        self._exits.callback(renew)
        self._exits.enter_context(isolated())
        self._exits.enter_context(using_ledger(stand_in))
        renew()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def __getitem__(self, place: Any) -> Any:
        return self._deliveries.sent()[place]

    def __iter__(self) -> Iterator[SentEvent]:
        return iter(self._deliveries.sent())

    def __len__(self) -> int:
        return len(self._deliveries.sent())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Outbox) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Outbox({list(self)})"

    def to(self, destination: str) -> list[SentEvent]:
        if not (found := [event for event in self if event.destination == destination]):
            _check_exists(destination)
        return found

    def fail(self, destination: str) -> None:
        """Later events for this destination are refused by its receiver, so `.get()` raises."""
        _check_exists(destination)
        self._deliveries.failing.add(destination)

    def clear(self) -> None:
        self._deliveries.clear()


def _check_exists(destination: str) -> None:
    """Otherwise `assert not outbox.to("biling")` could never fail."""
    tenant, slash, name = destination.partition("/")
    if slash and "://" not in destination:
        try:
            within_tenant(tenant, name)
        except NotFound as error:
            raise InvalidDestination(str(error)) from None
    else:
        address(destination, "")
