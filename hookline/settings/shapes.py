"""Reading the settings model's annotations, so that no other code has to list its keys."""

from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

Key = tuple[str | int, ...]
LISTS = (tuple, frozenset)


class Parser(Struct, frozen=True):
    """In an annotation: the function that reads the value as it was written."""

    function: Callable[[Any], Any]


class Shape(Struct, frozen=True, kw_only=True):
    """What an annotation says about a value."""

    #: Such as int, dict, `Literal["s", "ms"]` or a section.
    kind: Any
    is_optional: bool
    parser: Callable[[Any], Any] | None
    #: The type with its bounds or choices, for `msgspec.convert`. None if it has neither.
    bounded: Any
    checks: tuple[Callable[[Any], Any], ...]
    description: str
    #: A list's items, or a dict's keys and values.
    parts: tuple["Shape", ...]


def shape_of(annotation: Any) -> Shape:
    notes: list[Any] = []
    is_optional = False
    while True:
        origin, args = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            notes[:0] = args[1:]
        elif origin in (Union, UnionType) and args[1:] == (NoneType,):
            is_optional = True
        else:
            break
        annotation = args[0]
    kind, parts = annotation, []
    if origin in (dict, *LISTS):
        kind, parts = origin, [shape_of(arg) for arg in args if arg is not ...]
    bounds = [note for note in notes if isinstance(note, Meta)]
    return Shape(
        kind=kind,
        is_optional=is_optional,
        parser=next((note.function for note in notes if isinstance(note, Parser)), None),
        bounded=Annotated[kind, *bounds] if bounds else kind if origin is Literal else None,
        checks=tuple(filter(callable, notes)),
        description="".join(note for note in notes if isinstance(note, str)),
        parts=tuple(parts),
    )


@cache
def fields_of(section: type[Struct]) -> dict[str, Shape]:
    """The keys that may be written in a section."""
    fields = msgspec.structs.fields(section)
    return {field.name: shape_of(field.type) for field in fields if field.name != "given"}


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def kind_at(section: type[Struct], key: Key) -> Any:
    """The type of the value under `key`, or None if the model has no such key."""
    kind: Any = section
    parts: tuple[Shape, ...] = ()
    for part in key:
        if is_section(kind) and part in fields_of(kind):
            shape = fields_of(kind)[str(part)]
        elif kind is dict or (kind in LISTS and isinstance(part, int)):
            shape = parts[-1]
        else:
            return None
        kind, parts = shape.kind, shape.parts
    return kind


def tables(
    section: type[Struct], key: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each section from this one down, and its key. "NAME" stands for a name the user chooses."""
    yield key, section
    for name, shape in fields_of(section).items():
        if inner := section_in(shape):
            yield from tables(inner, (*key, name, "NAME") if shape.kind is dict else (*key, name))


def section_in(shape: Shape) -> Any:
    """The section that a key holds one or several of, or None."""
    kind = shape.parts[-1].kind if shape.parts else shape.kind
    return kind if is_section(kind) else None
