"""Reading how long a receiver asks us to wait, in each of the ways that servers write it."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

#: Longer than any policy obeys. It keeps a number of any length finite.
_LONGEST = 10 * 365 * 86400.0
#: A reset of at least this is a Unix time in seconds. From 1,000 times this, it is in milliseconds.
_UNIX_TIME = 1e9
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(rf"({_NUMBER})(ms|h|m|s)")
# A header that was sent twice arrives joined by a comma. An HTTP date has one after its weekday.
_SEPARATOR = re.compile(r"(?<![a-z]),")
_RETRY_AFTER = re.compile(r"(?:x-)?(?:[a-z]+-)?retry-after(-ms)?")
# Such as X-RateLimit-Reset, X-Rate-Limit-Reset-After and X-RateLimit-Reset-Requests.
_RESET = re.compile(r".*rate-?limit.*-reset.*")
_RESET_WORDS = re.compile(r"reset(?:-after|-in|-at)?(?:-ms)?")
# The IETF's RateLimit field, from the latest draft back: `"daily";a=0;w=30`, `"daily";r=0;t=30`
# and `remaining=0, reset=30`.
_QUOTA_LEFT = re.compile(rf"\b(?:a|r|remaining)=({_NUMBER})")
_QUOTA_RESET = re.compile(rf"\b(?:w|t|reset)=({_NUMBER})")
_NEXT_QUOTA = re.compile(r",(?!\s*(?:remaining|reset)=)")


class Hint(NamedTuple):
    #: The header's value.
    text: str
    #: None if it names no time in the future.
    seconds: float | None
    #: False for an invalid or past Retry-After, which is shown in the history but not obeyed.
    is_request: bool


def longest_hint(status: int, headers: Mapping[str, str], now: float) -> Hint | None:
    """`headers` are by lower-case name, and `now` is a Unix time."""
    hints = [hint for name in headers for hint in _hints_in(name, status, headers, now)]
    return max(hints, key=lambda h: (h.is_request, h.seconds is not None, h.seconds), default=None)


def _hints_in(name: str, status: int, headers: Mapping[str, str], now: float) -> Iterator[Hint]:
    value = headers[name]
    if match := _RETRY_AFTER.fullmatch(name):
        seconds = parse_retry_after(value, now, unit=0.001 if match[1] else 1)
        yield Hint(value, seconds, seconds is not None)
    elif name == "ratelimit":
        for quota in _NEXT_QUOTA.split(value):
            left, reset = _QUOTA_LEFT.search(quota), _QUOTA_RESET.search(quota)
            if reset and _is_quota_used_up(left[1] if left else None, status):
                yield Hint(value, _parse_reset(reset[1], now, 1), True)
    elif _RESET.fullmatch(name):
        remaining = headers.get(_RESET_WORDS.sub("remaining", name))
        unit = 0.001 if name.endswith("-ms") else 1
        if _is_quota_used_up(remaining, status):
            for part in _SEPARATOR.split(value):
                yield Hint(value, _parse_reset(part.strip(), now, unit), True)


def _is_quota_used_up(remaining: str | None, status: int) -> bool:
    """Many servers name a reset time in every response. It counts once the quota is used up."""
    if remaining is None:
        return status == 429
    return any(re.fullmatch(r"0+(\.0*)?|-[0-9.]+", n.strip()) for n in remaining.split(","))


def parse_retry_after(value: str, now: float, unit: float = 1) -> float | None:
    """The seconds to wait from the Unix time `now`, or None if the value is of no use."""
    waits = (_parse_wait(part.strip(), now, unit) for part in _SEPARATOR.split(value))
    return max((wait for wait in waits if wait is not None), default=None)


def _parse_reset(text: str, now: float, unit: float) -> float | None:
    """A reset may also be a duration, such as "6m0s"."""
    if len(text) < 64 and text and not _DURATION_PART.sub("", text):
        parts = _DURATION_PART.findall(text)
        return min(sum(float(number) * _UNITS[name] for number, name in parts), _LONGEST)
    return _parse_wait(text, now, unit)


def _parse_wait(text: str, now: float, unit: float) -> float | None:
    """A number of `unit` seconds, a Unix time or a date."""
    if re.fullmatch(_NUMBER, text):
        if (number := float(text)) < _UNIX_TIME:
            return min(number * unit, _LONGEST)
        at = number / 1000 if number >= _UNIX_TIME * 1000 else number
    else:
        try:
            is_iso = text[4:5] == "-"
            text = text.replace("GMT+", "+").replace("GMT-", "-")  # as JavaScript prints a Date
            date = datetime.fromisoformat(text) if is_iso else parsedate_to_datetime(text)
            at = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError, IndexError):
            return None
    return min(at - now, _LONGEST) if at > now else None
