"""The audit trail: who did what, to which events, and to how many."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from hookline.ledger import current_ledger
from hookline.ledger.audit import AuditEntry


def record(action: str, detail: Mapping[str, Any], actor: str | None = None) -> str:
    """Adds an entry, even in a full Redis. `detail` must hold no payload, secret or URL path."""
    return current_ledger().audit.add(action, detail, actor)


class Recording:
    """The audit entry of a long operation. If the process is killed, it stays marked unfinished."""

    def __init__(self, action: str, detail: dict[str, Any], actor: str | None = None) -> None:
        self._action, self._detail, self._actor = action, detail, actor
        self._id: str | None = None

    def __enter__(self) -> Self:
        self.note()
        return self

    def note(self, **progress: Any) -> None:
        """Records the progress so far."""
        self._detail.update(progress)
        self._write(self._detail | {"unfinished": True})

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self._detail["interrupted"] = True
        self._write(self._detail)

    def _write(self, detail: dict[str, Any]) -> None:
        self._id = current_ledger().audit.add(self._action, detail, self._actor, replacing=self._id)


@contextmanager
def recording(
    action: str, detail: dict[str, Any], actor: str | None = None
) -> Iterator[dict[str, Any]]:
    """A `Recording` for work that adds its count to `detail` only at the end."""
    with Recording(action, detail, actor):
        yield detail


def entries(limit: int = 50, before: str | None = None) -> list[AuditEntry]:
    """Newest first."""
    return current_ledger().audit.latest(limit, before)
