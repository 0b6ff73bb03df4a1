"""One POST to a pager's service."""

from collections.abc import Mapping

import msgspec

from hookline.errors import SettingsError
from hookline.paging import base
from hookline.paging.base import PagerError
from hookline.pipeline.http import Response, request
from hookline.pipeline.outcome import StatusClass

MAX_ANSWER_BYTES = 2**20


def post(pager: str, url: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Raise `PagerError` unless the service answers 2xx."""
    try:
        answer = request(
            "POST",
            url,
            body=body,
            headers=headers,
            timeout=base.TIMEOUT,
            max_response_bytes=MAX_ANSWER_BYTES,
        )
    except SettingsError as error:
        raise PagerError(f"{pager}: {error}") from None
    if not isinstance(answer, Response):
        raise PagerError(f"{pager}: {answer.error}")
    outcome = answer.outcome()
    if outcome.status_class is not StatusClass.SUCCESS:
        advice = "" if outcome.status_class.transient else "; check its key or URL under [paging]"
        raise PagerError(f"{pager}: HTTP {answer.status}{advice}", outcome.retry_after_seconds)


def post_json(pager: str, url: str, message: object) -> None:
    post(pager, url, msgspec.json.encode(message), {"Content-Type": "application/json"})
