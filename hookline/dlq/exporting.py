"""Writing dead letters out with their payloads, as JSON Lines."""

import base64
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from hookline.dlq.bulk import dead_records
from hookline.dlq.selection import Filter, Search
from hookline.errors import HooklineError
from hookline.ledger import current_ledger
from hookline.ledger.records import Record
from hookline.operations import audit
from hookline.operations.deliveries import describe


def export(
    where: Filter,
    to: str | os.PathLike[str] | BinaryIO,
    *,
    on_progress: Callable[[int], object] | None = None,
    actor: str | None = None,
) -> int:
    """Writes a line for each letter, oldest first, and returns how many. The letters stay.

    A path must be new, and only this user can read its file. Each line is a `Delivery` plus the
    exact payload: as text in `payload` or, if it is not UTF-8, in `payload_base64`.
    """
    search, count = Search(where.pinned()), 0
    with _opened(to) as file, audit.recording("export", {"filter": search.shown}, actor) as detail:
        for record in dead_records(search):
            file.write(_line(record))
            count += 1
            if on_progress:
                on_progress(count)
        detail["count"] = count
    return count


def _line(record: Record) -> bytes:
    entry: dict[str, Any] = msgspec.structs.asdict(describe([record])[0])
    body = current_ledger().deliveries.body(record)
    try:
        entry["payload"] = None if body is None else body.decode()
    except UnicodeDecodeError:
        entry["payload_base64"] = base64.b64encode(body or b"").decode()
    return msgspec.json.encode(entry) + b"\n"


@contextmanager
def _opened(to: str | os.PathLike[str] | BinaryIO) -> Iterator[BinaryIO]:
    """Opens the output. An incomplete file is removed, since it could pass for a full export."""
    if not isinstance(to, str | os.PathLike):
        yield to
        return
    try:
        descriptor = os.open(to, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            Path(to).unlink()
            raise
    except FileExistsError:
        raise HooklineError(f"{to} already exists; export to a new file") from None
    except OSError as error:
        raise HooklineError(f"cannot write {to}: {error.strerror}") from None
