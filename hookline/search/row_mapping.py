"""Applies an index's `document`, `filter` and `deleted`, which are written for events, to rows.

A row stands for the object in the event that the document is made from, such as `product` in
`{"action": "updated", "product": {...}}`. The rest of the event is its envelope. Nothing here
guesses: where a row could be read in two ways, an error asks for `row_document` or `row_filter`.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from hookline.errors import SettingsError
from hookline.search.change import Document
from hookline.search.expression_trees import (
    Path,
    Term,
    keys_built,
    operands,
    path_of,
    paths_read,
    tree_of,
)
from hookline.search.expressions import Expression
from hookline.settings import Index


class _Rule(NamedTuple):
    """A row is left out unless `term` gives `keeps`."""

    term: Term
    keeps: bool
    fields: frozenset[str]


class RowMapping:
    """Its methods raise SettingsError if it is unclear how the settings apply to a row."""

    def __init__(self, table: str, index: Index) -> None:
        def optional(key: str) -> Expression | None:
            text = getattr(index, key)
            return None if text is None else Expression(text, f"{table}.{key}")

        self._table = table
        self._row_document, self._row_filter = optional("row_document"), optional("row_filter")
        self._document = Expression(index.document, f"{table}.document")
        tree = tree_of(self._document)
        built = None if index.transform else keys_built(tree)
        #: If `document` is written as `{key: ...}`: the fields of a row that each key reads.
        self._keys: dict[str, frozenset[str]] = {}
        #: Where an event has the object that a row stands for. None if that is unknown.
        self._place: Path | None = None if index.transform else path_of(tree)
        #: The fields of a row that `document` reads.
        self._inputs: frozenset[str] = frozenset()
        #: Why rows cannot be mapped. Events still can be, so this is raised only for a row.
        self._unclear: str | None = None
        self._rules: list[_Rule] = []

        reads = paths_read(tree)
        if built and (paths := [path for path in reads if path]) and len(paths) == len(reads):
            self._place = _common_parent(paths)
            self._inputs = self._fields(paths)
            self._keys = {key: self._fields(list(filter(None, its))) for key, its in built.items()}
        if self._place is None and not self._row_document:
            what = "`transform` takes events" if index.transform else "`document` is computed"
            self._unclear = self._ask_for_document(what)
        if condition := optional("filter"):
            self._add_rules(condition, "and_expression", keeps=True)
        if not index.transform and (condition := optional("deleted")):
            self._add_rules(condition, "or_expression", keeps=False)
        self._rule_fields = frozenset(field for rule in self._rules for field in rule.fields)
        #: True if every row is kept, and is its own document.
        self.is_identity = not (
            self._unclear or self._keys or self._rules or self._row_document or self._row_filter
        )

    def keeps(self, row: Document) -> bool:
        """Returns False for a row that must not be in the index."""
        self.check()
        if self._row_filter and not self._row_filter.holds(row):
            return False
        event = self._as_event(row)
        for rule in self._rules:
            kept = rule.term.holds(event) is rule.keeps
            # A row that is a whole document lacks only the fields that its event lacks too.
            if not kept or (rule.keeps and self._keys):
                self._check_fields(rule, row)
            if not kept:
                return False
        return True

    def document(self, row: Document) -> Any:
        self.check()
        if self._row_document:
            return self._row_document(row)
        if not self._keys:
            return row
        if self._is_document(row):
            return {key: row[key] for key in self._keys if key in row}
        document = self._document(self._as_event(row))
        if row.keys() == set(self._keys) and document != row:
            raise SettingsError(
                self._ask_for_document("a row has just the fields that `document` would give it")
            )
        if self._inputs <= row.keys():
            return document
        # A null for a field that the source does not give would erase what events have stored.
        return {
            key: value
            for key, value in document.items()
            if value is not None or not self._keys[key].isdisjoint(row)
        }

    def check(self) -> None:
        """Checks what can be known without seeing a row."""
        if self._unclear:
            raise SettingsError(self._unclear)

    def check_columns(self, columns: Collection[str]) -> None:
        """Checks that rows with these columns can be mapped."""
        self.check()
        for rule in self._rules:
            if rule.keeps and self._keys:
                self._check_fields(rule, columns)
        if self._keys and not self._row_document:
            self._is_document(columns)

    @cached_property
    def document_fields(self) -> frozenset[str] | None:
        """The fields of a row that may go into its document. None stands for all of them."""
        if self._row_document:
            return fields_read(self._row_document)
        return self._inputs.union(self._keys) if self._keys else None

    @cached_property
    def filter_fields(self) -> frozenset[str] | None:
        """The fields of a row that decide whether it is kept. None stands for all of them."""
        own = fields_read(self._row_filter) if self._row_filter else frozenset()
        return None if own is None else own | self._rule_fields

    def field_of(self, expression: Expression) -> str | None:
        """Rewrites a path over the event, such as `product.id`, as the row's field."""
        path = expression.path
        return path[-1] if self._keys and path and tuple(path[:-1]) == self._place else None

    def _add_rules(self, condition: Expression, operator: str, keeps: bool) -> None:
        if keeps and self._row_filter:
            return
        place = self._place
        for tree in operands(tree_of(condition), operator):
            reads = paths_read(tree)
            inside = [p for p in reads if p is not None and _overlaps(p, place or ())]
            if not inside:
                continue  # it is about the envelope
            if (
                place is not None
                and len(inside) == len(reads)
                and min(map(len, inside)) >= len(place)
            ):
                self._rules.append(_Rule(Term(condition, tree), keeps, self._fields(inside)))
            elif not self._row_filter:
                self._unclear = self._unclear or self._ask_for_filter(
                    f"{condition} reads parts of an event that a row does not have"
                )

    def _is_document(self, fields: Collection[str]) -> bool:
        """Tells a row with the document's own keys from one with the fields that they come from."""
        keys, present = set(self._keys), set(fields)
        renamed = present & (keys - self._inputs)
        if self._inputs <= present or not (renamed or keys <= present):
            return False
        if present <= keys | self._rule_fields:
            return True
        missing = min(self._inputs - present)
        raise SettingsError(
            self._ask_for_document(f"a row has no field {missing!r}, which `document` reads")
        )

    def _as_event(self, row: Document) -> Any:
        event: Any = row
        for step in reversed(self._place or ()):
            event = {step: event} if isinstance(step, str) else [event] * (abs(step) + 1)
        return event

    def _fields(self, paths: list[Path]) -> frozenset[str]:
        depth = len(self._place or ())
        return frozenset(str(path[depth]) for path in paths if len(path) > depth)

    def _check_fields(self, rule: _Rule, present: Collection[str]) -> None:
        if missing := rule.fields.difference(present):
            raise SettingsError(
                self._ask_for_filter(
                    f"a row has no field {min(missing)!r}, which {rule.term} reads"
                )
            )

    def _ask_for_document(self, cause: str) -> str:
        return (
            f"{self._table}: {cause}, so it is unclear what of a source row may be indexed; set "
            '`row_document` to JMESPath over a row, or to "@" if each row is a whole document'
        )

    def _ask_for_filter(self, cause: str) -> str:
        return (
            f"{self._table}: {cause}, so it is unclear which source rows may be indexed; set "
            '`row_filter` to JMESPath over a row, or to "@" if all of them may'
        )


def fields_read(expression: Expression) -> frozenset[str] | None:
    """The fields of a row that an expression over it reads. None stands for all of them."""
    paths = paths_read(tree_of(expression))
    return None if () in paths else frozenset(str(path[0]) for path in paths if path)


def _common_parent(paths: list[Path]) -> Path:
    steps = zip(*(path[:-1] for path in paths), strict=False)
    return tuple(same[0] for same in takewhile(lambda step: len(set(step)) == 1, steps))


def _overlaps(path: Path, other: Path) -> bool:
    return path[: len(other)] == other[: len(path)]
