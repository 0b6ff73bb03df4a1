"""Reads the documents that captured changes touch, through the source's query."""

import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from hashlib import blake2b

from hookline.errors import HooklineError
from hookline.search.cdc.captured import Captured, Touch, Unusable
from hookline.search.cdc.source import CdcSource
from hookline.search.change import UNVERSIONED, Change, Document, InvalidChange, Version
from hookline.search.mapping import CONSTANT_VERSION, read_id
from hookline.search.sources import SourceError
from hookline.search.sources.postgres import Connection, explain
from hookline.search.versions import highest, rank

import psycopg  # isort: skip  (after sources.postgres, which says how to install it)

#: Documents that one query reads.
_PER_QUERY = 200
_VISIBLE_TIMEOUT = 30.0  # seconds
#: Whether a new query sees all of these transactions. The stream gives their ids in 32 bits, and
#: the snapshot supplies the rest. A replica's snapshot does not list those that are still running.
_ARE_VISIBLE = """
SELECT bool_and(CASE WHEN pg_visible_in_snapshot(id, snapshot)
    THEN pg_xact_status(id) IS DISTINCT FROM 'in progress' ELSE false END)
FROM pg_current_snapshot() snapshot,
    LATERAL (SELECT pg_snapshot_xmax(snapshot)::text::bigint) newest(near),
    unnest(%s::bigint[]) short,
    LATERAL (SELECT (near + ((short - near + 2147483648) & 4294967295) - 2147483648)::text::xid8)
        whole(id)
"""


class Lookup:
    """`db` is a connection to the source. `keep_alive` is called between slow steps."""

    def __init__(self, source: CdcSource, db: Connection, keep_alive: Callable[[], None]) -> None:
        assert source.query
        self._source, self._query, self._db = source, source.query, db
        self._keep_alive = keep_alive
        self._id_column = source.query_id_column()

    def batches(self, touches: Sequence[Touch]) -> Generator[list[Captured | Unusable], None, None]:
        """Yields the documents as they are now, a few at a time however many one change touches.

        A document that changes meanwhile is read again when the stream reaches that change.
        """
        self._wait_until_visible({touch.transaction for touch in touches if touch.transaction})
        place = touches[-1].id
        with self._query.transaction(self._db):
            wanted: dict[str, Version | None] = {}
            for id, version in self._ids(touches):
                wanted[id] = highest([version, wanted.get(id)])
                if len(wanted) == _PER_QUERY:
                    yield list(self._read(wanted, place))
                    wanted = {}
            if wanted:
                yield list(self._read(wanted, place))

    def _wait_until_visible(self, transactions: set[int]) -> None:
        # PostgreSQL streams a commit once it is on disk, which is before queries see it. The gap is
        # long while it waits for a synchronous standby, or if the source is a replica.
        give_up_at, pause = time.monotonic() + _VISIBLE_TIMEOUT, 0.002
        while not are_visible(self._db, transactions):
            if time.monotonic() > give_up_at:
                raise HooklineError(
                    f"indexes.{self._source.index}.source.url does not show a committed change "
                    "yet; it must be the followed database, or a physical replica that keeps up"
                )
            self._keep_alive()
            time.sleep(pause)
            pause = min(pause * 2, 0.25)

    def _ids(self, touches: Sequence[Touch]) -> Iterator[tuple[str, Version | None]]:
        for touch in touches:
            if touch.document_id is not None:
                yield touch.document_id, touch.version
        for query, values in dict.fromkeys((t.id_query, t.values) for t in touches):
            if query is None:
                continue
            self._keep_alive()
            with self._db.cursor("hookline_ids") as cursor:
                for id, *_ in cursor.execute(query.encode(), dict(values)):
                    if id is not None:
                        yield read_id(id, "id_query"), None

    def _read(self, wanted: dict[str, Version | None], place: str) -> Iterator[Captured | Unusable]:
        self._keep_alive()
        try:
            with self._db.transaction():
                rows = self._query.rows_in(self._db, self._id_column, list(wanted))
        except (psycopg.DataError, psycopg.errors.CardinalityViolation, SourceError) as error:
            # One row can fail the query for all, as with bytes that are not text, so find that one.
            if len(wanted) == 1:
                why = explain(error) if isinstance(error, psycopg.Error) else str(error)
                yield self._unusable(next(iter(wanted)), place, why)
                return
            pairs = list(wanted.items())
            for half in (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]):
                yield from self._read(dict(half), place)
            return
        rows_of: dict[str, list[Document]] = {id: [] for id in wanted}
        for row in rows:
            rows_of.setdefault(read_id(row[self._id_column], self._id_column), []).append(row)
        for id, its_rows in rows_of.items():
            try:
                yield Captured(_delivery_id(place, id), self._change(id, its_rows), wanted.get(id))
            except InvalidChange as error:
                yield self._unusable(id, place, str(error))

    def _change(self, id: str, rows: list[Document]) -> Change:
        source = self._source
        mapped = (source.mapping.from_listed_row(row) for row in rows if not source.hides(row))
        if not (changes := list(filter(None, mapped))):
            version = UNVERSIONED if source.mapping.versioned else CONSTANT_VERSION
            return Change(id, version, deleted=True)
        latest = max(changes, key=lambda change: rank(change.version))
        if any(other.version == latest.version and other != latest for other in changes):
            raise InvalidChange("it gives different rows for one id; make it give one for each")
        return latest

    def _unusable(self, id: str, place: str, why: str) -> Unusable:
        error = (
            f"reading a changed document through indexes.{self._source.index}.source.query: {why}"
        )
        return Unusable(_delivery_id(place, id), "mapping", error, {"row": {"id": id}})


def are_visible(db: Connection, transactions: Collection[int]) -> bool:
    return not transactions or db.execute(_ARE_VISIBLE, [list(transactions)]).fetchone() == (True,)


def _delivery_id(place: str, document_id: str) -> str:
    return f"{place}-{blake2b(document_id.encode(), digest_size=8).hexdigest()}"
