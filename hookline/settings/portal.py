"""[portal]: how your customers' portal looks, and which sites may frame it."""

import re
from typing import Annotated

from msgspec import Meta

from hookline.settings.section import Section

# These go into a Content-Security-Policy, so nothing else may pass.
_HOST = r"[a-z0-9-]+(?:\.[a-z0-9-]+)*(?::[0-9]{1,5})?"
_FLAGS = re.ASCII | re.IGNORECASE
_ORIGIN = re.compile(rf"https?://(?:\*\.)?{_HOST}", _FLAGS)
_IMAGE = re.compile(rf"(https?://{_HOST})/\S*", _FLAGS)


def _check_logo(logo: str) -> str:
    if not _IMAGE.fullmatch(logo):
        raise ValueError("write it as a URL, like https://example.com/logo.svg")
    return logo


def _check_color(color: str) -> str:
    if not re.fullmatch(r"#(?:[0-9a-fA-F]{3}){1,2}", color):
        raise ValueError('write it in hexadecimal, like "#2f5fe0"')
    return color if len(color) == 7 else "#" + "".join(digit * 2 for digit in color[1:])


def _check_origins(origins: tuple[str, ...]) -> tuple[str, ...]:
    origins = tuple(origin.removesuffix("/") for origin in origins)
    if not all(map(_ORIGIN.fullmatch, origins)):
        raise ValueError("write each like https://app.example.com, with a scheme and no path")
    return origins


class Portal(Section, frozen=True, kw_only=True):
    """How your customers' portal looks, and which sites may frame it."""

    name: Annotated[
        str | None, Meta(min_length=1, max_length=100), "Your product's name, shown on every page."
    ] = None
    logo: Annotated[str | None, _check_logo, "The URL of an image to show beside the name."] = None
    color: Annotated[
        str, _check_color, "Of links and buttons. It is darkened or lightened as far as text needs."
    ] = "#2f5fe0"
    frame_origins: Annotated[
        tuple[str, ...],
        _check_origins,
        'The sites that may frame the portal, such as "https://app.example.com" or '
        '"https://*.example.com".',
    ] = ()

    @property
    def logo_origin(self) -> str | None:
        found = _IMAGE.fullmatch(self.logo or "")
        return found[1] if found else None
