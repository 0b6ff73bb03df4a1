"""Reads the source of a reconciliation, which is an export, a function or a query."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from hookline.drift.export import Export
from hookline.errors import SettingsError
from hookline.search.captured_versions import CapturedVersions
from hookline.search.change import Change, Document, InvalidChange
from hookline.search.sources import fetch_error
from hookline.search.sources.live import Listing, listed
from hookline.search.writer import Writer
from hookline.settings import Index
from hookline.settings.source import ColumnType, Source

#: An export's path, a function that yields documents, or None for the one in the settings.
SourceArgument = str | os.PathLike[str] | Listing | None


class SourceReader:
    def __init__(
        self,
        writer: Writer,
        index: Index,
        given: SourceArgument,
        as_of: datetime | None = None,
        types: Mapping[str, ColumnType] | None = None,
        trust_ids: bool = False,
    ) -> None:
        source = index.source or Source()
        self._mapping, self._export = writer.mapping, None
        self._captured = CapturedVersions(writer.name)
        self._rows: Callable[[], Iterable[Any]]
        self._refetch = None
        #: True for a function, which may page through a changing list.
        self.may_skip_rows = False
        #: When the source was last up to date, in seconds since 1970. None if it is always current.
        self.as_of = time.time() - source.lag if source.lag else None
        if isinstance(given, str | os.PathLike):
            all_types = source.types | dict(types or {})
            self._export = Export(Path(given), writer.mapping, all_types, trust_ids)
            self.name = os.fspath(given)
            self.as_of = min(self._export.saved_at, time.time()) - source.lag
        elif callable(given):
            self.name = getattr(given, "__name__", "a function")
            self._rows = partial(listed, given, self.name)
            self.may_skip_rows = True
        elif given is not None:
            # Rows that were read before the scan would make orphans of documents created since.
            raise TypeError("the source must be a path, or a function that returns the rows")
        elif writer.source:
            self.name, self._rows = source.function or "its query", writer.source.rows
            self._refetch = writer.refetch if source.function and index.fetch else None
            self.may_skip_rows = bool(source.function)
        else:
            raise SettingsError(
                f"indexes.{writer.name} has no source; pass --from FILE, or add "
                f"[indexes.{writer.name}.source] with `url` and `query`, or with `function`"
            )
        self.is_export = self._export is not None
        self.as_of_is_a_guess = self.is_export and as_of is None
        if as_of is not None:
            # An export cannot be more recent than the time at which its file was saved.
            self.as_of = min(as_of.timestamp() - source.lag, self.as_of or math.inf)

    def changes(self, samples: Sequence[Document]) -> Iterator[tuple[int, Change | InvalidChange]]:
        """Lazily yields each row's number and change.

        An invalid row from a live source is yielded as its error, so that one bad row does not stop
        every periodic run.
        """
        rows = self._export.changes(samples) if self._export else self._live_changes()
        return self._captured.of_rows(rows)

    def fetched(self, id: str) -> Change | None:
        """Asks `fetch`, if there is one, for a document that a function's listing left out."""
        try:
            fetched = self._refetch(id) if self._refetch else None
        except Exception as error:
            raise fetch_error(error) from None
        return None if fetched is None or fetched.deleted else fetched

    def listed_again(self, ids: Iterable[str]) -> set[str]:
        """Returns those of the ids that a function lists when it is called a second time."""
        return {change.id for change in self.relisted(set(ids))} if self.may_skip_rows else set()

    def relisted(self, ids: set[str]) -> Iterator[Change]:
        """Lists the source again, and yields only the rows of `ids`."""
        return (row for _, row in self.changes([]) if isinstance(row, Change) and row.id in ids)

    def _live_changes(self) -> Iterator[tuple[int, Change | InvalidChange]]:
        for number, row in enumerate(self._rows(), 1):
            try:
                if change := self._mapping.from_listed_row(row):
                    yield number, change
            except InvalidChange as error:
                yield number, error
