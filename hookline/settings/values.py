"""The kinds of value that settings are made of: durations, sizes, rates, names and secrets."""

import math
import re
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from hookline.settings.secret import Secret as Secret
from hookline.settings.section import Section as Section

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_WORDS = {
    "ms": "msec millisecond",
    "s": "sec second",
    "m": "min minute",
    "h": "hr hour",
    "d": "day",
    "w": "week",
}
_UNITS = _SECONDS | {
    word + plural: _SECONDS[unit]
    for unit, words in _WORDS.items()
    for word in words.split()
    for plural in ("", "s")
}
_NUMBER = r"(?:\d{1,12}(?:\.\d+)?|\.\d+)"
_SPAN = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)\s*")
_SPANS = re.compile(rf"(?:{_SPAN.pattern})+")
_LONGEST = 100 * 365 * 86400  # seconds; any longer, and dates and Redis's expiry overflow
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
NAME_RULE = "a name is up to 100 letters, digits and _ . -, and starts with a letter or digit"


def parse_duration(value: object) -> float:
    """Seconds, from a number, a timedelta or text such as "500ms" or "1h30m"."""
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        seconds = float(value)
    elif isinstance(value, str) and _SPANS.fullmatch(value.strip()):
        spans = _SPAN.findall(value)
        if any(unit == "M" for _, unit in spans):
            raise ValueError('"M" could be minutes or months; write "m" for minutes, or use days')
        seconds = sum(float(count) * _UNITS.get(unit.lower(), math.nan) for count, unit in spans)
    if not 0 <= seconds <= _LONGEST:
        raise ValueError(
            f"{_quoted(value)} is not a duration from 0 to 100 years; "
            'write seconds, or "500ms", "45m", "7d"'
        )
    return float(seconds)


def _quoted(value: object) -> str:
    # Longer text may be a secret or URL that was pasted on the wrong line.
    return repr(value) if len(repr(value)) <= 14 else "this"


def format_duration(seconds: float) -> str:
    """The two largest units, such as "1h 30m"."""
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms" if seconds > 0 else "0s"
    if seconds < 60:
        return f"{seconds:.3g}s"
    parts: list[str] = []
    left = round(seconds)
    for unit in "dhms":
        count, left = divmod(left, int(_SECONDS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip()


def parse_rate(value: object) -> float:
    """Events a second, from a number or text such as "50/s" or "100/5m"."""
    count, slash, period = str(value).partition("/")
    period = period.strip() if slash else "s"
    try:
        return float(count) / parse_duration(f"1{period}" if period.isalpha() else period)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f'{_quoted(value)} is not a rate; write "50/s" or "600/m"') from None


def parse_network(value: Any) -> IPv4Network | IPv6Network:
    try:
        return ip_network(value)
    except ValueError:
        raise ValueError('should be a network, such as "10.0.0.0/8", or one address') from None


def _check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(NAME_RULE)
    return name


Duration = Annotated[float, BeforeValidator(parse_duration)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(parse_rate)]
#: pydantic has such a type, but in a module that is slow to import.
Network = Annotated[IPv4Network | IPv6Network, PlainValidator(parse_network)]
Name = Annotated[str, AfterValidator(_check_name)]
Status = Annotated[int, Field(ge=200, le=599)]
