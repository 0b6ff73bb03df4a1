"""What an index's source holds now for a few documents."""

from collections.abc import Collection

from hookline import settings
from hookline.drift.source_reader import SourceArgument, SourceReader
from hookline.errors import HooklineError
from hookline.search.change import Change
from hookline.search.sources import SourceError, fetch_error
from hookline.search.versions import rank
from hookline.search.writer import Writer


def source_rows(
    writer: Writer, ids: Collection[str], given: SourceArgument = None
) -> dict[str, Change] | None:
    """Returns those of the documents that the source has, or None if there is no source to ask.

    A source that cannot look up one row is listed once, however long that takes.
    """
    index = settings.current().indexes[writer.name]
    only_listed = index.source and index.source.function and not index.fetch
    if given is None and writer.refetch and not only_listed:
        return {id: row for id in ids if (row := _fetched(writer, id)) and not row.deleted}
    if given is None and not writer.source:
        return None
    listed = SourceReader(writer, index, given).changes([])
    rows = [row for _, row in listed if isinstance(row, Change) and row.id in ids]
    return {row.id: row for row in sorted(rows, key=lambda row: rank(row.version))}


def _fetched(writer: Writer, id: str) -> Change | None:
    assert writer.refetch
    try:
        row = writer.refetch(id)
    except HooklineError:
        raise
    except Exception as error:
        raise fetch_error(error) from None
    if row and row.id != id:
        raise SourceError(f"asked for {id!r}, the source returned {row.id!r}")
    return row
