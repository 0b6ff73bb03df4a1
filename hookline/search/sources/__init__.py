"""Reading an index's source of truth: all of it to reconcile, or one row to settle a tie."""

from hookline.errors import HooklineError


class SourceError(HooklineError):
    """The source cannot be read to its end, or is ambiguous. Nothing was changed.

    `excerpt` is the message of the user's function or database. It may quote a row.
    """

    def __init__(self, message: str, excerpt: str | None = None) -> None:
        super().__init__(message)
        self.excerpt = excerpt


class TooLargeToSearch(SourceError):
    """Finding one row would mean listing the whole source, and that takes too long."""


def fetch_error(error: Exception) -> SourceError:
    """Wraps what the user's `fetch` function raised."""
    return SourceError(f"`fetch` raised {type(error).__name__}", str(error)[:500])
