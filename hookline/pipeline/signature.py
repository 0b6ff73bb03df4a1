"""A way of signing requests, described as data, and the code that makes and checks it."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NoReturn

from hookline.errors import SettingsError
from hookline.pipeline.sign import signing_key
from hookline.pipeline.signed_content import Refused, seconds, sorted_form, spellings
from hookline.pipeline.signing_keys import (
    Algorithm,
    Content,
    Key,
    KeyPair,
    SharedKey,
    Token,
    is_key_pair,
    login,
)

#: Lower-case names. Values are the header's bytes read as Latin-1, as WSGI and Starlette give them.
Headers = Mapping[str, str]
Encoding = Literal["hex", "base64", "base64url", "text"]

#: The most signatures that are checked in one header, so that refusing a request stays quick.
MAX_SIGNATURES = 32

_CODECS: dict[Encoding, tuple[Callable[[bytes], str], Callable[[str], bytes]]] = {
    "hex": (bytes.hex, bytes.fromhex),
    "base64": (
        lambda raw: b2a_base64(raw, newline=False).decode(),
        partial(a2b_base64, strict_mode=True),
    ),
    "base64url": (
        lambda raw: urlsafe_b64encode(raw).decode().rstrip("="),
        lambda text: urlsafe_b64decode(text + "=="),
    ),
    "text": (lambda raw: raw.decode("latin-1"), lambda text: text.encode("latin-1")),
}


@dataclass(frozen=True)
class Signature:
    """Where a signature is, how it is written, and what it covers. Header names are lower-case."""

    header: str
    algorithm: Algorithm = "sha256"
    encoding: Encoding = "hex"
    #: The text before each signature in the header, such as "v1=".
    prefix: str = ""
    #: Text with any of {body}, {timestamp}, {id}, {url} and {form}.
    signed: str = "{body}"
    timestamp_header: str | None = None
    #: The text before the time, if that is in the signature's own header, such as "t=".
    timestamp_prefix: str | None = None
    id_header: str | None = None
    #: As in Standard Webhooks: a shared secret is base64, and a prefix marks half of a key pair.
    standard_secrets: bool = False
    #: These two matter only for signing. A check takes any usual separator, and either unit.
    separator: str = ","
    timestamp_unit: Literal["s", "ms"] = "s"

    @property
    def uses_key_pair(self) -> bool:
        return self.algorithm in ("ed25519", "ecdsa")

    @cached_property
    def signs_form(self) -> bool:
        return "{form}" in self.signed

    def key(self, secret: str) -> Key | None:
        """None if the secret is for another kind of signature. Raises SettingsError."""
        if self.uses_key_pair:
            is_shared = self.standard_secrets and not is_key_pair(secret)
            return None if is_shared else KeyPair(secret, self.algorithm)
        if is_key_pair(secret):
            return None  # Anyone may know a public key, so an HMAC made with it proves nothing.
        if self.algorithm == "basic":
            return login(secret)
        if self.algorithm == "token":
            return Token(secret.encode())
        raw = signing_key(secret) if self.standard_secrets else secret.encode()
        return SharedKey(raw, self.algorithm)

    def sign(
        self, keys: Sequence[Key], body: bytes, *, now: float, id: str = "", url: str = ""
    ) -> dict[str, str]:
        """The headers that sign a request, with a signature by each key."""
        time_text = str(int(now * 1000 if self.timestamp_unit == "ms" else now))
        others = (self.id_header, id), (self.timestamp_header, time_text)
        headers = {name: value for name, value in others if name}
        return headers | {self.header: self.value(keys, body, time_text, id, url)}

    def value(
        self, keys: Sequence[Key], body: bytes, time_text: str, id: str = "", url: str = ""
    ) -> str:
        """What goes in the signature's own header."""
        payload = sorted_form(body, url) if self.signs_form else body
        content, encode = self._content(payload, time_text, id, url), _CODECS[self.encoding][0]
        entries = [self.timestamp_prefix + time_text] if self.timestamp_prefix else []
        for key in keys:
            entries.append(self.prefix + encode(key.sign(content)))
        return self.separator.join(entries)

    def check(
        self, keys: Sequence[Key], headers: Headers, body: bytes, url: str = ""
    ) -> tuple[Key, float | None] | None:
        """The key that signed the request and the signed time, or None if no key did.

        Raises Refused if a header is missing or malformed.
        """
        value, time_text = headers.get(self.header) or _missing(self.header), None
        if self.timestamp_header:
            time_text = headers.get(self.timestamp_header) or _missing(self.timestamp_header)
        elif self.timestamp_prefix:
            time_text = found[1] if (found := self._time_pattern.search(value)) else ""
        timestamp = None if time_text is None else seconds(time_text)
        id = (headers.get(self.id_header) or _missing(self.id_header)) if self.id_header else ""
        if signatures := self._signatures_in(value):
            payload = sorted_form(body, url) if self.signs_form else body
            for spelling in spellings(url) if url else ("",):
                content = self._content(payload, time_text or "", id, spelling)
                for key in keys:
                    if key.verifies_any(signatures, content):
                        return key, timestamp
        return None

    def _signatures_in(self, value: str) -> list[bytes]:
        """A sender that is rotating its secret may list several."""
        signatures, decode = [], _CODECS[self.encoding][1]
        for text in self._signature_pattern.findall(value)[:MAX_SIGNATURES]:
            try:
                signatures.append(decode(text))
            except ValueError:
                continue
        return signatures

    def _content(self, payload: bytes, time_text: str, id: str, url: str) -> Content:
        before, after = self._around_payload
        if not (before or after):
            return (payload,)
        try:
            head = before.format(time_text, id, url).encode("latin-1")
            tail = after.format(time_text, id, url).encode("latin-1") if after else b""
        except UnicodeEncodeError:
            raise Refused("the signed id is malformed") from None
        return (head, payload, tail) if tail else (head, payload)

    @cached_property
    def _around_payload(self) -> tuple[str, str]:
        """What is signed before and after the body or form, as format strings of Latin-1 bytes."""
        text = self.signed.encode().decode("latin-1").replace("{form}", "{body}")
        text = text.replace("{", "{{").replace("}", "}}")
        for position, name in enumerate(("{{timestamp}}", "{{id}}", "{{url}}")):
            text = text.replace(name, f"{{{position}}}")
        before, _, after = text.partition("{{body}}")
        return before, after

    @cached_property
    def _signature_pattern(self) -> re.Pattern[str]:
        if self.encoding == "text":  # A token may hold any character, so there is only one.
            return re.compile(rf"\A{re.escape(self.prefix)}(.+)\Z", re.IGNORECASE)
        return re.compile(rf"{re.escape(self.prefix)}([^\s,;]+)")

    @cached_property
    def _time_pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![^\s,;]){re.escape(self.timestamp_prefix or '')}([^\s,;]+)")


def keys_for(signatures: Sequence[Signature], secret: str) -> list[Key | None]:
    """The key that a secret gives each of a scheme's signatures. Raises SettingsError for none."""
    keys = [signature.key(secret) for signature in signatures]
    if signatures and not any(keys):
        raise SettingsError(
            "this is a public or private key, but the scheme needs a shared secret; "
            "give that, or choose a scheme for public keys"
        )
    return keys


def _missing(name: str) -> NoReturn:
    raise Refused(f"the {name} header is missing")
