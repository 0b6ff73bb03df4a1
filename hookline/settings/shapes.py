"""Inspecting the settings model's types, so that no other code has to list its sections."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

Key = tuple[str | int, ...]
LISTS = (tuple, list, frozenset, set)


def bare(annotation: Any) -> Any:
    """The type without its metadata and its `| None`."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return bare(args[0])
    if origin in (Union, UnionType) and len(args) == 2 and args[1] is NoneType:
        return bare(args[0])
    return annotation


def is_section(shape: Any) -> bool:
    return isinstance(shape, type) and issubclass(shape, BaseModel)


def shape_at(shape: Any, key: Key) -> Any:
    """The type of the value under `key`, or None if the model has no such key."""
    for part in key:
        if is_section(shape) and part in shape.model_fields:
            shape = bare(shape.model_fields[part].annotation)
        elif get_origin(shape) is dict:
            shape = bare(get_args(shape)[1])
        elif get_origin(shape) in LISTS and isinstance(part, int):
            shape = bare(get_args(shape)[0])
        else:
            return None
    return shape


def tables(shape: Any, key: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each section at or below `shape`, and its key. "NAME" stands for a name the user chooses."""
    if is_section(shape):
        yield key, shape
        for name in shape.model_fields:
            yield from tables(shape_at(shape, (name,)), (*key, name))
    elif get_origin(shape) is dict:
        yield from tables(shape_at(shape, ("NAME",)), (*key, "NAME"))
    elif get_origin(shape) in LISTS:
        yield from tables(shape_at(shape, (0,)), key)
