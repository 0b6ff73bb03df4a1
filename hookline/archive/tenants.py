"""Deleting all that the archive holds of a tenant."""

import sqlalchemy as sa

from hookline.archive.database import Database
from hookline.archive.deliveries import WHOLE_TENANT, Deliveries
from hookline.archive.query import HOUR, MINUTE
from hookline.archive.tables import activity, deliveries, erasures, series
from hookline.ledger.tenants import digest_of_scope

_PERIODS_PER_QUERY = 2000


class Tenants:
    def __init__(self, db: Database, deliveries: Deliveries) -> None:
        self._db, self._deliveries = db, deliveries

    def purge(self, scope: str, count: int) -> bool:
        """Deletes up to `count` of the tenant's messages and deliveries. True if none is left."""
        own_series = sa.select(series.c.id).where(series.c.tenant == scope)
        rows = sa.select(deliveries.c.id).where(deliveries.c.series.in_(own_series)).limit(count)
        with self._db.writing() as connection:
            ids = connection.scalars(rows).all()
            self._deliveries.delete(ids)
            if len(ids) == count:
                return False
            connection.execute(series.delete().where(series.c.tenant == scope))
            connection.execute(erasures.delete().where(erasures.c.destination == f"{scope}/"))
            for step in (MINUTE, HOUR):
                _purge_activity(connection, scope, step)
            return True

    def note_deleted(self, scope: str, at: int) -> None:
        """So that no restore revives it, even after Redis has lost its data."""
        row = {"at": at, "event_id": digest_of_scope(scope), "destination": WHOLE_TENANT}
        with self._db.writing() as connection:
            connection.execute(self._db.insert(erasures).on_conflict_do_nothing(), row)

    def deleted_since(self, at: int) -> list[str]:
        """The digests of their scopes."""
        is_wanted = erasures.c.at >= at, erasures.c.destination == WHOLE_TENANT
        with self._db.reading() as connection:
            return list(connection.scalars(sa.select(erasures.c.event_id).where(*is_wanted)))

    def forget_deleted(self) -> None:
        with self._db.writing() as connection:
            connection.execute(erasures.delete().where(erasures.c.destination == WHOLE_TENANT))


def _purge_activity(connection: sa.Connection, scope: str, step: int) -> None:
    """Lists every period in the query, since the table's key starts with the period."""
    c = activity.c
    first, last = (
        connection.scalar(sa.select(end(c.start)).where(c.step == step))
        for end in (sa.func.min, sa.func.max)
    )
    starts = range(first, last + 1, step) if first is not None and last is not None else range(0)
    for n in range(0, len(starts), _PERIODS_PER_QUERY):
        some = c.start.in_(starts[n : n + _PERIODS_PER_QUERY])
        connection.execute(activity.delete().where(c.step == step, some, c.tenant == scope))
