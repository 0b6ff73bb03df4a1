"""What every pager does, how it fails, and how it calls its service."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from hookline.errors import HooklineError, SettingsError
from hookline.http.client import Response, request
from hookline.paging.page import Page
from hookline.pipeline.outcome import StatusClass
from hookline.settings.values import Secret

#: Seconds of wall clock for one call to a pager.
TIMEOUT = 5.0
MAX_ANSWER_BYTES = 2**20


class PagerError(HooklineError):
    """The pager did not accept the page. `retry_after` is the seconds that it asked us to wait."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Pager(Protocol):
    """Each call returns only if the pager accepted. Otherwise it raises `PagerError`."""

    @property
    def name(self) -> str:
        """Unique among one owner's pagers, and safe to show."""

    def trigger(self, page: Page) -> None: ...

    def resolve(self, page: Page) -> None: ...


def revealed(pager: str, secret: Secret) -> str:
    """The secret's text.

    It is read at send time, so an unreadable secret fails only its own pager.
    """
    try:
        text = secret.reveal().strip()
    except SettingsError as error:
        raise PagerError(f"{pager}: {error}") from None
    if not text:
        raise PagerError(f"{pager}: its setting is empty; fill it in or remove it")
    return text


@dataclass(frozen=True)
class Service:
    """How one pager's service is reached."""

    name: str
    proxy: Secret | None
    ca_file: Path | None

    def call(self, url: str, body: bytes, headers: Mapping[str, str]) -> Response:
        """Returns the response, whatever its status. Raises `PagerError` if there is none."""
        try:
            answer = request(
                "POST",
                url,
                body=body,
                headers=headers,
                timeout=TIMEOUT,
                ca_file=self.ca_file,
                proxy=revealed(self.name, self.proxy) if self.proxy else None,
                max_response_bytes=MAX_ANSWER_BYTES,
            )
        except SettingsError as error:
            raise PagerError(f"{self.name}: {error}") from None
        if not isinstance(answer, Response):
            raise PagerError(f"{self.name}: {answer.error}")
        return answer

    def check(self, answer: Response) -> None:
        """Raises `PagerError` unless the answer is a 2xx."""
        outcome = answer.outcome()
        if outcome.status_class is not StatusClass.SUCCESS:
            fix = "" if outcome.status_class.transient else "; check its key or URL under [paging]"
            raise PagerError(f"{self.name}: HTTP {answer.status}{fix}", outcome.retry_after_seconds)

    def post_json(self, url: Secret, message: object) -> None:
        body, headers = msgspec.json.encode(message), {"Content-Type": "application/json"}
        self.check(self.call(revealed(self.name, url), body, headers))
