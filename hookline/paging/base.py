"""What every pager does, and how it fails."""

from typing import Protocol

from hookline.errors import HooklineError
from hookline.paging.page import Page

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
