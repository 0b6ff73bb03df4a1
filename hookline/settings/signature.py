"""The tables that describe a signature which has no scheme of its own."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hookline.pipeline.signature import Signature
from hookline.pipeline.signing_keys import Algorithm
from hookline.settings.values import Section


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError('write only the name of the header, such as "X-Signature"')
    return name.lower()


def _header_text(text: str) -> str:
    if not re.fullmatch(r"[ -~]{0,100}", text):
        raise ValueError("goes into a header, so it must be up to 100 printable ASCII characters")
    return text


HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderText = Annotated[str, AfterValidator(_header_text)]


class SignatureTable(Section):
    header: HeaderName = Field(description="The header that holds the signature.")
    algorithm: Algorithm
    encoding: Literal["hex", "base64", "base64url"] = Field(
        "hex", description="How the signature is written."
    )
    prefix: HeaderText = Field(
        "", description='What stands before the signature, such as "sha256=".'
    )
    timestamp_header: HeaderName | None = Field(
        None, description="The header with the signed time: Unix seconds or ms, or ISO 8601."
    )
    timestamp_prefix: HeaderText | None = Field(
        None,
        min_length=1,
        description='What stands before the time, if it is in the signature\'s header: "t=".',
    )
    id_header: HeaderName | None = Field(None, description="The header with a signed delivery id.")
    signed: str | None = Field(
        None,
        max_length=500,
        description="What is signed, from {body} or {form}, {timestamp}, {id} and {url}. "
        'Unset: "{body}", after "{id}." and "{timestamp}." if it has them.',
    )
    separator: Literal[",", ";", " "] = Field(
        ",", description="What Hookline puts between the header's parts when it signs."
    )
    timestamp_unit: Literal["s", "ms"] = Field(
        "s", description="The unit of the time that Hookline writes when it signs."
    )

    @property
    def headers(self) -> list[str]:
        return [name for name in (self.header, self.timestamp_header, self.id_header) if name]

    @property
    def has_room_for_several(self) -> bool:
        """Otherwise a receiver may compare the whole header with the one signature it expects."""
        return bool(self.timestamp_prefix) or "separator" in self.model_fields_set

    @property
    def is_timed(self) -> bool:
        return bool(self.timestamp_header or self.timestamp_prefix)

    @property
    def template(self) -> str:
        usual = "{id}." * bool(self.id_header) + "{timestamp}." * self.is_timed + "{body}"
        return self.signed or usual

    @property
    def described(self) -> Signature:
        return Signature(signed=self.template, **self.model_dump(exclude={"signed"}))

    @model_validator(mode="after")
    def _check_template(self) -> Self:
        names = re.findall(r"\{(\w*)\}", self.template)
        unknown = set(names) - {"body", "form", "timestamp", "id", "url"}
        if names.count("body") + names.count("form") != 1 or unknown:
            raise ValueError(
                "signed must hold {body} once, or {form} in its place, "
                "and no other name but {timestamp}, {id} and {url}"
            )
        if self.timestamp_header and self.timestamp_prefix:
            raise ValueError("set timestamp_header or timestamp_prefix, not both")
        if ("timestamp" in names) != self.is_timed:
            raise ValueError(
                "set timestamp_header or timestamp_prefix and put {timestamp} in signed, "
                "or do neither: a time that is not signed stops no replay"
            )
        if ("id" in names) != bool(self.id_header):
            raise ValueError(
                "set id_header here and put {id} in signed, or do neither; "
                "an id that is not signed goes in the sender's own id_header"
            )
        return self


class Hmac(SignatureTable):
    """How requests are signed with a shared secret, in a style that has no name."""

    algorithm: Literal["sha256", "sha512", "sha1"] = Field("sha256", description="The hash.")


class PublicKey(SignatureTable):
    """How requests are signed with a key pair, in a style that has no name."""

    algorithm: Literal["ed25519", "ecdsa"] = Field(
        description="ECDSA is over SHA-256, and its signature is in DER."
    )
