"""The kinds of value that settings are made of: numbers, sizes, durations, rates and names."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from enum import Enum
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from hookline.settings.secret import Secret as Secret
from hookline.settings.secret import parse_secret
from hookline.settings.shapes import Parser

_TRUE = (True, "1", "true", "t", "yes", "y", "on")
_FALSE = (False, "0", "false", "f", "no", "n", "off")
_BYTES = {"b": 1, "bit": 1 / 8} | {
    prefix + unit: base**power * share
    for power, prefix in enumerate("kmgtpe", 1)
    for unit, base, share in [
        *[("", 1000, 1), ("b", 1000, 1), ("ib", 1024, 1)],
        *[("bit", 1000, 1 / 8), ("ibit", 1024, 1 / 8)],
    ]
}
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
#: A number and its unit.
_AMOUNT = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)\s*")
_SPANS = re.compile(rf"(?:{_AMOUNT.pattern})+")
_LONGEST = 100 * 365 * 86400  # seconds; any longer, and dates and Redis's expiry overflow
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
NAME_RULE = "a name is up to 100 letters, digits and _ . -, and starts with a letter or digit"


def _plain(value: Any) -> Any:
    """Python code may give an enum's member for its value, and bytes for text."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeError):
            return value.decode()
    return value


def parse_text(value: object) -> str:
    if not isinstance(text := _plain(value), str) and not isinstance(value, Enum):
        raise ValueError("should be text, in quotes")
    return str(text)


def parse_bool(value: object) -> bool:
    word = text.lower() if isinstance(text := _plain(value), str) else text
    if word not in _TRUE + _FALSE:
        raise ValueError("should be true or false")
    return word in _TRUE


def parse_int(value: object) -> int:
    """From any number without a fraction, or text such as "1_000" or "5.0"."""
    number = _plain(value)
    with suppress(TypeError, ValueError, ArithmeticError):
        if isinstance(number, str):
            if whole := re.fullmatch(r"([+-]?[0-9_]+)(\.0+)?", number.strip()):
                return int(whole[1])
        elif isinstance(number, int):
            if not isinstance(number, bool):
                return int(number)
        elif abs(number) < 2**63 and number == int(number):
            return int(number)
    raise ValueError("should be a whole number")


def parse_path(value: object) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("should be a path, in quotes")
    return value if isinstance(value, Path) else Path(parse_text(value))


def parse_size(value: object) -> int:
    """Bytes, from a number or text such as "500kB" or "1.5 GiB". A unit's case means nothing."""
    size = _plain(value)
    with suppress(KeyError, ValueError, OverflowError):
        if isinstance(size, str) and (found := _AMOUNT.fullmatch(size.strip())):
            return int(float(found[1]) * _BYTES[found[2].lower()])
        return parse_int(size)
    raise ValueError('should be a size: one number and its unit, as in "500kB", "1.5MB" or "25MiB"')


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
        spans = _AMOUNT.findall(value)
        if any(unit == "M" for _, unit in spans):
            raise ValueError('"M" could be minutes or months; write "m" for minutes, or use days')
        units = [_UNITS.get(unit.lower(), math.nan) for _, unit in spans]
        if any(first <= second for first, second in pairwise(units)):
            raise ValueError(
                'a duration has its largest unit first, as in "1h30m"; '
                'for several durations, write a list, such as ["5s", "5m"]'
            )
        seconds = sum(float(count) * unit for (count, _), unit in zip(spans, units, strict=True))
    if not 0 <= seconds <= _LONGEST:
        raise ValueError(
            f"{_quoted(value)} is not a duration from 0 to 100 years; "
            'write seconds, or "500ms", "45m", "7d"'
        )
    return float(seconds)


def _quoted(value: object) -> str:
    if isinstance(value, bool):
        value = str(value).lower()  # as TOML spells it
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


def _check_rate(rate: float) -> float:
    if not 0 < rate < math.inf:
        raise ValueError("should be greater than 0, and finite")
    return rate


#: How a value of each type is read, unless its annotation has a `Parser`.
PARSERS: dict[Any, Callable[[object], Any]] = {
    str: parse_text,
    bool: parse_bool,
    int: parse_int,
    Path: parse_path,
    Secret: parse_secret,
}
Duration = Annotated[float, Parser(parse_duration)]
Rate = Annotated[float, Parser(parse_rate), _check_rate]
Size = Annotated[int, Parser(parse_size)]
Network = Annotated[IPv4Network | IPv6Network, Parser(parse_network)]
Name = Annotated[str, _check_name]
Status = Annotated[int, Meta(ge=200, le=599)]
