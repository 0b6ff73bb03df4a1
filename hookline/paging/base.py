"""What every pager does, and how it fails."""

from typing import Protocol

from hookline.errors import HooklineError, SettingsError
from hookline.paging.page import Page
from hookline.settings.values import Secret

#: Seconds of wall clock for one call to a pager.
TIMEOUT = 5.0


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
    """Read when a page is sent, so that one pager's unreadable secret stops no other pager."""
    try:
        text = secret.reveal().strip()
    except SettingsError as error:
        raise PagerError(f"{pager}: {error}") from None
    if not text:
        raise PagerError(f"{pager}: its setting is empty; fill it in or remove it")
    return text
