"""Field types and base classes for the API's requests and responses."""

import math
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from hookline.destinations.stored import EVENT_TYPE
from hookline.tenants.rules import CHANNEL, MAX_CHANNELS, UID
from hookline.web.api.errors import invalid

#: A second name for an application or an endpoint.
Uid = Annotated[str, Meta(pattern=rf"^{UID.pattern}$(?!\n)")]
Channel = Annotated[str, Meta(pattern=rf"^{CHANNEL.pattern}$(?!\n)")]
JsonObject = Annotated[msgspec.Raw, Meta(extra_json_schema={"type": "object"})]
TypeName = Annotated[str, Meta(pattern=rf"^{EVENT_TYPE.pattern}$(?!\n)")]
Time = Annotated[datetime, Meta(tz=True)]
Channels = Annotated[list[Channel], Meta(max_length=MAX_CHANNELS)]
#: A list of Svix's that we take only if it is empty, as some clients always send it.
Nothing = Annotated[list[str], Meta(max_length=0)] | None
PerSecond = Annotated[int, Meta(ge=1, le=65535)]


class RequestBody(msgspec.Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A request's body. A field of the type None is one of Svix's that we take only as null."""

    def stated(self, *fields: str, **renamed: str) -> dict[str, Any]:
        """Those of the fields that are not UNSET. `our_name="field"` also renames one."""
        names = {field: field for field in fields} | renamed
        values = {name: getattr(self, field) for name, field in names.items()}
        return {name: value for name, value in values.items() if value is not UNSET}

    def either(self, name: str, *fields: str) -> dict[str, Any]:
        """`stated`, for a field that has another name in older clients."""
        values = self.stated(*fields).values()
        given = [value for value in values if value is not None]
        if any(value != given[0] for value in given):
            written = dict(zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True))
            first, second = (written[field] for field in fields)
            raise invalid(f"{first} and {second} mean the same, but differ", "body", second)
        return {name: given[0] if given else None} if values else {}


class Throttled(RequestBody, kw_only=True):
    throttle_rate: PerSecond | UnsetType | None = UNSET
    #: What version 1 of the clients calls `throttle_rate`.
    rate_limit: PerSecond | UnsetType | None = UNSET

    def rate(self) -> dict[str, Any]:
        return self.either("rate_limit", "throttle_rate", "rate_limit")


def per_second(rate: float | None) -> int | None:
    """Svix's rates are whole numbers, and one that was set in Python need not be."""
    return None if rate is None else math.ceil(rate)


class ResponseBody(msgspec.Struct, kw_only=True, rename="camel"):
    """An answer's body."""


class FinishedTask(ResponseBody, kw_only=True):
    """Svix does such work in the background. Here it is done by the time of the answer."""

    id: str
    task: str
    status: Literal["finished"] = "finished"
    updated_at: datetime


class Query(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A request's query string."""
