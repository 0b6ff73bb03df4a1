"""Waiting until a primary's replicas hold a write, so that a failover does not lose it."""

import logging
import math
import time
from typing import Any

import redis

from hookline import settings
from hookline.errors import StoreUnavailable

logger = logging.getLogger("hookline.ledger")

#: Seconds for which a write is tried again. It outlasts GRACE in lua/replicas.lua, so a replica
#: that shuts down fails no call.
PATIENCE = 3.5
#: Seconds until a primary is asked again, if it had no replica or if it refused to wait for one.
_ASK_AFTER, _ASK_AFTER_REFUSAL = 1, 60
#: Seconds after a replica's confirmation for which it is expected to confirm the next write too.
_TRUST_FOR = 1


class Unconfirmed(redis.ConnectionError):
    """A replica may have taken over, so the write must be made again on a new connection."""


class Replicas:
    """What one process knows of one primary's replicas."""

    def __init__(self, *, are_possible: bool) -> None:
        self._are_possible = are_possible
        #: Until then, on the monotonic clock, a write by default has nothing to wait for.
        self._none_until = 0.0
        self.were_seen = False
        #: From then on, a write is made only after a replica has been seen to answer. A call that
        #: raises has then changed nothing, so repeating it causes no conflict and no second event.
        self.check_from = 0.0 if are_possible else math.inf

    def are_in_doubt(self, *, is_new: bool) -> bool:
        """Whether to ask about them. `is_new` is true of a connection that has yet to be made."""
        return self._are_possible and (is_new or time.monotonic() > self._none_until)

    def wait_for_one(self, connection: Any, *, has_replica: bool, had_replica: bool) -> None:
        """Follows a write on this connection. Raises Unconfirmed if it may be lost.

        `had_replica` is whether the primary had one when this connection was last used.
        """
        self.were_seen = has_replica
        if not has_replica:
            if had_replica:
                raise Unconfirmed("its replica has left")
            self._none_until, self.check_from = time.monotonic() + _ASK_AFTER, math.inf
            return
        self._none_until = 0.0
        try:
            is_confirmed = _wait(connection, 1, 1000) > 0
        except redis.ResponseError as error:
            logger.warning("a failover may lose events, because Redis refuses WAIT: %s", error)
            self._none_until, self.check_from = time.monotonic() + _ASK_AFTER_REFUSAL, math.inf
            return
        self.check_from = time.monotonic() + _TRUST_FOR if is_confirmed else 0.0
        if not is_confirmed:
            raise Unconfirmed("no replica confirmed in time")


def for_revocations() -> int | None:
    """The `replicas` for a change that a failover must not undo, such as a new secret.

    It never needs more than one, so that a leak can be stopped while replicas are down.
    """
    return 0 if settings.current().wait_for_replicas == 0 else None


def wait_for_exactly(connection: Any, count: int) -> None:
    """Follows a write on this connection. Raises StoreUnavailable unless `count` confirm it."""
    if (confirmed := _wait(connection, count, 2000)) < count:
        raise StoreUnavailable(
            f"only {confirmed} of {count} replicas (wait_for_replicas) confirmed the write"
        )


def _wait(connection: Any, count: int, milliseconds: int) -> int:
    connection.send_command("WAIT", count, milliseconds, check_health=False)
    try:
        return int(connection.read_response())
    except redis.ResponseError as error:
        if str(error).startswith(("UNBLOCKED", "WAIT cannot be used with replica")):
            raise Unconfirmed("the primary has become a replica") from None
        raise
