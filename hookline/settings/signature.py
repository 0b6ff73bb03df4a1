"""The tables that describe a signature which has no scheme of its own."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from hookline.pipeline.signature import Signature
from hookline.pipeline.signing_keys import Algorithm
from hookline.settings.section import Section


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError('write only the name of the header, such as "X-Signature"')
    return name.lower()


def _header_text(text: str) -> str:
    if not re.fullmatch(r"[ -~]{0,100}", text):
        raise ValueError("goes into a header, so it must be up to 100 printable ASCII characters")
    return text


HeaderName = Annotated[str, _header_name]
HeaderText = Annotated[str, _header_text]


class SignatureTable(Section, frozen=True, kw_only=True):
    header: Annotated[HeaderName, "The header that holds the signature."]
    algorithm: Algorithm
    encoding: Annotated[Literal["hex", "base64", "base64url"], "How the signature is written."] = (
        "hex"
    )
    prefix: Annotated[HeaderText, 'What stands before the signature, such as "sha256=".'] = ""
    timestamp_header: Annotated[
        HeaderName | None, "The header with the signed time: Unix seconds or ms, or ISO 8601."
    ] = None
    timestamp_prefix: Annotated[
        HeaderText | None,
        Meta(min_length=1),
        'What stands before the time, if it is in the signature\'s header: "t=".',
    ] = None
    id_header: Annotated[HeaderName | None, "The header with a signed delivery id."] = None
    signed: Annotated[
        str | None,
        Meta(max_length=500),
        "What is signed, from {body} or {form}, {timestamp}, {id} and {url}. "
        'Unset: "{body}", after "{id}." and "{timestamp}." if it has them.',
    ] = None
    separator: Annotated[
        Literal[",", ";", " "], "What Hookline puts between the header's parts when it signs."
    ] = ","
    timestamp_unit: Annotated[
        Literal["s", "ms"], "The unit of the time that Hookline writes when it signs."
    ] = "s"

    @property
    def headers(self) -> list[str]:
        return [name for name in (self.header, self.timestamp_header, self.id_header) if name]

    @property
    def has_room_for_several(self) -> bool:
        """Otherwise a receiver may compare the whole header with the one signature it expects."""
        return bool(self.timestamp_prefix) or "separator" in self.given

    @property
    def is_timed(self) -> bool:
        return bool(self.timestamp_header or self.timestamp_prefix)

    @property
    def template(self) -> str:
        usual = "{id}." * bool(self.id_header) + "{timestamp}." * self.is_timed + "{body}"
        return self.signed or usual

    @property
    def described(self) -> Signature:
        keys: dict[str, Any] = self.as_dict() | {"signed": self.template}
        return Signature(**keys)

    def check(self) -> None:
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


class Hmac(SignatureTable, frozen=True, kw_only=True):
    """How requests are signed with a shared secret, in a style that has no name."""

    algorithm: Annotated[Literal["sha256", "sha512", "sha1"], "The hash."] = "sha256"


class PublicKey(SignatureTable, frozen=True, kw_only=True):
    """How requests are signed with a key pair, in a style that has no name."""

    algorithm: Annotated[
        Literal["ed25519", "ecdsa"], "ECDSA is over SHA-256, and its signature is in DER."
    ]
