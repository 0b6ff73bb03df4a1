"""What the follower makes of the stream's messages."""

from typing import NamedTuple

from hookline.search.change import Change, Document, Version


class Captured(NamedTuple):
    #: The same each time PostgreSQL sends it. Ids sort in commit order, which settles ties.
    id: str
    change: Change
    #: A version that the document had earlier, if the stream shows one.
    previous: Version | None = None


class Unusable(NamedTuple):
    id: str
    #: "mapping" or "truncate".
    reason: str
    #: The message never quotes the row.
    error: str
    payload: Document


class Touch(NamedTuple):
    """A change whose documents are to be read through the source's query."""

    id: str
    #: None if no commit has to be waited for.
    transaction: int | None
    #: Either the document's id, or the SQL and the values that find the ids.
    document_id: str | None = None
    id_query: str | None = None
    values: tuple[tuple[str, str | None], ...] = ()
    #: The version in the changed row, if it has one.
    version: Version | None = None
