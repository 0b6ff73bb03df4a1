"""URLs, checked and taken apart once. No error quotes a path, query or credentials."""

import base64
import hashlib
import ipaddress
import re
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes, urlsplit

from hookline.errors import InvalidDestination

MAX_LENGTH = 8192
DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"(?=.{1,254}$)([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_KEPT_IN_TARGET = "%/?:@!$&'()*+,;=[]"


@dataclass(frozen=True, slots=True)
class Url:
    #: "https://host[:port]": the only part that may be shown.
    origin: str
    #: Identifies the URL without revealing it.
    digest: str
    scheme: str = field(repr=False)
    #: In ASCII and lower case. An IPv6 address has no brackets.
    host: str = field(repr=False)
    port: int = field(repr=False)
    #: The value of the Host header.
    authority: str = field(repr=False)
    #: The path and query, percent-encoded.
    target: str = field(repr=False)
    #: "Basic …", if the URL holds credentials.
    authorization: str | None = field(repr=False)

    def __str__(self) -> str:
        return self.origin


@lru_cache(maxsize=16384)
def parse_url(text: str) -> Url:
    text = text.strip()
    if len(text) > MAX_LENGTH:
        raise InvalidDestination(f"the URL is longer than {MAX_LENGTH} characters; shorten it")
    if _UNPRINTABLE.search(text):
        raise InvalidDestination("the URL holds a line break or control character; remove it")
    try:
        parts = urlsplit(text)
        given_port = parts.port
    except ValueError:
        raise InvalidDestination(
            "the URL's host or port is malformed; a port is from 1 to 65535, "
            "and any / ? # [ or ] in a password must be percent-encoded"
        ) from None
    if parts.scheme not in DEFAULT_PORTS:
        raise InvalidDestination("the URL must start with https:// or http://")
    if given_port == 0:
        raise InvalidDestination("the URL's port is 0; a port is from 1 to 65535")

    host = _ascii_host(parts.hostname or "")
    port = given_port or DEFAULT_PORTS[parts.scheme]
    authority = host_in_url(host)
    if port != DEFAULT_PORTS[parts.scheme]:
        authority += f":{port}"
    origin = f"{parts.scheme}://{authority}"
    target = quote_target((parts.path or "/") + (parts.query and f"?{parts.query}"))
    authorization = None
    if parts.username or parts.password:
        authorization = basic_auth(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
    digest = hashlib.sha256(f"{origin}{target} {authorization or ''}".encode()).hexdigest()[:16]
    return Url(origin, digest, parts.scheme, host, port, authority, target, authorization)


def host_in_url(host: str) -> str:
    """An IPv6 address needs brackets."""
    return f"[{host}]" if ":" in host else host


def quote_target(text: str) -> str:
    """Percent-encodes what a path or query cannot hold. Its escapes and separators stay."""
    return quote(text, _KEPT_IN_TARGET)


def basic_auth(user_and_password: bytes) -> str:
    return f"Basic {base64.b64encode(user_and_password).decode()}"


def _ascii_host(host: str) -> str:
    try:
        if ":" in host and "%" not in host:
            return ipaddress.IPv6Address(host).compressed
        if not host.isascii():
            import idna  # Slow to import. The standard library's codec sends straße to strasse.

            host = idna.encode(host, uts46=True).decode()
        if _HOST.fullmatch(host):
            return host
    except ValueError:
        pass
    raise InvalidDestination(
        "the URL has no valid host name; look for a doubled dot, a space or a missing slash"
    )
