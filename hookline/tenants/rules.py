"""What may be set on a tenant and on its destinations, and within which bounds."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ByteSize, ConfigDict, Field, ValidationError

from hookline.destinations.stored import causes_of
from hookline.errors import HooklineError
from hookline.settings.code import MAX_CONDITION, check_bounded
from hookline.settings.tenants import MAX_DESTINATIONS
from hookline.settings.values import Duration, Rate

UID = re.compile(r"[A-Za-z0-9_.-]{1,256}")
CHANNEL = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
MAX_CHANNELS = 10
MAX_METADATA_BYTES = 4096
_SVIX_HEADERS = {"svix-id", "svix-timestamp", "svix-signature"}


def _storable(text: str) -> str:
    if "\0" in text or re.search("[\ud800-\udfff]", text):
        raise ValueError("holds a NUL or half of a surrogate pair")
    return text


def _small(metadata: dict[str, str]) -> dict[str, str]:
    if sum(len(f"{key}{value}".encode()) + 1 for key, value in metadata.items()) > (
        MAX_METADATA_BYTES
    ):
        raise ValueError(f"is over {MAX_METADATA_BYTES:,} bytes")
    return metadata


def _without_signature(headers: dict[str, str]) -> dict[str, str]:
    if taken := _SVIX_HEADERS.intersection(map(str.lower, headers)):
        raise ValueError(f"{min(taken)} is part of the signature; leave it out")
    return headers


Text = Annotated[str, AfterValidator(_storable)]
_Uid = Annotated[str, Field(pattern=f"^{UID.pattern}$")]
_Channel = Annotated[str, Field(pattern=f"^{CHANNEL.pattern}$")]
_Metadata = Annotated[dict[Text, Text], AfterValidator(_small)]
#: From one a minute, since a slower lane could never drain.
_Rate = Annotated[Rate, Field(ge=1 / 60, le=100_000)]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class TenantKeys(Keys):
    name: Text | None = Field(None, min_length=1, max_length=256)
    uid: _Uid | None = None
    metadata: _Metadata = {}
    rate_limit: _Rate | None = None
    max_destinations: int | None = Field(None, ge=0, le=MAX_DESTINATIONS)
    max_slots: int | None = Field(None, ge=1, le=10**6)
    max_bytes: ByteSize | None = Field(None, ge=10**4, le=10**15)


class DestinationKeys(Keys):
    """A customer chooses these values, so this is everything that they may set."""

    url: Text = Field(max_length=2048)
    uid: _Uid | None = None
    description: Text = Field("", max_length=1000)
    metadata: _Metadata = {}
    events: tuple[str, ...] = Field(("*",), max_length=500)
    channels: tuple[_Channel, ...] = Field((), max_length=MAX_CHANNELS)
    filter: (
        Annotated[Text, Field(max_length=MAX_CONDITION), AfterValidator(check_bounded)] | None
    ) = None
    headers: Annotated[dict[Text, Text], AfterValidator(_without_signature)] = Field(
        {}, max_length=50
    )
    rate_limit: _Rate | None = None
    timeout: Duration = Field(15, ge=1, le=30)
    concurrency: int = Field(100, ge=1, le=100)
    policy: str = Field("multi_day", max_length=100)
    svix_headers: bool | None = None


Model = TypeVar("Model", bound=Keys)


def checked(model: type[Model], keys: Mapping[str, Any], error: type[HooklineError]) -> Model:
    """A key that is None takes its default."""
    if unknown := keys.keys() - model.model_fields.keys():
        raise error(
            f"{min(unknown)[:100]!r} cannot be set; the keys are {', '.join(model.model_fields)}"
        )
    try:
        return model.model_validate({key: it for key, it in keys.items() if it is not None})
    except ValidationError as invalid:
        raise error(causes_of(invalid)) from None
