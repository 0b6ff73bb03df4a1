"""Whose ledger this is, and what it remembers of that deployment's settings.

Every shard has a copy, so that jobs and workers can start while the first is down.
"""

from collections.abc import Collection

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import new_token
from hookline.ledger.shards import Subject
from hookline.settings.outline import KeyPath


class Deployment(Subject):
    @property
    def _hash(self) -> str:
        return self._first.key("deployment")

    @property
    def _unknown(self) -> str:
        return self._first.key("unknown")

    def environment(self) -> str | None:
        """None until the first worker has started."""
        name = self._get("environment")
        return name.decode() if name else None

    def bind(self, environment: str, *, replace: bool = False) -> str:
        """Records the environment unless another is bound. Returns the one that now is."""
        try:
            _, bound = self._first.transaction(
                ("HSET" if replace else "HSETNX", self._hash, "environment", environment),
                ("HGET", self._hash, "environment"),
            )
        except StoreUnavailable:
            if not replace and self._shards.are_several and (known := self.environment()):
                return known
            raise
        self._copy("environment", name := str(bound.decode()))
        return name

    def objection_to(self, environment: str) -> str | None:
        """Why a process of this environment must keep out, with the fix."""
        if (bound := self.environment()) in (None, environment):
            return None
        return (
            f'this Redis belongs to the environment "{bound}", not "{environment}"; give '
            f'"{environment}" its own redis_url or key_prefix, or, if the deployment has been '
            "renamed, run `hookline adopt`"
        )

    def outline(self) -> frozenset[KeyPath]:
        """The outline of the settings that a worker loaded most recently."""
        return msgspec.json.decode(self._get("outline") or b"[]", type=frozenset[KeyPath])

    def destination_names(self) -> set[str]:
        """Those in the outline."""
        return {key[1] for key in self.outline() if key[0] == "destinations"}

    def set_outline(self, outline: Collection[KeyPath]) -> None:
        self._set("outline", msgspec.json.encode(outline).decode())

    def policy(self, name: str) -> bytes | None:
        """Its latest definition, even if the settings no longer have it."""
        return self._get(f"policy:{name}")

    def set_policy(self, name: str, definition: str) -> None:
        self._set(f"policy:{name}", definition)

    def _get(self, field: str) -> bytes | None:
        text = self._shards.any(lambda db: db.command("HGET", db.key("deployment"), field))
        return bytes(text) if text else None

    def _set(self, field: str, text: str) -> None:
        self._first.transaction(("HSET", self._hash, field, text))
        self._copy(field, text)

    def _copy(self, field: str, text: str) -> None:
        self._shards.try_each(
            lambda db: db.transaction(("HSET", db.key("deployment"), field, text)),
            self._shards.all[1:],
        )

    def is_same_as(self, other: "Deployment") -> bool:
        """Whether two addresses lead to one ledger. A copy of it is not the same."""
        token = new_token()
        self._first.transaction(("SET", self._first.key("lock", token), 1, "PX", 60_000))
        return bool(other._first.command("EXISTS", other._first.key("lock", token)))

    def note_unknown(self, lane: LaneId, now: int) -> int:
        """Notes that a worker has no settings for the lane. Returns since when none has had any."""
        _, since = self._first.transaction(
            ("HSETNX", self._unknown, lane.text, now), ("HGET", self._unknown, lane.text)
        )
        return int(since)

    def unknown_lanes(self) -> dict[LaneId, int]:
        """Each with the time that `note_unknown` gave."""
        return {LaneId.parse(text): at for text, at in self._first.counters(self._unknown).items()}

    def forget_unknown(self, lane: LaneId) -> None:
        self._first.transaction(("HDEL", self._unknown, lane.text))
