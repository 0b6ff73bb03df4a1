"""The kinds of value that settings are made of: durations, sizes, rates, names and secrets."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from hookline.errors import SettingsError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*")


def parse_duration(value: object) -> float:
    """Seconds, from a number, a timedelta or text such as "500ms" or "1h30m"."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = str(value).strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not text or _SPAN.sub("", text):
        raise ValueError(f'{text!r} is not a duration; write seconds, or "500ms", "45m", "7d"')
    return sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))


def format_duration(seconds: float) -> str:
    """The two largest units, such as "1h 30m"."""
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms" if seconds > 0 else "0s"
    if seconds < 60:
        return f"{seconds:.3g}s"
    parts, left = [], round(seconds)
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
        return float(count) / parse_duration(period if period[:1].isdigit() else f"1{period}")
    except (ValueError, ZeroDivisionError):
        raise ValueError(f'{value!r} is not a rate; write "50/s" or "600/m"') from None


Duration = Annotated[float, BeforeValidator(parse_duration), Field(ge=0)]
Rate = Annotated[float, BeforeValidator(parse_rate), Field(gt=0, allow_inf_nan=False)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")]


class Secret:
    """Text written as it is, as "env:NAME" or as "file:PATH". It is read only when it is used."""

    __slots__ = ("written",)

    def __init__(self, written: str) -> None:
        self.written = written

    @property
    def is_reference(self) -> bool:
        return self.written.startswith(("env:", "file:"))

    def reveal(self) -> str:
        kind, _, where = self.written.partition(":")
        if not self.is_reference:
            return self.written
        try:
            return (
                os.environ[where] if kind == "env" else Path(where).read_text("utf-8-sig")
            ).strip()
        except KeyError:
            raise SettingsError(f"the environment variable {where} is not set") from None
        except (OSError, UnicodeError) as error:
            raise SettingsError(f"cannot read {where}: {type(error).__name__}") from None

    def __repr__(self) -> str:
        return self.written if self.is_reference else "********"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.written == self.written

    def __hash__(self) -> int:
        return hash(self.written)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        text = core_schema.no_info_after_validator_function(cls, core_schema.str_schema())
        return core_schema.no_info_before_validator_function(
            lambda value: value.written if isinstance(value, cls) else value,
            text,
            serialization=core_schema.plain_serializer_function_ser_schema(repr),
        )


class Section(BaseModel):
    """One table of hookline.toml. Each field's description goes into the settings reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True
    )
