"""What may be set on a tenant and on its destinations, and within which bounds."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import Meta, field

from hookline.errors import HooklineError
from hookline.settings.code import MAX_CONDITION, check_bounded
from hookline.settings.section import InvalidValues, Section
from hookline.settings.shapes import fields_of
from hookline.settings.tenants import MAX_DESTINATIONS
from hookline.settings.values import Duration, Rate, Size

UID = re.compile(r"[A-Za-z0-9_.-]{1,256}")
CHANNEL = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
MAX_CHANNELS = 10
MAX_METADATA_BYTES = 4096
_SVIX_HEADERS = {"svix-id", "svix-timestamp", "svix-signature"}


def _storable(text: str) -> str:
    if "\0" in text or re.search("[\ud800-\udfff]", text):
        raise ValueError("holds a NUL or half of a surrogate pair")
    return text


def _check_uid(uid: str) -> str:
    if not UID.fullmatch(uid):
        raise ValueError("should be 1 to 256 of A-Z a-z 0-9 _ . -")
    return uid


def _check_channel(channel: str) -> str:
    if not CHANNEL.fullmatch(channel):
        raise ValueError("should be 1 to 128 of A-Z a-z 0-9 _ . : -")
    return channel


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


Text = Annotated[str, _storable]
_Uid = Annotated[str, _check_uid]
_Channel = Annotated[str, _check_channel]
_Metadata = Annotated[dict[Text, Text], _small]
#: From one a minute, since a slower lane could never drain.
_Rate = Annotated[Rate, Meta(ge=1 / 60, le=100_000)]


class Keys(Section, frozen=True, kw_only=True):
    wraps_single_values: ClassVar[bool] = False


class TenantKeys(Keys, frozen=True, kw_only=True):
    name: Annotated[Text | None, Meta(min_length=1, max_length=256)] = None
    uid: _Uid | None = None
    metadata: _Metadata = field(default_factory=dict)
    rate_limit: _Rate | None = None
    max_destinations: Annotated[int | None, Meta(ge=0, le=MAX_DESTINATIONS)] = None
    max_slots: Annotated[int | None, Meta(ge=1, le=10**6)] = None
    max_bytes: Annotated[Size | None, Meta(ge=10**4, le=10**15)] = None


class DestinationKeys(Keys, frozen=True, kw_only=True):
    """A customer chooses these values, so this is everything that they may set."""

    url: Annotated[Text, Meta(max_length=2048)]
    uid: _Uid | None = None
    description: Annotated[Text, Meta(max_length=1000)] = ""
    metadata: _Metadata = field(default_factory=dict)
    events: Annotated[tuple[str, ...], Meta(max_length=500)] = ("*",)
    channels: Annotated[tuple[_Channel, ...], Meta(max_length=MAX_CHANNELS)] = ()
    filter: Annotated[Text | None, Meta(max_length=MAX_CONDITION), check_bounded] = None
    headers: Annotated[dict[Text, Text], Meta(max_length=50), _without_signature] = field(
        default_factory=dict
    )
    rate_limit: _Rate | None = None
    timeout: Annotated[Duration, Meta(ge=1, le=30)] = 15
    concurrency: Annotated[int, Meta(ge=1, le=100)] = 100
    policy: Annotated[str, Meta(max_length=100)] = "multi_day"
    svix_headers: bool | None = None


Model = TypeVar("Model", bound=Keys)


def checked(model: type[Model], keys: Mapping[str, Any], error: type[HooklineError]) -> Model:
    """A key that is None takes its default."""
    if unknown := keys.keys() - fields_of(model).keys():
        raise error(
            f"{min(unknown)[:100]!r} cannot be set; the keys are {', '.join(fields_of(model))}"
        )
    try:
        return model.parse({key: it for key, it in keys.items() if it is not None})
    except InvalidValues as invalid:
        raise error(str(invalid)) from None
