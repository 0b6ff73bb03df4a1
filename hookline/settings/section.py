"""The base of every table in hookline.toml, and the walk that reads one."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, get_args

import msgspec

from hookline.settings.secret import Secret
from hookline.settings.shapes import LISTS, Key, Shape, fields_of, is_section
from hookline.settings.values import PARSERS

UNKNOWN_KEY = "unknown key"
NOT_A_TABLE = "should be a table"
_HARMLESS = re.compile(r"[\w .-]{1,100}")
_COMPARISONS = {
    ">": "greater than",
    ">=": "greater than or equal to",
    "<": "less than",
    "<=": "less than or equal to",
}
Problems = list[tuple[Key, str]]


class InvalidValues(ValueError):
    """Everything that is wrong in a table, by key. No cause quotes a secret or a URL."""

    def __init__(self, problems: Problems) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = (f"{key_text(key)}: {cause}" if key else cause for key, cause in self.problems[:5])
        return "; ".join(lines)


def key_text(key: Key) -> str:
    """As in `senders.shop.secrets[0]`. A part that may be a misplaced URL or secret is left out."""
    return "".join(
        f"[{part}]"
        if isinstance(part, int)
        else f".{part if _HARMLESS.fullmatch(str(part)) else '…'}"
        for part in key
    ).removeprefix(".")


class Section(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """One table of hookline.toml. Make one with `parse`, since the constructor checks nothing.

    Each field is a key, as in `Annotated[int, Meta(ge=1), check, "What it means."] = 5`. Its value
    is read by the annotation's `Parser`, or else by that of its type, and is held to the bounds in
    its `Meta`. Each plain function then returns the value to keep, or raises ValueError. The text
    goes into the settings reference.
    """

    #: Whether a single value may stand for a list of one.
    wraps_single_values: ClassVar[bool] = True

    #: The keys that were written or filled in by `prepare`, as opposed to left at their defaults.
    given: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, table: Mapping[str, Any] | None = None, /, **keys: Any) -> Self:
        """Takes the keys as `dict` does. Raises InvalidValues."""
        try:
            return _read_section(cls, {**(table or {}), **keys})
        except ValueError as error:
            problems = _problems(error)
        raise InvalidValues(problems)

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Returns the table as written, with what it inherits or implies. Nothing is read yet."""
        return table

    def check(self) -> None:
        """Raises ValueError if keys that are each valid do not go together."""

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in fields_of(type(self))}


_Section = TypeVar("_Section", bound=Section)


def _read(shape: Shape, value: Any) -> Any:
    if value is None and shape.is_optional:
        return None
    if parser := shape.parser or PARSERS.get(shape.kind):
        value = _bounded(shape, parser(value))
    elif shape.kind in LISTS:
        value = _read_list(shape, value)
    elif shape.kind is dict:
        value = _read_dict(shape, value)
    elif is_section(shape.kind):
        value = _read_section(shape.kind, value)
    else:
        value = _bounded(shape, value)
    for check in shape.checks:
        value = check(value)
    return value


def _read_at(part: str | int, shape: Shape, value: Any, problems: Problems) -> Any:
    """Adds to `problems` instead of raising, so that the walk finds them all."""
    try:
        return _read(shape, value)
    except ValueError as error:
        problems += [((part, *key), cause) for key, cause in _problems(error)]
        return None


def _problems(error: ValueError) -> Problems:
    return error.problems if isinstance(error, InvalidValues) else [((), str(error))]


def _read_section(section: type[_Section], table: Any) -> _Section:
    if not isinstance(table, Mapping):
        raise ValueError(NOT_A_TABLE)
    table, fields, values = section.prepare(dict(table)), fields_of(section), {}
    problems: Problems = [((key,), "is required") for key in _required(section) if key not in table]
    for name, value in table.items():
        if (shape := fields.get(name)) is None:
            problems.append(((name,), UNKNOWN_KEY))
            continue
        is_single = shape.kind in LISTS and isinstance(value, str | int | float | Secret)
        if is_single and section.wraps_single_values:
            value = [value]
        values[name] = _read_at(name, shape, value, problems)
    if problems:
        raise InvalidValues(problems)
    found = section(given=frozenset(values), **values)
    found.check()
    return found


@cache
def _required(section: type[Section]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(section) if field.required]


def _read_list(shape: Shape, items: Any) -> Any:
    if isinstance(items, str | bytes | bytearray | Mapping) or not isinstance(items, Iterable):
        raise ValueError('should be a list, such as ["a", "b"]')
    problems: Problems = []
    numbered = enumerate(_bounded(shape, tuple(items)))
    found = [_read_at(place, shape.parts[0], item, problems) for place, item in numbered]
    if problems:
        raise InvalidValues(problems)
    return shape.kind(found)


def _read_dict(shape: Shape, table: Any) -> dict[Any, Any]:
    if not isinstance(table, Mapping):
        raise ValueError(NOT_A_TABLE)
    problems: Problems = []
    names, values = shape.parts
    found = {
        _read_at(name, names, name, problems): _read_at(name, values, value, problems)
        for name, value in _bounded(shape, dict(table)).items()
    }
    if problems:
        raise InvalidValues(problems)
    return found


def _bounded(shape: Shape, value: Any) -> Any:
    if shape.bounded is None:
        return value
    try:
        if isinstance(value, str):
            value.encode()  # A variable may hold bytes that are not UTF-8.
        return msgspec.convert(value, shape.bounded)
    except UnicodeError:
        raise ValueError("should be valid UTF-8") from None
    except msgspec.ValidationError as error:
        raise ValueError(_in_plain_words(str(error), shape)) from None


def _in_plain_words(message: str, shape: Shape) -> str:
    """msgspec's own message names Python's types, and quotes a value that is not a choice."""
    if choices := [repr(choice) for choice in get_args(shape.kind)]:
        return f"should be {', '.join(choices[:-1])} or {choices[-1]}"
    if not (found := re.search(r"(length )?([<>]=?) (\S+)$", message)):
        return message
    is_length, comparison, bound = found.groups()
    if not is_length:
        return f"should be {_COMPARISONS[comparison]} {bound.removesuffix('.0')}"
    if (comparison, bound) == (">=", "1"):
        return "should not be empty"
    unit = "characters" if shape.kind is str else "items"
    return f"should have at {'least' if comparison == '>=' else 'most'} {bound} {unit}"
