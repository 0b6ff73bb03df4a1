"""The outbox on Django's connections, and commit hooks for a project that has none."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, Error, connections, router, transaction
from django.db.models.expressions import RawSQL

from hookline.errors import HooklineError, SettingsError
from hookline.internals import missing_internals
from hookline.sending.outbox.after_commit import send_now
from hookline.sending.outbox.clocks import POSTGRESQL_NOW
from hookline.sending.outbox.rows import TABLE, Row
from hookline.sending.outbox.table import Result, Table, is_missing_table

logger = logging.getLogger("hookline.outbox")

APP = "hookline.django"
_PLACEHOLDER = re.compile(r":(\w+)")


class DjangoTable(Table):
    def __init__(self, alias: str) -> None:
        self._alias = alias
        database = PurePath(connections.settings[alias]["NAME"] or "").name
        self.name = f"Django's database {alias} ({database})"
        self.is_postgresql = connections[alias].vendor == "postgresql"
        self.how_to_create = f"run `manage.py migrate hookline --database {alias}`"

    def run(self, sql: str, **values: Any) -> Result:
        with self._errors(), connections[self._alias].cursor() as cursor:
            cursor.execute(_PLACEHOLDER.sub(r"%(\1)s", sql), values or None)
            return Result(cursor.fetchall() if cursor.description else (), cursor.rowcount)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._errors(), transaction.atomic(using=self._alias):
            yield

    def is_in_use(self) -> bool:
        """A replica has its primary's rows, and cannot delete them."""
        connection = connections[self._alias]
        with self._errors():
            if TABLE not in connection.introspection.table_names():
                return False
        return not self.is_postgresql or self.run("SHOW transaction_read_only").rows[0][0] == "off"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if not connections[self._alias].in_atomic_block:
                connections[self._alias].close_if_unusable_or_obsolete()
            raise self.unavailable(error) from None


def tables() -> list[Table]:
    """One for each database that the project's routers would create the table in."""
    model = _model()
    return [DjangoTable(alias) for alias in connections if router.allow_migrate_model(alias, model)]


def _model() -> Any:
    return apps.get_model("hookline", "OutboxRow")


def _has_outbox() -> bool:
    return bool(apps.apps_ready and apps.is_installed(APP))


def add(row: Row, using: str | None, send: Callable[[], object]) -> None:
    alias = using or DEFAULT_DB_ALIAS
    if not hasattr(connection := connections[alias], "hookline_hooks"):
        connection.hookline_hooks = _Hooks(connection)
    hooks: _Hooks = connection.hookline_hooks
    if not _has_outbox():
        connection.on_commit(partial(hooks.send_without_outbox, send))
        return
    values = row._asdict()
    if connection.vendor == "postgresql":
        values["written_at"] = RawSQL(POSTGRESQL_NOW, ())
    try:
        # Unlike `save`, this sends no signal, whose receivers might send an event in turn.
        [saved] = _model().objects.using(alias).bulk_create([_model()(**values)])
    except Error as error:
        if not is_missing_table(error):
            raise
        raise SettingsError(str(DjangoTable(alias).unavailable(error))) from None
    if saved.pk is not None:  # or else the database does not tell, and a worker relays the row
        hooks.written[saved.pk] = row.ordering_key
        connection.on_commit(hooks.send_written)


class _Hooks:
    """What one connection does after a commit."""

    def __init__(self, connection: Any) -> None:
        self._alias = connection.alias
        #: The id and ordering key of each row since the last commit, even if it was rolled back.
        self.written: dict[int, str | None] = {}
        #: While Django runs a commit's hooks: the errors that wait until it has run them all.
        self._errors: list[Exception] | None = None
        # Django skips the rest of its hooks once one raises, and has no way to add a last one.
        # Only a project without the outbox has hooks of ours that raise.
        if not _has_outbox():
            if missing := missing_internals("django"):
                raise SettingsError(missing[0])
            run_hooks = connection.run_and_clear_commit_hooks
            connection.run_and_clear_commit_hooks = partial(self._raise_last, run_hooks)

    def send_written(self) -> None:
        """The first of a transaction's hooks sends all its rows."""
        written, self.written = self.written, {}
        if written:
            send_now(DjangoTable(self._alias), written)

    def send_without_outbox(self, send: Callable[[], object]) -> None:
        try:
            send()
        except HooklineError as error:
            if self._errors is None:
                raise
            logger.error("an event was not queued after its transaction committed: %s", error)
            self._errors.append(error)

    def _raise_last(self, run_hooks: Callable[[], None]) -> None:
        errors: list[Exception] = []
        outer, self._errors = self._errors, errors  # a hook may commit a transaction of its own
        try:
            run_hooks()
        finally:
            self._errors = outer
        if errors:
            raise errors[0]
