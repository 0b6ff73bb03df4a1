"""Making outside text safe to store and show."""

import hashlib
from typing import Any

import msgspec

MAX_ID_LENGTH = 200


def printable(text: str) -> str:
    """The text on one line, without the control characters that a terminal would obey."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(text.split())


def showable(value: Any) -> str | None:
    """Text, a number or a list of them, as short printable text. Unequal values stay unequal."""
    if not isinstance(value, str):
        parts = value if isinstance(value, list) else [value]
        # An id with a part missing would be shared by different events, and all but one lost.
        if not parts or any(type(part) not in (str, int, float) or part == "" for part in parts):
            return None
        value = msgspec.json.encode(value).decode()
    if len(value) > MAX_ID_LENGTH or not value.isprintable():
        return "sha256:" + hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()
    return str(value) if value.strip() else None
