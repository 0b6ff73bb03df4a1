"""The replication protocol, on libpq's COPY calls: psycopg 3 has no interface of its own for it."""

import select
import struct
import time
from typing import NamedTuple

import psycopg
from psycopg import pq
from psycopg.errors import error_from_result

from hookline.search.cdc import pgoutput
from hookline.search.sources.postgres import Connection

#: Seconds between reports. PostgreSQL hangs up after `wal_sender_timeout` without one.
_REPORT_EVERY = 1.0
_YEAR_2000 = 946_684_800  # where the protocol's clock starts
#: How far a stream can have got by now, as a number.
END_OF_WAL = (
    "SELECT (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
    "ELSE pg_current_wal_flush_lsn() END - '0/0')::bigint"
)


class History(NamedTuple):
    """Positions in the WAL can be compared only within one of these."""

    #: The server's system identifier, which its standbys and backups share.
    system: int
    #: It rises with each failover, and each recovery to a point in time.
    timeline: int


class Stream:
    """Holds the slot until its connection closes. Methods raise psycopg.Error."""

    def __init__(self, connection: Connection, slot: str) -> None:
        self._wire = connection.pgconn
        # SQL_ASCII means that the database holds any bytes, which are nearly always UTF-8.
        self.encoding = connection.info.encoding.replace("ascii", "utf-8")
        #: Everything before this position has been read, and belongs to no open transaction.
        self.complete = 0
        self.slot = slot
        self._confirmed = 0
        self._in_transaction = False
        self._reported_at = 0.0
        [(system, timeline, *_)] = connection.execute("IDENTIFY_SYSTEM")
        self.history = History(int(system), int(timeline))
        result = self._wire.exec_(
            f'START_REPLICATION SLOT "{slot}" LOGICAL 0/0 '
            f"(proto_version '1', publication_names '\"{slot}\"')".encode()
        )
        if result.status != pq.ExecStatus.COPY_BOTH:
            raise error_from_result(result)

    def read(self) -> tuple[pgoutput.Message | None, int]:
        """The next message and its size. A size of 0 means that none is waiting."""
        size, view = self._wire.get_copy_data(1)
        if size == 0:
            self._wire.consume_input()
            size, view = self._wire.get_copy_data(1)
        if size < 0:
            result = self._wire.get_result()
            if result and result.status == pq.ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
            raise psycopg.OperationalError("PostgreSQL ended the stream")
        if size == 0:
            return None, 0
        if view[0] == ord("k"):
            position, _, wants_reply = struct.unpack_from("!Qq?", view, 1)
            # This is how the slot moves on while only other tables are written.
            if not self._in_transaction:
                self.complete = max(self.complete, position)
            if wants_reply:
                self.report()
            return None, size
        message = pgoutput.parse(bytes(view[25:]), self.encoding)
        if isinstance(message, pgoutput.Begin):
            self._in_transaction = True
        elif isinstance(message, pgoutput.Commit):
            self._in_transaction = False
            self.complete = max(self.complete, message.end_position)
        return message, size

    def wait(self, seconds: float) -> None:
        select.select([self._wire.socket], [], [], seconds)

    def confirm(self) -> None:
        """Call this only when all that was read is stored: PostgreSQL may now forget it."""
        self._confirmed = self.complete
        self.keep_alive()

    def keep_alive(self) -> None:
        if time.monotonic() - self._reported_at >= _REPORT_EVERY:
            self.report()

    def report(self) -> None:
        clock = int((time.time() - _YEAR_2000) * 1_000_000)
        self._wire.put_copy_data(struct.pack("!cQQQq?", b"r", *[self._confirmed] * 3, clock, False))
        self._wire.flush()
        self._reported_at = time.monotonic()
