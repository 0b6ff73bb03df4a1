"""What one of `hookline doctor`'s checks reports."""

from typing import Literal, Self

import msgspec


class Finding(msgspec.Struct, frozen=True):
    #: What was checked, in a word or two: "redis", "workers", "index products".
    check: str
    #: Only "problem" makes `hookline doctor` exit non-zero.
    level: Literal["ok", "warning", "problem"]
    summary: str
    #: What to do about it, unless it is "ok".
    fix: str | None = None

    @classmethod
    def from_error(cls, check: str, message: str) -> Self:
        """A problem, from a message of the form "what is wrong; how to fix it"."""
        summary, _, fix = message.partition("; ")
        return cls(check, "problem", summary, f"{fix[:1].upper()}{fix[1:]}.")
