"""Reads documents from an index, and finds the source's version of each."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from hookline.errors import SettingsError
from hookline.search.engines.base import Engine, IndexMissing, Stored
from hookline.search.mapping import Mapping
from hookline.search.presence import Presence
from hookline.search.renaming import FormerNames
from hookline.search.stamps import Stamps
from hookline.search.versions import in_microseconds


class Reader:
    """Its methods raise EngineFailure or StoreUnavailable."""

    def __init__(
        self,
        engine: Engine,
        mapping: Mapping,
        stamps: Stamps,
        presence: Presence,
        former_names: FormerNames,
    ) -> None:
        self._engine, self._mapping, self._stamps = engine, mapping, stamps
        self._presence, self._former_names = presence, former_names

    def get(self, ids: Sequence[str]) -> dict[str, Stored]:
        """The documents that exist, whole and without their stamps."""
        self._former_names.inherit_once()
        try:
            found = self._engine.get(ids) if ids else {}
        except IndexMissing:
            self._presence.note_absence()
            return {}
        self._find_versions(list(found.values()), check_redis_stamps=True)
        return found

    def scan(self) -> Iterator[Stored]:
        """Every id, with its version and revision. Raises IncompleteScan rather than miss any."""
        return chain.from_iterable(self.pages())

    def pages(self, whole: bool = False) -> Generator[list[Stored], None, None]:
        """As `scan`, a page at a time, and with each document's content if `whole` is set."""
        self._former_names.inherit_once()
        check_redis_stamps, version = self._stamps.in_use(), self._mapping.row_version
        fields: list[str] | None = []
        if whole or check_redis_stamps or (version and not version.path):
            fields = None
        elif version and version.path:
            fields = version.path[:1]
        pages = self._unless_absent(self._engine.scan(fields))
        # A thread fetches the next pages while the caller processes this one.
        with ThreadPoolExecutor(1) as ahead:
            coming = deque(ahead.submit(next, pages, None) for _ in range(2))
            while (page := coming.popleft().result()) is not None:
                coming.append(ahead.submit(next, pages, None))
                self._find_versions(page, check_redis_stamps)
                yield page

    def duplicates(self, id: str) -> list[Stored]:
        """Documents under other ids that say they are the entity `id`."""
        where = self._mapping.row_id
        if where is None or not where.path:
            raise SettingsError("set the index's `row_id` to the field that holds a document's id")
        return [
            stored
            for page in self.find(where.path, [id])
            for stored in page
            if stored.id != id and str(where(stored.document)) == id
        ]

    def find(self, path: Sequence[str], values: Sequence[str]) -> Iterator[list[Stored]]:
        """Yields the documents that may have one of `values` at `path`. The caller checks each."""
        self._former_names.inherit_once()
        for page in self._unless_absent(self._engine.find(path, values)):
            self._find_versions(page, check_redis_stamps=True)
            yield page

    def _unless_absent(self, pages: Iterator[list[Stored]]) -> Iterator[list[Stored]]:
        try:
            yield from pages
        except IndexMissing:
            self._presence.note_absence()

    def _find_versions(self, documents: Sequence[Stored], check_redis_stamps: bool) -> None:
        # The engine's `_version` is never used: in an adopted index it only counts writes.
        unstamped = [stored for stored in documents if stored.version is None]
        if unstamped and check_redis_stamps:
            self._stamps.fill_in(unstamped)
        for stored in documents if self._mapping.unit else ():
            if stored.version is not None:
                stored.version = in_microseconds(stored.version, self._mapping.unit)
        for stored in unstamped:
            if stored.version is None:
                stored.version = self._mapping.version_in(stored.document)
