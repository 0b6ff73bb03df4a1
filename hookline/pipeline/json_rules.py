"""How Python values become JSON. A value gives the same bytes in every process.

Decimal, UUID, path         its text: "7.10" keeps every digit
datetime, date, time        ISO 8601; UTC ends in "Z", and a naive value has no offset
timedelta                   an ISO 8601 duration
enum                        its value
dataclass, msgspec Struct   an object of its fields
pydantic model              its `model_dump()`, under its aliases
tuple, numpy array          an array
set                         an array, sorted by each item's JSON
bytes inside a value        base64
numpy or pandas scalar      the Python value that it stands for
pandas DataFrame, Series    records, as `frames` describes, in which missing values are null
key that is not text        the text of its JSON: 1 is "1", and None is "null"

Elsewhere NaN, NaT and NA are refused. So are infinity, lone surrogates, cycles and any other type.
"""

import dataclasses
import math
import re
import sys
from collections.abc import Iterable, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from hookline.errors import InvalidPayload
from hookline.pipeline import frames

MAX_DEPTH = 100
_MAX_INT_BITS = 14_000  # Python itself refuses to print much more.
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,29}")
_MISSING = "is a missing value (NaT, NA or masked), which JSON does not have; use None"
_NOT_FINITE = "is NaN or infinite, which JSON cannot hold; use None or text"
#: Stands for a pandas object among the ids of a value's parents. No object has this id.
_PANDAS = 0


class _Refused(Exception):
    def __init__(self, why: str) -> None:
        self.why = why
        self.steps: list[str] = []


def to_plain(payload: object) -> Any:
    """The payload as dicts, lists, text, numbers, booleans and None."""
    try:
        return _plain(payload, ())
    except _Refused as refused:
        steps = refused.steps[::-1]
        where = "".join(steps[:12]) + ("…" if steps[12:] else "")
        raise InvalidPayload(f"payload{where} {refused.why}") from None


def _plain(value: Any, parents: tuple[int, ...]) -> Any:
    if value is None or value is True or value is False:
        return value
    if isinstance(value, Enum):
        return _plain(value.value, parents)
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise _Refused("holds a lone surrogate, which UTF-8 cannot; decode its source again")
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INT_BITS:
            raise _Refused("is an integer of over 4,000 digits; send it as text")
        return int(value)
    if isinstance(value, float):
        if math.isnan(value):
            return _missing(_NOT_FINITE, parents)
        if math.isinf(value):
            raise _Refused(_NOT_FINITE)
        return float(value)
    if isinstance(value, Mapping | list | tuple | Set):
        return _container(value, _inside(value, parents))
    if (fields := _fields(value)) is not None:
        return _object(fields.items(), _inside(value, parents))
    if _is_a(value, "pandas", "DataFrame"):
        return _records(value, parents)
    if _is_a(value, "pandas", "Series"):
        return _series(value, parents)
    if _is_a(value, "pandas", "Index") or _is_a(value, "pandas.api.extensions", "ExtensionArray"):
        return _container(frames.values_of(value), _inside_pandas(value, parents))
    if _is_missing(value):
        return _missing(_MISSING, parents)
    return _plain(_simplify(value), parents)


def _is_missing(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()
    if _is_a(value, "numpy", "datetime64") or _is_a(value, "numpy", "timedelta64"):
        return str(value) == "NaT"
    return (
        _is(value, "pandas", "NaT")
        or _is(value, "pandas", "NA")
        or _is(value, "numpy.ma", "masked")
    )


def _missing(why: str, parents: tuple[int, ...]) -> Any:
    """pandas marks gaps with these values. Anywhere else, one is more likely to be a mistake."""
    if _PANDAS not in parents:
        raise _Refused(why)
    return None


def _records(frame: Any, parents: tuple[int, ...]) -> Any:
    inside, columns = _inside_pandas(frame, parents), frames.columns_of(frame)
    names: dict[str, None] = {}
    for label, _ in columns:
        if (name := _name(label, inside)) in names:
            which = name if _FIELD_NAME.fullmatch(name) else f"as #{len(names) + 1}"
            raise _Refused(f"has two columns or index levels named {which}; rename or drop one")
        names[name] = None
    rows = zip(*(values for _, values in columns), strict=True) if columns else [()] * len(frame)
    return _container((dict(zip(names, row, strict=True)) for row in rows), inside)


def _series(series: Any, parents: tuple[int, ...]) -> Any:
    if (frame := frames.as_frame(series)) is not None:
        return _records(frame, parents)
    if frames.is_positional(series.index):
        return _container(frames.values_of(series), _inside_pandas(series, parents))
    return _object(frames.fields_of(series), _inside_pandas(series, parents))


def _inside_pandas(value: object, parents: tuple[int, ...]) -> tuple[int, ...]:
    """A cycle through a pandas object is refused for its depth."""
    return (*_inside(value, parents)[:-1], _PANDAS)


def _inside(value: object, parents: tuple[int, ...]) -> tuple[int, ...]:
    if id(value) in parents:
        raise _Refused("contains itself; break the cycle")
    if len(parents) >= MAX_DEPTH:
        raise _Refused(f"is nested more than {MAX_DEPTH} levels deep; flatten it")
    return (*parents, id(value))


def _container(value: Any, parents: tuple[int, ...]) -> Any:
    if isinstance(value, Mapping):
        return _object(value.items(), parents)
    items: list[Any] = []
    try:
        for item in value:
            items.append(_plain(item, parents))
    except _Refused as refused:
        refused.steps.append(f"[{len(items)}]")
        raise
    return sorted(items, key=msgspec.json.encode) if isinstance(value, Set) else items


def _object(pairs: Iterable[tuple[Any, Any]], parents: tuple[int, ...]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, item in pairs:
        try:
            name = _name(key, parents)
            if name in members:
                raise _Refused("has the same JSON key as an earlier one; make them distinct text")
            members[name] = _plain(item, parents)
        except _Refused as refused:
            # A key that does not look like a field's name may be data, such as an email address.
            is_field = isinstance(key, str) and _FIELD_NAME.fullmatch(key)
            refused.steps.append(f".{key}" if is_field else f"[key #{len(members) + 1}]")
            raise
    return members


def _name(key: object, parents: tuple[int, ...]) -> str:
    name = _plain(key, parents)
    if isinstance(name, list | dict):
        raise _Refused(f"has a {type(key).__name__} as its key; make the key text")
    return name if isinstance(name, str) else msgspec.json.encode(name).decode()


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        named = {f.encode_name: getattr(value, f.name) for f in msgspec.structs.fields(value)}
        return {name: item for name, item in named.items() if item is not msgspec.UNSET}
    return None


def _simplify(value: Any) -> Any:
    """A simpler value that means the same."""
    if _is_a(value, "pandas", "Period") or _is_a(value, "pandas", "Interval"):
        return str(value)
    if _is_a(value, "numpy", "generic") or _is_a(value, "numpy", "ndarray"):
        return _from_numpy(value)
    if _is_a(value, "pydantic", "BaseModel"):
        try:
            return value.model_dump(by_alias=True, warnings=False)
        except (TypeError, ValueError) as error:
            raise _Refused(f"is a model whose model_dump() raised {type(error).__name__}") from None
    if isinstance(value, Decimal) and not value.is_finite():
        raise _Refused(_NOT_FINITE)
    if isinstance(value, Decimal | UUID | PurePath) or _is_address(value):
        return str(value)
    if isinstance(value, date | time):
        return re.sub(r"\+00:00$", "Z", value.isoformat())
    if isinstance(value, timedelta):
        return msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds))
    if isinstance(value, bytes | bytearray | memoryview):
        return msgspec.to_builtins(bytes(value))
    fix = "pass what its read() returns" if hasattr(value, "read") else "make it a dict or list"
    raise _Refused(f"is of type {type(value).__name__}, which has no JSON form; {fix}")


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if _is_a(value, "numpy", "ndarray"):
        if value.ndim == 0:
            return value[()]
        return value.tolist() if kind in "biuO" else list(value)
    if kind == "f":
        return float(str(value))  # float32(0.1) is 0.1, not 0.10000000149011612.
    if kind == "M":
        return str(value)
    if kind == "m":
        return value.astype("timedelta64[us]").item()
    return complex(value) if kind == "c" else value.item()


def _is_address(value: object) -> bool:
    """URLs and IP addresses, which `model_dump()` leaves as objects."""
    return type(value).__module__ in ("ipaddress", "pydantic.networks")


# A value can only come from a library that is already imported, so none is imported here.
def _is(value: object, module: str, name: str) -> bool:
    return value is getattr(sys.modules.get(module), name, None)


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
