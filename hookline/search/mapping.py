"""From events and source rows to changes."""

import inspect
from collections.abc import Callable, Iterator
from collections.abc import Mapping as AnyMapping
from contextlib import suppress
from datetime import UTC
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from hookline.errors import SettingsError
from hookline.search.change import UNVERSIONED, Change, Document, InvalidChange, Version
from hookline.search.content import decode
from hookline.search.expressions import Expression, Request
from hookline.search.row_mapping import RowMapping, fields_read
from hookline.search.versions import parse_version
from hookline.settings import Index
from hookline.settings.functions import load_function

MAX_ID_BYTES = 512  # OpenSearch refuses a whole bulk request for one longer id
#: The version of every row of a source that has no versions.
CONSTANT_VERSION = 1


class Mapping:
    """Turns events and rows into changes.

    The constructor raises SettingsError, and the methods raise InvalidChange.
    """

    def __init__(self, name: str, index: Index) -> None:
        self._table = table = f"indexes.{name}"
        self._a_row = f"{table}, a source row"
        self.unit = index.version_unit
        try:
            zone = index.version_timezone
            self._zone = UTC if zone == "UTC" else ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise SettingsError(
                f'{table}.version_timezone must be a time zone, like "Asia/Tokyo"'
            ) from None

        def optional(key: str, text: str | None) -> Expression | None:
            return None if text is None else Expression(text, f"{table}.{key}")

        self._id = Expression(index.id, f"{table}.id")
        self._version = Expression(index.version, f"{table}.version")
        self._document = Expression(index.document, f"{table}.document")
        self._deleted = optional("deleted", index.deleted)
        self._filter = optional("filter", index.filter)
        self._transform = (
            load_function(index.transform, f"{table}.transform") if index.transform else None
        )
        self._refetch = optional("refetch", index.refetch)
        #: True if the transform has a second parameter, for the `Event`.
        self.takes_event = self._transform is not None and _takes_two_arguments(self._transform)
        parts = self._id, self._version, self._document, self._deleted, self._filter, self._refetch
        #: False if `changes` needs only the event's body.
        self.reads_request = self.takes_event or any(it and it.reads_request for it in parts)
        #: Where a stored document has its id and version. None if that is unknown.
        self.row_id = optional("row_id", index.row_id or self._id.within(self._document))
        self.row_version = optional(
            "row_version", index.row_version or self._version.within(self._document)
        )
        if index.transform and not (index.row_version or "version" in index.given):
            self.row_version = None  # a field that happens to be called `version` proves nothing
        self.versioned = index.versioned
        if not self.versioned:
            self.row_version = None
        self.rows = rows = RowMapping(table, index)
        #: Where a row has them, before `document` is applied to it.
        self.id_in_row, self.version_in_row = self.row_id, self.row_version
        if not index.row_id and (field := rows.field_of(self._id)):
            self.id_in_row = optional("row_id", field)
        if self.versioned and not index.row_version and (field := rows.field_of(self._version)):
            self.version_in_row = optional("row_version", field)
        keys = filter(None, (self.id_in_row, self.version_in_row, self.row_id, self.row_version))
        #: The fields of a row that may hold its id or version.
        self.key_fields = frozenset(field for key in keys for field in fields_read(key) or ())

    def from_event(self, event: Any, sender: str = "", delivery_id: str = "") -> Change | None:
        """Maps an event, given as JSON bytes or decoded. Returns None if it is filtered out."""
        if len(changes := self.changes(event, sender, delivery_id)) > 1:
            raise InvalidChange(f"{self._table}.transform gave several changes; call `changes`")
        return changes[0] if changes else None

    def changes(
        self,
        event: Any,
        sender: str = "",
        delivery_id: str = "",
        request: Request | None = None,
        whole: object = None,
    ) -> list[Change]:
        """Returns all of an event's changes. `whole` is its `Event`, if the transform takes one."""
        if isinstance(event, bytes):
            event = decode(event)
        if self._filter and not self._filter.holds(event, request):
            return []
        if not self.versioned:
            raise InvalidChange(
                f"{self._table} has `versioned = false`, so it takes rows but no events"
            )
        if self._transform:
            results = self._transformed(self._transform, event, whole)
            return [self._from_result(result, sender, delivery_id) for result in results]
        deleted = self._deleted is not None and self._deleted.holds(event, request)
        id = self._id(event, request)
        if self._refetch and not deleted and self._refetch.holds(event, request):
            version: Version = UNVERSIONED
            with suppress(InvalidChange):  # its source's row usually has one
                version = self.read_version(self._version(event, request), self._version)
            return [Change(read_id(id, self._id), version, None, False, sender, delivery_id)]
        document = None if deleted else self._document(event, request)
        try:
            change = Change(
                read_id(id, self._id),
                self.read_version(self._version(event, request), self._version),
                None if deleted else _read_document(document, self._document),
                deleted,
                sender,
                delivery_id,
            )
        except InvalidChange as error:
            raise _with_parts(error, id, document) from None
        return [change]

    def _transformed(self, transform: Callable[..., Any], event: Any, whole: object) -> list[Any]:
        try:
            result = transform(event, whole) if self.takes_event else transform(event)
            results = list(result) if isinstance(result, list | tuple | Iterator) else [result]
        except Exception as error:
            raise InvalidChange(
                f"{self._table}.transform raised {type(error).__name__}", str(error)[:500]
            ) from None
        return [result for result in results if result is not None]

    def from_row(
        self,
        row: AnyMapping[str, Any],
        sender: str = "",
        delivery_id: str = "",
        deleted: bool = False,
        default_version: Version | None = None,
    ) -> Change:
        """Maps a row from CDC or `fetch`. One that the index leaves out becomes a delete.

        `default_version` is for a row that carries none.
        """
        fields = row if type(row) is dict else _read_document(row, self._a_row)
        deleted = deleted or not self.rows.keeps(fields)
        id, version, document = self._read_row(fields, default_version)
        return Change(id, version, None if deleted else document, deleted, sender, delivery_id)

    def from_listed_row(self, row: AnyMapping[str, Any]) -> Change | None:
        """Maps a row of a source's listing. Returns None if the index leaves it out."""
        fields = row if type(row) is dict else _read_document(row, self._a_row)
        if self.rows.is_identity or self.rows.keeps(fields):
            return Change(*self._read_row(fields, None))
        return None

    def from_document(self, document: Document) -> Change:
        """Makes a change of a document that is to be stored as it is."""
        return Change(*self._identify(document, document, None), document)

    def _read_row(self, row: Document, default: Version | None) -> tuple[str, Version, Document]:
        document = row
        if not self.rows.is_identity:
            document = _read_document(self.rows.document(row), self._a_row)
        id, version = self._identify(row, document, default)
        return id, version, document

    def _identify(
        self, row: Document, document: Document, default: Version | None
    ) -> tuple[str, Version]:
        id_at, version_at = self.id_in_row, self.version_in_row
        if not self.versioned:
            default = CONSTANT_VERSION
        if id_at is None or (version_at is None and default is None):
            raise SettingsError(
                f"{self._table} does not show where a source row has its id and version; "
                "set `row_id` and `row_version`"
            )
        id, version = id_at(row), version_at(row) if version_at else None
        if document is not row:  # the row may have the document's keys
            if id is None and self.row_id:
                id = self.row_id(document)
            if version is None and self.row_version:
                version = self.row_version(document)
        if version is None and default is not None:
            return read_id(id, id_at), default
        return read_id(id, id_at), self.read_version(version, version_at)

    def version_in(self, document: Document) -> Version | None:
        """The source's version, if a stored document carries a usable one."""
        if self.row_version is None:
            return None
        try:
            return parse_version(self.row_version(document), self.unit, self._zone)
        except InvalidChange:
            return None

    def _from_result(self, result: object, sender: str, delivery_id: str) -> Change:
        where = f"{self._table}.transform"
        if isinstance(result, Change):
            result = {field: getattr(result, field) for field in result.__struct_fields__}
        if not isinstance(result, dict):
            raise InvalidChange(
                f"{where} returned a {type(result).__name__}; return a Change, None, "
                "a dict with id, version and document or deleted, or a list of those"
            )
        deleted = bool(result.get("deleted"))
        if result.get("refetch") and not deleted:
            given = result.get("version")
            version = UNVERSIONED if given is None else self.read_version(given, where)
            return Change(
                read_id(result.get("id"), where), version, None, False, sender, delivery_id
            )
        try:
            return Change(
                read_id(result.get("id"), where),
                self.read_version(result.get("version"), where),
                None if deleted else _read_document(result.get("document"), where),
                deleted,
                sender,
                delivery_id,
            )
        except InvalidChange as error:
            raise _with_parts(error, result.get("id"), result.get("document")) from None

    def read_version(self, value: object, where: object) -> Version:
        try:
            return parse_version(value, self.unit, self._zone)
        except InvalidChange as error:
            raise InvalidChange(f"{where}: {error}") from None


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions do not say
        return False
    positional = (each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return sum(each.default is each.empty for each in positional) == 2


def _with_parts(error: InvalidChange, id: object, document: object) -> InvalidChange:
    with suppress(InvalidChange):
        error.id = read_id(id, "")
    with suppress(InvalidChange):
        error.document = _read_document(document, "")
    return error


def read_id(value: object, where: object) -> str:
    if isinstance(value, str):
        if value.isascii() and 0 < len(value) <= MAX_ID_BYTES:
            return value
        text = value
    elif type(value) is int or (isinstance(value, Integral | UUID) and not isinstance(value, bool)):
        text = str(value)
    elif isinstance(value, float | Decimal) and _is_exactly_whole(value):
        text = str(int(value))
    elif value is None:
        raise InvalidChange(f"{where}: the id is missing; use `filter` to leave such events out")
    else:
        raise InvalidChange(f"{where}: the id is a {type(value).__name__}, not text or an integer")
    if not is_usable_id(text):
        raise InvalidChange(f"{where}: the id must be 1 to {MAX_ID_BYTES} bytes of UTF-8")
    return text


def is_usable_id(text: str) -> bool:
    try:
        return 0 < len(text.encode()) <= MAX_ID_BYTES
    except UnicodeError:
        return False


def _is_exactly_whole(value: float | Decimal) -> bool:
    limit = 2**53 if isinstance(value, float) else 10**100
    return Decimal(value).is_finite() and -limit < value < limit and value == int(value)


def _read_document(value: object, where: object) -> Document:
    if isinstance(value, dict):
        return value
    if isinstance(value, AnyMapping):
        return dict(value)
    found = "missing" if value is None else f"a {type(value).__name__}, not an object"
    raise InvalidChange(f"{where}: the document is {found}")
