"""Turns pgoutput messages into changes, or into dead letters for rows that are unusable."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg
from msgspec.structs import replace
from psycopg.adapt import Transformer
from psycopg.pq import Format

from hookline.search.cdc import pgoutput
from hookline.search.cdc.captured import Captured, Touch, Unusable
from hookline.search.cdc.pgoutput import RowChange, Unsent, Values
from hookline.search.cdc.source import CdcSource, Table
from hookline.search.change import Change, Document, InvalidChange
from hookline.search.mapping import read_id
from hookline.search.sources.cells import with_fraction
from hookline.search.sources.postgres import Connection, has_any_scale

Item = Captured | Touch | Unusable


class _Column(NamedTuple):
    name: str
    place: int
    load: Callable[[bytes], Any]


class _Relation(NamedTuple):
    table: Table
    #: The names of all its columns, and those of them that are read.
    names: list[str]
    columns: list[_Column]


class Rows:
    """Decodes one stream. It must see every message, since later ones depend on earlier ones.

    `db` is a connection in UTF-8, and `encoding` is that of the stream.
    """

    def __init__(
        self, source: CdcSource, tables: list[Table], db: Connection, encoding: str
    ) -> None:
        self._source, self._tables, self._encoding = source, tables, encoding
        self._loaders, self._types = Transformer(db), db.adapters.types
        self._base_types: dict[int, int] = {}
        self._relations: dict[int, _Relation] = {}
        self._transaction, self._count = pgoutput.Begin(0, 0, 0), 0

    def read(self, message: pgoutput.Message) -> list[Item]:
        match message:
            case RowChange() if message.relation in self._relations:
                self._count += 1
                read = self._touches if self._source.query else self._changes
                return list(read(message, self._relations[message.relation]))
            case pgoutput.Begin():
                self._transaction, self._count = message, 0
            case pgoutput.TypeName(oid, "", name):
                if base := self._types.get(name.removeprefix("_")):
                    self._base_types[oid] = base.array_oid if name[0] == "_" else base.oid
            case pgoutput.Relation():
                self._describe(message)
        return []

    def _id(self, part: int) -> str:
        # The time keeps ids apart when a restored database uses the same positions again.
        position, time, _ = self._transaction
        return f"{position:016x}-{self._count:08x}.{part}-{time:x}"

    def _describe(self, relation: pgoutput.Relation) -> None:
        self._relations.pop(relation.oid, None)
        for table in self._tables:
            # Match by oid or by name. Either may differ in older WAL, because a table can be
            # renamed or replaced by a rebuilt one.
            if relation.oid == table.oid or relation[1:3] == (table.schema, table.name):
                names = [column.name for column in relation.columns]
                read = self._source.columns_read(table, names)
                columns = [
                    _Column(column.name, place, self._loader(column))
                    for place, column in enumerate(relation.columns)
                    if column.name in read
                ]
                self._relations[relation.oid] = _Relation(table, names, columns)

    def _loader(self, column: pgoutput.Column) -> Callable[[bytes], Any]:
        oid, encoding = self._base_types.get(column.type, column.type), self._encoding
        load = self._loaders.get_loader(oid, Format.TEXT).load
        is_key = column.name in self._source.mapping.key_fields
        fractional = has_any_scale(column.type, column.modifier) and not is_key
        if encoding == "utf-8" and not fractional:
            return load

        def convert(text: bytes) -> Any:
            value = load(text.decode(encoding).encode())
            return with_fraction(value) if fractional else value

        return convert

    def _changes(self, row: RowChange, relation: _Relation) -> Iterator[Item]:
        before, after = None, None
        if row.old is not None:
            try:
                before = self._change(row.old, relation, deleted=True)
            except InvalidChange as error:
                # An update's old row that is complete but unusable was never indexed, so it needs
                # no dead letter.
                if row.new is None or row.key_only:
                    yield self._unusable(0, row, row.old, relation, error)
        if row.new is not None:
            values = _completed(row.new, row.old)
            try:
                after = self._change(values, relation, deleted=False)
            except InvalidChange as error:
                yield self._unusable(1, row, values, relation, error)
        if before and (row.new is None or (after and before.id != after.id)):
            yield Captured(self._id(0), before)
        if after:
            previous = before.version if before and before.id == after.id else None
            yield Captured(self._id(1), after, previous)

    def _change(self, values: Values, relation: _Relation, deleted: bool) -> Change:
        source, row = self._source, _loaded(values, relation.columns)
        if source.mapping.rows.document_fields is not None:
            # The mapping tells from a row's field names what kind of row it is.
            row = dict.fromkeys(relation.names) | row
        change = source.mapping.from_row(row, deleted=deleted or source.hides(row))
        if change.document and source.cdc.columns and source.mapping.rows.document_fields is None:
            unwanted = row.keys() - set(source.cdc.columns)  # read only for a filter
            document = {key: value for key, value in change.document.items() if key not in unwanted}
            return replace(change, document=document)
        return change

    def _touches(self, row: RowChange, relation: _Relation) -> Iterator[Item]:
        images = row.old, None if row.new is None else _completed(row.new, row.old)
        for part, values in enumerate(images):
            if values is not None:
                try:
                    yield self._touch(part, values, relation, part == 0 and row.key_only)
                except InvalidChange as error:
                    yield self._unusable(part, row, values, relation, error)

    def _touch(self, part: int, values: Values, relation: _Relation, key_only: bool) -> Touch:
        table, touch = relation.table, Touch(self._id(part), self._transaction.id)
        keys = [column for column in relation.columns if column.name in table.id_columns]
        row = _loaded(values, keys)
        for name in table.id_columns:
            if name not in row or (key_only and row[name] is None):
                raise InvalidChange(f"PostgreSQL did not send the column {name}")
        if table.id_query:
            texts = self._texts(values, keys)
            return touch._replace(id_query=table.id_query, values=tuple(texts.items()))
        [id] = row.values()
        touch = touch._replace(document_id=None if id is None else read_id(id, keys[0].name))
        with suppress(InvalidChange):  # the query may make the version from something else
            own = [column for column in relation.columns if column.name == table.version_column]
            for value in _loaded(values, own).values():
                return touch._replace(version=self._source.mapping.read_version(value, table.sql))
        return touch

    def _unusable(
        self, part: int, row: RowChange, values: Values, relation: _Relation, error: Exception
    ) -> Unusable:
        why = f"{row.operation} in {relation.table.sql}: {error}"
        if row.operation != "insert" and (row.key_only or row.old is None):
            why += "; the table or its partition lacks REPLICA IDENTITY FULL"
        payload = {"operation": row.operation, "row": self._texts(values, relation.columns)}
        return Unusable(self._id(part), "mapping", why, payload)

    def _texts(self, values: Values, columns: list[_Column]) -> dict[str, str | None]:
        return {
            name: None if value is None else value.decode(self._encoding, errors="replace")
            for name, place, _ in columns
            if not isinstance(value := values[place], Unsent)
        }


def _completed(new: Values, old: Values | None) -> Values:
    """Fills in the new row's unsent values from the old row.

    A large value is never null, so a null in the old row means that it was not sent there either.
    """
    if old is None:
        return new
    return [
        was if value is Unsent.VALUE and was is not None else value
        for value, was in zip(new, old, strict=True)
    ]


def _loaded(values: Values, columns: list[_Column]) -> Document:
    row = {}
    for name, place, load in columns:
        if isinstance(value := values[place], Unsent):
            raise InvalidChange(f"PostgreSQL did not send the large unchanged column {name}")
        try:
            row[name] = None if value is None else load(value)
        except UnicodeError:
            raise InvalidChange(f"the column {name} holds bytes that are not valid text") from None
        except (psycopg.Error, ValueError, ArithmeticError, RecursionError):
            raise InvalidChange(f"the column {name} has a value that JSON cannot hold") from None
    return row
