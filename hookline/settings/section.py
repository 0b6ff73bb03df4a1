"""The base of every table in hookline.toml."""

from functools import cache
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, ByteSize, ConfigDict, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from hookline.settings.secret import Secret
from hookline.settings.shapes import LISTS, shape_at


class Section(BaseModel):
    """One table of hookline.toml. Each field's description goes into the settings reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, own: Any) -> Any:
        """Accepts a single value where a list is expected, and refuses `true` as a number."""
        if not isinstance(own, dict):
            return own
        lists, numbers = _lists_and_numbers(cls)
        changed: dict[str, object] = {}
        for name, value in own.items():
            if name in lists and isinstance(value, str | int | float | Secret):
                changed[name] = [value]
            elif name in numbers and isinstance(value, bool):
                changed[name] = str(value).lower()
        return own | changed


_Table = TypeVar("_Table", bound=Section)
#: A table whose validator is built only if the table is given. Building all of them would be the
#: slowest part of reading a short file.
Deferred = Annotated[
    _Table,
    GetPydanticSchema(
        lambda table, _: core_schema.no_info_plain_validator_function(table.model_validate)
    ),
]


@cache
def _lists_and_numbers(section: type[Section]) -> tuple[set[str], set[str]]:
    shapes = {name: shape_at(section, (name,)) for name in section.model_fields}
    return (
        {name for name, shape in shapes.items() if get_origin(shape) in LISTS},
        {name for name, shape in shapes.items() if shape in (int, float, ByteSize)},
    )
