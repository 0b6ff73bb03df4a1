"""Parses, compares and formats document versions."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from email.utils import parsedate_to_datetime
from enum import Enum
from numbers import Integral

from hookline.search.change import UNVERSIONED, InvalidChange, Version

MAX_VERSION = 2**63 - 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_ROUNDED = re.compile(r"[+-]?\d+([.,]\d+)?E[+-]?\d+")
_ISO = re.compile(
    r"(\d{4}[-/]\d\d[-/]\d\d|\d{8})"
    r"(?:[T ](\d\d:?\d\d(?::?\d\d(?:[.,]\d+)?)?) ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?(?: UTC)?)?"
)
_MAIL = re.compile(r"([A-Z]{3}, )?\d\d? [A-Z]{3} \d{4} \d\d:\d\d(:\d\d)? (GMT|UTC?|[+-]\d{4})")
#: The years 2000 to 2100, in microseconds since 1970. No counter gets this high, so a version in
#: this range is shown as a timestamp.
_TIMES = range(946_684_800 * 10**6, 4_102_444_800 * 10**6)
#: An integer outside this range is too far from any plausible timestamp to be compared with one.
_NEAR_TIMES = range(10**14, 10**17)
MIXED_KINDS = (
    "one version is a timestamp and the other a bare integer, so neither is later; if the integers "
    'count time since 1970, set the index\'s version_unit to "s" or "ms", and replay'
)
_UNKNOWN = (
    "the version is neither an integer, a timestamp such as 2027-01-14T09:30:00Z, "
    "nor an object of counters"
)


class Order(Enum):
    """The result of comparing two versions. Two vectors, or mixed kinds, can be concurrent."""

    DOMINATED = "dominated"
    EQUAL = "equal"
    DOMINATES = "dominates"
    CONCURRENT = "concurrent"


def parse_version(value: object, unit: str | None = None, zone: tzinfo = UTC) -> Version:
    """Parses an integer, a timestamp or a version vector.

    With `unit`, a number is a time since 1970. `zone` applies to timestamps that have no offset.
    """
    if type(value) is int and unit is None and 0 <= value <= MAX_VERSION:
        return value
    if isinstance(value, str):
        # This is a fast path for the form in which stamps store a version.
        if unit is None and len(value) < 20 and value.isdecimal():
            return _in_range(int(value))
        return _from_text(value.strip().upper(), unit, zone)
    if isinstance(value, datetime):
        return _from_time(value, zone)
    if isinstance(value, date):
        return _from_time(datetime(value.year, value.month, value.day), zone)
    if isinstance(value, Mapping):
        return _from_counters(value)
    return _from_number(value, unit)


def version_text(version: Version | None) -> str | None:
    """Formats a version for people to read."""
    if isinstance(version, dict):
        return " ".join(f"{writer}:{count}" for writer, count in sorted(version.items()))
    if version is not None and version in _TIMES:
        moment = _EPOCH + timedelta(microseconds=version)
        return moment.isoformat().replace("+00:00", "Z")
    return None if version is None else str(version)


def mixed_kinds(version: Version | None, other: Version | None) -> bool:
    """True if one is a timestamp and the other a bare integer, such as milliseconds since 1970.

    Both are stored as integers, so their size tells them apart. 0 comes before either kind.
    """
    if not (version and other and isinstance(version, int) and isinstance(other, int)):
        return False
    return (version in _TIMES and other not in _NEAR_TIMES) or (
        other in _TIMES and version not in _NEAR_TIMES
    )


def in_microseconds(version: Version, unit: str | None) -> Version:
    """Converts a time that was stored as a bare integer, before `version_unit` was set."""
    if unit is not None and isinstance(version, int) and version * _MICROSECONDS[unit] in _TIMES:
        return version * _MICROSECONDS[unit]
    return version


def compare(version: Version, other: Version) -> Order:
    if version == other:
        return Order.EQUAL
    if isinstance(version, int) and isinstance(other, int):
        if mixed_kinds(version, other):
            return Order.CONCURRENT
        return Order.DOMINATES if version > other else Order.DOMINATED
    ours, theirs = counters(version), counters(other)
    ahead = any(count > theirs.get(writer, 0) for writer, count in ours.items())
    behind = any(count > ours.get(writer, 0) for writer, count in theirs.items())
    if ahead:
        return Order.CONCURRENT if behind else Order.DOMINATES
    return Order.DOMINATED if behind else Order.EQUAL


def covers(version: Version | None, other: Version | None) -> bool:
    """True if `version` is `other` or later. Any version covers an unknown one."""
    return version is not None and (
        other is None or compare(version, other) in (Order.EQUAL, Order.DOMINATES)
    )


def join(version: Version, other: Version | None) -> Version:
    """The earliest version that covers both."""
    if other is None:
        return version
    if isinstance(version, int) and isinstance(other, int):
        return max(version, other)
    ours, theirs = counters(version), counters(other)
    return {writer: max(ours.get(writer, 0), theirs.get(writer, 0)) for writer in ours | theirs}


def highest(versions: Iterable[Version | None]) -> Version | None:
    """Joins the known versions, leaving out any that cannot be compared with the first."""
    found = None
    for version in versions:
        if version is not None and version != UNVERSIONED and not mixed_kinds(version, found):
            found = join(version, found)
    return found


def rank(version: Version) -> int:
    """A sort key: a version always ranks above those it dominates."""
    return version if isinstance(version, int) else sum(version.values())


def counters(version: Version) -> dict[str, int]:
    """Any version as a vector. A scalar is the counter of one nameless writer."""
    return {"": version} if isinstance(version, int) else version


def _from_text(text: str, unit: str | None, zone: tzinfo) -> int:
    if len(text) > 64:
        raise InvalidChange(_UNKNOWN)
    if _NUMBER.fullmatch(text):
        return _from_number(Decimal(text), unit)
    if _ROUNDED.fullmatch(text):
        raise InvalidChange(
            "the version is in scientific notation, so digits may be lost; export it as text"
        )
    try:
        if iso := _ISO.fullmatch(text):
            day, time, offset = iso.groups("")
            offset = "Z" if offset.isalpha() else offset
            moment = datetime.fromisoformat(f"{day.replace('/', '-')}T{time or '00'}{offset}")
        elif _MAIL.fullmatch(text):
            moment = parsedate_to_datetime(text.replace("-0000", "+0000"))
        else:
            raise ValueError
    except ValueError:
        raise InvalidChange(_UNKNOWN) from None
    return _from_time(moment, zone)


def _from_time(moment: datetime, zone: tzinfo) -> int:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1 - moment.fold).utcoffset():
            raise InvalidChange(
                "the version falls in an hour that a clock change repeats or skips; "
                "give timestamps with their offset"
            )
    return _in_range((moment - _EPOCH) // timedelta(microseconds=1))


def _from_number(value: object, unit: str | None) -> int:
    if value is None:
        raise InvalidChange("the version is missing")
    if isinstance(value, bool) or not isinstance(value, Integral | float | Decimal):
        raise InvalidChange(_UNKNOWN)
    # A float's shortest spelling is the number that its writer meant.
    number = Decimal(int(value) if isinstance(value, Integral) else str(value))
    if not number.is_finite():
        raise InvalidChange(_UNKNOWN)
    if not 0 <= number <= MAX_VERSION:
        return _in_range(-1)
    if isinstance(value, float) and value >= 2**53:
        raise InvalidChange("the version is a float too large to be exact; give it as an integer")
    if unit is not None:
        return _in_range(int(number * _MICROSECONDS[unit]))
    if number != int(number):
        # Guessing seconds would misplace every version that happens to fall on a whole second.
        raise InvalidChange(
            'the version has a fraction; if it is seconds since 1970, set version_unit = "s"'
        )
    return int(number)


def _from_counters(vector: Mapping[object, object]) -> dict[str, int]:
    try:
        counts = {
            str(writer): _from_number(
                Decimal(count) if isinstance(count, str) and _NUMBER.fullmatch(count) else count,
                None,
            )
            for writer, count in vector.items()
        }
    except InvalidChange:
        counts = {}
    if not counts:
        raise InvalidChange("a version vector needs a whole number, 0 or more, for each writer")
    return counts


def _in_range(version: int) -> int:
    if not 0 <= version <= MAX_VERSION:
        raise InvalidChange("the version is negative, before 1970, or past 2^63 - 1")
    return version
