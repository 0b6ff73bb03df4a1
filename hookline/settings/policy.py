"""Retry policies: the model, and the three that are built in."""

import re
from typing import Annotated, Any, NamedTuple

from msgspec import Meta
from msgspec.structs import force_setattr

from hookline.settings.section import Section
from hookline.settings.shapes import Parser
from hookline.settings.values import Duration, format_duration, parse_duration


class Jitter(NamedTuple):
    """The most that is added to a wait: a share of it, or a fixed number of seconds."""

    share: float = 0.0
    seconds: float = 0.0

    def of(self, wait: float) -> float:
        return wait * self.share + self.seconds

    def __str__(self) -> str:
        return f"{self.share * 100:g}%" if self.share else format_duration(self.seconds)


def _parse_jitter(value: object) -> Jitter:
    if isinstance(value, str) and "%" in value:
        percent = re.fullmatch(r"\s*(\d+(\.\d+)?)\s*%\s*", value)
        if not percent or float(percent[1]) > 100:
            raise ValueError("jitter is a duration, or from 0% to 100%")
        return Jitter(share=float(percent[1]) / 100)
    return Jitter(seconds=parse_duration(value))


class Policy(Section, frozen=True, kw_only=True):
    """When to try again. Unset keys come from the built-in policy of that name, or `default`."""

    max_attempts: Annotated[int, Meta(ge=1, le=100), "Attempts before a delivery is dead."] = 5
    max_elapsed: Annotated[Duration, "The deadline, from the first failed attempt."] = 2700
    base_delay: Annotated[Duration, "The first wait. Each later one is doubled."] = 120
    max_delay: Annotated[
        Duration, "The longest backoff wait. Left out, it never cuts a `schedule`."
    ] = 1200
    jitter: Annotated[
        Jitter, Parser(_parse_jitter), 'The most added to a wait: "25%" or a duration.'
    ] = Jitter(share=0.25)
    max_retry_after: Annotated[Duration, "The longest request to wait that is obeyed."] = 900
    schedule: Annotated[
        tuple[Duration, ...], "Fixed waits in place of doubling. The last one repeats."
    ] = ()

    def __post_init__(self) -> None:
        if self.schedule and "max_delay" not in self.given:
            longest = max(self.schedule)
            force_setattr(self, "max_delay", max(self.max_delay, longest + self.jitter.of(longest)))


BUILT_IN: dict[str, dict[str, Any]] = {
    "default": {},
    "search_sync": {
        "max_attempts": 6,
        "max_elapsed": "1h",
        "base_delay": "1s",
        "max_delay": "30s",
        "jitter": "500ms",
    },
    "multi_day": {
        "max_attempts": 10,
        "max_elapsed": "84h",
        "schedule": ["5s", "5m", "30m", "2h", "5h", "10h", "14h", "20h", "24h"],
        "max_delay": "27h",
        "jitter": "10%",
        "max_retry_after": "24h",
    },
}


def built_in_policies() -> dict[str, Policy]:
    return {name: Policy.parse(keys) for name, keys in BUILT_IN.items()}


def with_built_in(own: dict[str, Any]) -> dict[str, Any]:
    """The [policies] table, with the built-in ones and the keys that each policy inherits."""
    default: dict[str, Any] = own["default"] if isinstance(own.get("default"), dict) else {}
    policies: dict[str, Any] = {name: {} for name in BUILT_IN} | own
    return {
        name: BUILT_IN.get(name, default) | policy if isinstance(policy, dict) else policy
        for name, policy in policies.items()
    }
