"""The transactional outbox on PostgreSQL: what a transaction pays, and how fast a relay drains."""

import time

import sqlalchemy as sa
from sqlalchemy.orm import Session

from benchmarks.harness.measures import Figures, Row, median_ms
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import InvalidRound, Rig
from benchmarks.scenarios.enqueue import check_stored
from hookline import send_webhook
from hookline.sending.outbox.polling import Poller
from hookline.sending.outbox.rows import Event, new_row
from hookline.sending.outbox.with_sqlalchemy import table_at
from hookline.sending.prepare import prepare
from hookline.sqlalchemy import add_outbox_table
from tests.support.postgres_server import PostgresServer

BACKLOGS = {"small": 5000, "large": 200_000}
TRANSACTIONS = 1000
_PAYLOAD = {"note": "x" * 1000}


def _engine(url: str) -> sa.Engine:
    engine = sa.create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
    add_outbox_table(metadata := sa.MetaData())
    sa.Table("orders", metadata, sa.Column("id", sa.Integer, primary_key=True))
    metadata.create_all(engine)
    return engine


def time_transactions(url: str, count: int) -> Figures:
    """Each inserts one row of its own. The time includes whatever follows the commit."""
    engine = _engine(url)

    def order(on_commit: bool = False) -> None:
        with Session(engine) as session, session.begin():
            session.execute(sa.text("INSERT INTO orders DEFAULT VALUES"))
            if on_commit:
                send_webhook.delay_on_commit("d0", _PAYLOAD, using=session)

    def order_then_delay() -> None:
        order()
        send_webhook.delay("d0", _PAYLOAD)

    return {
        "bare_ms": median_ms(order, count),
        "delay_ms": median_ms(order_then_delay, count),
        "outbox_ms": median_ms(lambda: order(on_commit=True), count),
    }


def time_relay(url: str, count: int) -> Figures:
    entry, body = prepare("d0", _PAYLOAD, event_id="NUMBER")
    row = new_row(Event(entry, "destination"), body)
    fill = (
        "INSERT INTO hookline_outbox (format_version, held_for, written_at, event, payload) "
        "SELECT :format_version, :held_for, :written_at, replace(:event, 'NUMBER', n::text), "
        ":payload FROM generate_series(1, CAST(:count AS integer)) AS n"
    )
    with _engine(url).begin() as connection:
        connection.execute(sa.text(fill), row._asdict() | {"count": count})
    poller = Poller(table_at(url))
    poller.step()  # it connects
    left = poller.table.run("SELECT COUNT(*) FROM hookline_outbox").rows[0][0]
    began = time.perf_counter()
    while poller.step():
        pass
    return {"per_second": left / (time.perf_counter() - began)}


def measure(rig: Rig, contender: str) -> Figures:
    rig.configure(Receiver(rig).destinations(["d0"]))
    url = rig.enter_context(PostgresServer()).create_database()
    figures: Figures
    if contender in BACKLOGS:
        stored = max(rig.scaled(BACKLOGS[contender]), 500)
        figures = rig.call(time_relay, url=url, count=stored)
    else:
        count = rig.scaled(TRANSACTIONS)
        figures, stored = rig.call(time_transactions, url=url, count=count), 2 * (count + 1)
    check_stored(rig, "hookline", stored)
    if table_at(url).last_id():
        raise InvalidRound("rows are left in the outbox")
    return figures


ROWS = [Row("outbox", "The transactional outbox", ["transaction", *BACKLOGS], measure)]
