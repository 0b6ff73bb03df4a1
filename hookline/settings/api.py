"""[api]: the HTTP API that `hookline api` serves."""

import re
from typing import Annotated

from msgspec import Meta

from hookline.settings.section import Section
from hookline.settings.values import Rate, Size

PORT = 8480


def _check_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
        raise ValueError(
            "write it like https://webhooks.example.com, with no login, query or fragment"
        )
    return url.rstrip("/")


class Api(Section, frozen=True, kw_only=True):
    """The HTTP API that `hookline api` serves."""

    url: Annotated[
        str, _check_url, "Where your customers reach the server. Links to the portal start with it."
    ] = f"http://127.0.0.1:{PORT}"
    max_body: Annotated[Size, Meta(ge=1024), "The largest request body."] = 2**20
    rate: Annotated[Rate, "The requests that each process takes from one operator's token."] = (
        20_000
    )
    portal_rate: Annotated[
        Rate, "The requests that each process takes from one tenant's portal tokens."
    ] = 20
