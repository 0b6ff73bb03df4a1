"""Evaluating the JMESPath expressions that the settings hold."""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

import jmespath
from jmespath.functions import Functions, signature

from hookline.errors import HooklineError
from hookline.settings.code import REQUEST_FUNCTIONS, calls_in

_PLAIN_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


class ExpressionFailed(HooklineError):
    """An expression cannot be applied to a value. The message quotes none of that value."""


class _DecimalsAreNumbers(Functions):
    def _convert_to_jmespath_type(self, pyobject: str) -> Any:
        return super()._convert_to_jmespath_type(  # type: ignore[misc]
            "float" if pyobject == "Decimal" else pyobject
        )

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name in ("abs", "avg", "ceil", "floor", "max", "min", "sum", "type"):
            resolved_args = [
                [_as_float(item) for item in arg] if isinstance(arg, list) else _as_float(arg)
                for arg in resolved_args
            ]
        elif function_name in ("to_string", "to_number") and any(
            isinstance(arg, Decimal) for arg in resolved_args
        ):
            return str(resolved_args[0]) if function_name == "to_string" else resolved_args[0]
        return super().call_function(function_name, resolved_args)


def _as_float(value: object) -> object:
    return float(value) if isinstance(value, Decimal) else value


class Request(NamedTuple):
    """What an expression may read besides the event's body."""

    type: str | None
    #: By lower-case name.
    headers: Mapping[str, str]
    received_at: datetime


class _WithRequest(_DecimalsAreNumbers):
    """A source row came in no request, so for one these functions are null."""

    def __init__(self, request: Request | None) -> None:
        self._request = request

    @signature()
    def _func_event_type(self) -> str | None:
        return self._request.type if self._request else None

    @signature({"types": ["string"]})
    def _func_header(self, name: str) -> str | None:
        return self._request.headers.get(name.lower()) if self._request else None

    @signature()
    def _func_received_at(self) -> str | None:
        at = self._request.received_at if self._request else None
        return at.isoformat(timespec="milliseconds").replace("+00:00", "Z") if at else None


_NO_REQUEST = jmespath.Options(custom_functions=_WithRequest(None))


class Expression:
    """A compiled JMESPath expression. `setting` is its key in hookline.toml, for error messages."""

    failure: ClassVar[type[HooklineError]] = ExpressionFailed

    def __init__(self, text: str, setting: str) -> None:
        self.text, self.setting = text.strip(), setting
        #: The keys of a plain dotted path, which is followed without the interpreter.
        self.path = self.text.split(".") if _PLAIN_PATH.fullmatch(self.text) else None
        if self.text == "@":
            self.path = []
        self._compiled = jmespath.compile(text)
        self.reads_request = any(name in REQUEST_FUNCTIONS for name, _ in calls_in(text))

    def __call__(self, value: Any, request: Request | None = None) -> Any:
        if self.path is not None:
            for key in self.path:
                value = value.get(key) if isinstance(value, dict) else None
            return value
        options = _NO_REQUEST
        if request and self.reads_request:
            options = jmespath.Options(custom_functions=_WithRequest(request))
        try:
            return self._compiled.search(value, options)
        except (TypeError, ValueError, ArithmeticError, RecursionError) as error:
            # JMESPath's own message quotes the value.
            raise self.failure(f"{self} failed with {type(error).__name__}") from None

    def holds(self, value: Any, request: Request | None = None) -> bool:
        """Evaluates the expression as a condition. Unlike in JMESPath, 0 and "false" are false."""
        found = self(value, request)
        if isinstance(found, str):
            return found.strip().lower() not in ("", "0", "f", "false", "n", "no")
        return bool(found)

    def __str__(self) -> str:
        return f"{self.setting} ({self.text})"
