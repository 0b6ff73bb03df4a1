"""Finds what has changed in an index of OpenSearch or Elasticsearch, whoever changed it.

Each shard numbers its writes, and a document keeps the `_seq_no` of its latest. What is found here
is complete if the index's writes are blocked. Otherwise a later call finds what an earlier missed.
"""

import sqlite3
from collections.abc import Iterator, Sequence

from hookline.search.engines import opensearch_hits
from hookline.search.engines.base import Stored
from hookline.search.engines.opensearch_admin import Admin
from hookline.search.engines.opensearch_client import OpenSearchClient
from hookline.settings import Index

#: How many ranges of `_seq_no` one request counts.
_RANGES = 100
#: Rows in one statement. An older SQLite takes only 999 values.
_ROWS = 499


class Writes:
    """The writes to an index from now on. Its methods raise EngineFailure."""

    def __init__(self, name: str, index: Index) -> None:
        self._admin, self._client = Admin(name, index), OpenSearchClient(name, index)
        self._taken = self._admin.checkpoints()

    def take(self) -> Iterator[list[Stored]]:
        """Yields the documents that were written since the last call, without their content."""
        reached = self._admin.checkpoints()
        for shard, checkpoint in self._taken.items():
            yield from opensearch_hits.written_after(self._client, shard, checkpoint)
        self._taken = reached


class Deletes:
    """Finds the documents that have gone from an index, without listing those that remain.

    A delete leaves nothing to search for. So this keeps each document's `_seq_no` in a temporary
    file, and narrows down the ranges of them in which the engine counts fewer documents.
    """

    def __init__(self, name: str, index: Index) -> None:
        self._client, self._file = OpenSearchClient(name, index), sqlite3.connect("")
        self._file.execute("CREATE TABLE known (id TEXT, seq_no INT)")

    def close(self) -> None:
        self._file.close()

    def note(self, documents: Sequence[Stored]) -> None:
        for start in range(0, len(documents), _ROWS):
            some = documents[start : start + _ROWS]
            self._file.execute(
                "REPLACE INTO known VALUES " + ",".join(["(?, ?)"] * len(some)),
                [value for stored in some for value in (stored.id, stored.seq_no)],
            )

    def end_listing(self) -> None:
        """Call this once every document has been noted. Sorting them at once is much faster."""
        self._file.execute("CREATE UNIQUE INDEX ids ON known (id)")
        self._file.execute("CREATE INDEX seq_nos ON known (seq_no)")

    def forget(self, ids: Sequence[str]) -> None:
        self._file.executemany("DELETE FROM known WHERE id = ?", [(id,) for id in ids])

    def suspects(self) -> Iterator[str]:
        """Yields the id of each document that has gone, and of a few others. Note writes first."""
        [(count,)] = self._file.execute("SELECT count(*) FROM known")
        [(highest,)] = self._file.execute("SELECT max(seq_no) FROM known")
        if count > opensearch_hits.count(self._client):
            width = 1
            while width * _RANGES <= highest:
                width *= _RANGES
            yield from self._suspects(0, width)

    def _suspects(self, start: int, width: int) -> Iterator[str]:
        end = start + width * _RANGES
        held = opensearch_hits.count_by_seq_no(self._client, start, end, width)
        known = self._file.execute(
            "SELECT seq_no / ? AS part, count(*) FROM known WHERE seq_no >= ? AND seq_no < ? "
            "GROUP BY part",
            (width, start, end),
        ).fetchall()
        for low in (part * width for part, count in known if count > held.get(part * width, 0)):
            if width > 1:
                yield from self._suspects(low, width // _RANGES)
            else:  # each shard may have a document with this number
                ids = self._file.execute("SELECT id FROM known WHERE seq_no = ?", (low,))
                yield from (id for (id,) in ids.fetchall())
