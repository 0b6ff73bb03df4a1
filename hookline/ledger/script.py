"""Running a Lua script, again and again until Redis answers. Every script is safe to repeat."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import redis
from hiredis import pack_command
from redis.exceptions import NoScriptError

from hookline.errors import StoreUnavailable
from hookline.ledger.connect import client, unavailable

Command = tuple[str | bytes | int | float, ...]

_LIBRARY = Path(__file__).parent / "lua" / "lib"
_PASSING = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError)
# Connections kept outside redis-py's pool, whose checkout costs as much as a round trip.
_idle: list[tuple[redis.Redis | None, Any]] = []
os.register_at_fork(after_in_child=_idle.clear)


class Script:
    """A .lua file. Its line `--include a b` stands for those files of the ledger's lua/lib."""

    def __init__(self, path: Path | str) -> None:
        self._path = Path(path)

    @cached_property
    def source(self) -> str:
        def included(line: re.Match[str]) -> str:
            return "".join((_LIBRARY / f"{n}.lua").read_text("utf-8") for n in line[1].split())

        return re.sub(r"(?m)^--include (.+)$", included, self._path.read_text("utf-8"))

    @cached_property
    def _sha(self) -> str:
        return hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def __call__(
        self,
        *args: str | bytes | int | float,
        before: Sequence[Command] = (),
        replicas: int = 0,
        patience: float = 2.0,
        meanwhile: Callable[[], object] | None = None,
    ) -> Any:
        """The script's reply, from one round trip that also runs the `before` commands.

        `meanwhile` is called while Redis works, once for each try.
        Raises StoreUnavailable if Redis stays away for `patience` seconds.
        """
        commands = [*before, ("EVALSHA", self._sha, 0, *args)]
        if replicas:
            commands.append(("WAIT", replicas, 2000))
        give_up, pause = time.monotonic() + patience, 0.0
        while True:
            try:
                replies = _exchange(commands, meanwhile)
                break
            except NoScriptError:
                commands[len(before)] = ("EVAL", self.source, 0, *args)
            except redis.RedisError as error:
                if not isinstance(error, _PASSING) or time.monotonic() + pause > give_up:
                    raise unavailable(error) from None
                time.sleep(pause)
                pause = min(pause * 2 + 0.02, 0.5)
        if replicas and replies[-1] < replicas:
            raise StoreUnavailable(
                f"only {replies[-1]} of {replicas} replicas (wait_for_replicas) confirmed the write"
            )
        return replies[len(before)]


def _exchange(commands: Sequence[Command], meanwhile: Callable[[], object] | None) -> list[Any]:
    current = client()
    try:
        owner, connection = _idle.pop()
    except IndexError:
        owner = connection = None
    if owner is not current:
        pool = current.connection_pool
        connection = pool.connection_class(**pool.connection_kwargs)
    try:
        if not connection.is_connected:
            connection.connect()
        packed = [pack_command(command) for command in commands]  # type: ignore[arg-type]
        connection.send_packed_command(packed, check_health=False)
        if meanwhile:
            meanwhile()
        replies = [connection.read_response() for _ in commands]
    except BaseException as error:
        connection.disconnect()
        if isinstance(error, _PASSING):
            _idle.clear()  # they are as stale, and trying each would use up the caller's patience
        raise
    finally:
        # A broken one too: its buffers would otherwise wait for the cycle collector.
        _idle.append((current, connection))
    return replies
