"""The start of a response, without what the receiver echoed of our request."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from hookline.pipeline.text import printable

MAX_CHARACTERS = 500
#: Enough for an excerpt, and for a secret that straddles its end to be recognised.
SOURCE_BYTES = 2048
HIDDEN = "***"
#: How much of the payload is searched for echoed words. A receiver echoes it from the start.
_SEARCHED_BYTES = 262144
_WORD = re.compile(r"\w{4,}")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_ACKNOWLEDGEMENT = re.compile(
    rb'(?:[ {}":,]|ok|true|null|status|success|received|accepted){1,16}\r?\n?', re.IGNORECASE
)


def acknowledgement(response: bytes) -> str | None:
    """The text of a stock answer such as {"ok":true}, which has nothing to hide. Otherwise None."""
    return response.decode().strip() if _ACKNOWLEDGEMENT.fullmatch(response) else None


def excerpt(response: bytes, payload: bytes, secrets: Iterable[str]) -> str | None:
    """The start of a response, with the secrets and the payload replaced by asterisks.

    Their single words are hidden too, because a receiver may reformat what it echoes. The payload's
    JSON keys stay readable, so that a message such as "amount is required" is still of use.
    """
    text = response[:SOURCE_BYTES].decode(errors="replace")
    text = unquote(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))
    sent = payload[:_SEARCHED_BYTES].decode(errors="replace")
    hidden = [unquote(secret) for secret in secrets if len(secret) > 2]
    for whole in sorted([*hidden, sent] if len(sent) > 2 else hidden, key=len, reverse=True):
        text = text.replace(whole, HIDDEN)
    private = "\n".join(hidden)

    def screen(match: re.Match[str]) -> str:
        word = match[0]
        return HIDDEN if word in private or (word in sent and f'"{word}":' not in sent) else word

    return printable(_WORD.sub(screen, text[: MAX_CHARACTERS + 100])[:MAX_CHARACTERS]) or None
