"""The parts of a request that may be signed besides its bytes: a time, a URL and a form."""

import hashlib
import re
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

from hookline.errors import HooklineError
from hookline.pipeline.urls import DEFAULT_PORTS

#: A form must be parsed before its signature can be checked, so its size is limited.
MAX_SIGNED_FORM, MAX_SIGNED_FIELDS = 2**20, 1000

_UNIX_TIME = re.compile(r"[0-9]{1,13}(\.[0-9]{1,9})?")
_BODY_HASH = re.compile(r"[?&]bodySHA256=([^&]*)")


class Refused(HooklineError):
    """The request is not provably the sender's. `reason` quotes nothing from it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def seconds(time_text: str) -> float:
    if _UNIX_TIME.fullmatch(time_text):
        number = float(time_text)
        return number / 1000 if number > 1e11 else number  # As seconds, that is past the year 5000.
    try:
        if time_text.isascii() and (moment := datetime.fromisoformat(time_text)).tzinfo:
            return moment.timestamp()
    except ValueError:
        pass
    raise Refused("the timestamp is neither Unix time nor ISO 8601 with an offset")


def spellings(url: str) -> list[str]:
    """The URL as it is, and with its port added or taken away. Twilio may sign either."""
    parts = urlsplit(url)
    if parts.port:
        other = parts.netloc.rpartition(":")[0]
    else:
        other = f"{parts.netloc}:{DEFAULT_PORTS.get(parts.scheme)}"
    return [url, url.replace(parts.netloc, other, 1)]


def body_hash_parameter(body: bytes) -> str:
    """What a signed URL carries in its query when the body is not a form."""
    return f"bodySHA256={hashlib.sha256(body).hexdigest()}"


def sorted_form(body: bytes, url: str) -> bytes:
    """Each field's name and value, in order. Empty if the URL has the body's hash instead."""
    if found := _BODY_HASH.search(url):
        if found[0][1:] != body_hash_parameter(body):
            raise Refused("the body does not have the hash that the URL gives")
        return b""
    if len(body) > MAX_SIGNED_FORM:
        raise Refused(f"a signed form may have at most {MAX_SIGNED_FORM:,} bytes")
    try:
        # Latin-1 keeps the bytes as they are, and UTF-8 bytes sort as their characters do.
        fields = parse_qsl(
            body.decode("latin-1"),
            keep_blank_values=True,
            encoding="latin-1",
            max_num_fields=MAX_SIGNED_FIELDS,
        )
    except ValueError:
        raise Refused(f"a signed form may have at most {MAX_SIGNED_FIELDS:,} fields") from None
    return "".join(name + value for name, value in sorted(set(fields))).encode("latin-1")
