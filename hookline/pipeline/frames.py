"""The shapes that pandas objects take in JSON. This module does not import pandas.

DataFrame                       an array of records, with any index that holds data as columns
Series with a named index       the same, as of a frame with that one column
Series with other labels        one record, as for a frame's row
Series by position, or Index    an array of its values

An index holds data unless it is of integers and has no name: filtering and sorting leave those.
"""

from typing import Any

Column = tuple[object, list[Any]]


def columns_of(frame: Any) -> list[Column]:
    """A frame's columns, each with its label. Labels may repeat."""
    columns = [(_label(name), values_of(column)) for name, column in frame.items()]
    if is_positional(index := frame.index):
        return columns
    levels: list[Column] = []
    for number, name in enumerate(index.names):
        level = index.get_level_values(number)
        if name is None:
            name = "index" if index.nlevels == 1 else f"level_{number}"
        # `set_index(drop=False)` leaves the same values in both places.
        twins = (column for label, column in frame.items() if label == name)
        if not any(
            twin.reset_index(drop=True).equals(level.to_series().reset_index(drop=True))
            for twin in twins
        ):
            levels.append((_label(name), values_of(level)))
    return levels + columns


def as_frame(series: Any) -> Any:
    """The frame that a Series with a named index stands for. None for any other Series."""
    if all(name is None for name in series.index.names):
        return None
    return series.to_frame("value" if series.name is None else _label(series.name))


def fields_of(series: Any) -> list[tuple[object, Any]]:
    return list(zip(map(_label, values_of(series.index)), values_of(series), strict=True))


def is_positional(index: Any) -> bool:
    return list(index.names) == [None] and (index.dtype.kind in "iu" or not len(index))


def values_of(column: Any) -> list[Any]:
    if column.dtype.kind == "f" and (size := getattr(column.dtype, "itemsize", 8)) < 8:
        # `tolist` would widen them, and float32(0.1) would become 0.10000000149011612.
        return list(column.to_numpy(f"f{size}", na_value=float("nan")))
    return list(column.tolist())


def _label(name: object) -> object:
    """The levels of ("total", "sum") are joined as `json_normalize` would: "total.sum"."""
    if isinstance(name, tuple):
        return ".".join(filter(None, map(str, name)))
    return name
