"""Tenants and their destinations as they are stored, and this process's cache of those in use."""

import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from typing import Any, ClassVar

import msgspec

from hookline import settings
from hookline.destinations.registry import FRESH_FOR
from hookline.destinations.stored import RuntimeDestination, StoredDestination, build
from hookline.errors import StoreUnavailable
from hookline.http.addresses import Network
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.tenants import TenantHash
from hookline.settings import Settings

#: How many tenants and destinations, counted together, one process caches.
CACHED = 40_000
#: A tenant's destination is disabled after this long with no success, or at a 410.
DISABLE_AFTER = "5d"


class TenantLimits(msgspec.Struct, frozen=True, omit_defaults=True):
    """None stands for the default under [tenants]."""

    #: Attempts a second, over all of its destinations.
    rate_limit: float | None = None
    max_destinations: int | None = None
    #: Attempts in flight, over all of its destinations.
    max_slots: int | None = None
    #: How much of Redis's memory its deliveries may hold.
    max_bytes: int | None = None


class StoredTenant(msgspec.Struct, frozen=True):
    """What Redis holds, as JSON. Times are in milliseconds."""

    v: int
    id: str
    #: Random, so that an id that is used again inherits nothing, even if Redis has been emptied.
    generation: int
    created_at: int
    updated_at: int
    name: str
    uid: str | None = None
    metadata: dict[str, str] = {}
    limits: TenantLimits = TenantLimits()
    #: How many destinations it has ever had. Each takes the next number as its generation.
    added: int = 0

    @property
    def scope(self) -> str:
        return f"{self.id}@{self.generation}"


class TenantEndpoint(RuntimeDestination, frozen=True, kw_only=True):
    """A tenant's destination.

    The tenant can read the responses, so it reaches only the private networks under [tenants].
    """

    #: A customer reads this, and cannot change the settings.
    private_address_advice: ClassVar[str] = "use one that can be reached from the internet"
    has_placeholders: ClassVar[bool] = False

    def networks(self) -> tuple[Network, ...]:
        return settings.current().tenants.allow_networks


class StoredTenantDestination(StoredDestination):
    created_at: int = 0
    uid: str | None = None
    description: str = ""
    metadata: dict[str, str] = msgspec.field(default_factory=dict)
    channels: tuple[str, ...] = ()
    filter: str | None = None

    def model_of(self, fields: dict[str, Any]) -> RuntimeDestination:
        defaults = {
            "svix_headers": settings.current().tenants.svix_headers,
            "disable_after": DISABLE_AFTER,
        }
        return build(defaults | fields, TenantEndpoint)


decode_tenant = msgspec.json.Decoder(StoredTenant).decode
_decode_destination = msgspec.json.Decoder(StoredTenantDestination).decode


class TenantState:
    """One version of a tenant, with its destinations. It is never modified in place."""

    __slots__ = ("destinations", "lanes", "messages", "packed", "read_at", "scope", "stored")

    def __init__(self, packed: TenantHash, earlier: "TenantState | None" = None) -> None:
        """Unchanged destinations are taken from `earlier`, and so keep their HTTP clients."""
        self.packed, self.stored, self.read_at = packed, decode_tenant(packed.account), -math.inf
        self.scope = self.stored.scope
        self.messages = LaneId.messages(self.scope)
        self.destinations: dict[str, StoredTenantDestination] = {}
        self.lanes: dict[str, LaneId] = {}
        known = earlier.packed.destinations if earlier and earlier.scope == self.scope else {}
        for name, text in packed.destinations.items():
            if earlier and known.get(name) == text:
                it, lane = earlier.destinations[name], earlier.lanes[name]
            else:
                it = _decode_destination(text)
                lane = LaneId.destination(name, it.generation, self.scope)
            self.destinations[name], self.lanes[name] = it, lane

    def name_of(self, name_or_uid: str) -> str | None:
        if name_or_uid in self.destinations:
            return name_or_uid
        named = self.destinations.items()
        return next((name for name, it in named if it.uid and it.uid == name_or_uid), None)

    def destination_of(self, lane: LaneId) -> StoredTenantDestination | None:
        return self.destinations[lane.name] if self.lanes.get(lane.name) == lane else None


class TenantCache:
    """Reads each tenant when it is first asked for, and evicts the least recently read."""

    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._states: OrderedDict[str, TenantState] = OrderedDict()
        self._size = 0
        self._changing = threading.Lock()

    def recent(self, name: str) -> TenantState | None:
        """At most FRESH_FOR seconds old. While Redis is down, it is the last one read."""
        if (state := self._cached().get(name)) is None:
            return self.latest(name)
        if time.monotonic() - state.read_at > FRESH_FOR:
            state.read_at = time.monotonic()  # so that other callers use the cached one meanwhile
            with suppress(StoreUnavailable):
                return self.latest(name)
        return state

    def latest(self, name: str) -> TenantState | None:
        """The tenant, with every change made before this call. `name` is an id or a uid."""
        return self.latest_of([name])[name]

    def latest_of(self, names: Collection[str]) -> dict[str, TenantState | None]:
        """One round trip, in which Redis sends only the tenants that have changed."""
        cached, read_at = self._cached(), time.monotonic()
        states = {name: cached.get(name) for name in names}
        versions = {name: it.packed.version if it else "" for name, it in states.items()}
        unchanged = []
        for name, found in zip(versions, current_ledger().tenants.read(versions), strict=True):
            if found is True:
                unchanged.append(name)
            else:
                states[name] = TenantState(found, states[name]) if found else None
                self.keep(name, states[name], read_at)
        with self._changing:
            for name in unchanged:
                # Another thread may have replaced it or dropped it meanwhile.
                if (state := cached.get(name)) and state is states[name]:
                    state.read_at = read_at
                    cached.move_to_end(name)
        return states

    def verified(self, name: str) -> TenantState | None:
        """The cached tenant, if its own shard confirms that it is current.

        Use this while the first shard is down.
        """
        with suppress(StoreUnavailable):
            state = self._cached().get(name)
            if state and current_ledger().tenants.is_latest(state.scope, state.packed.version):
                return state
        return None

    def keep(self, name: str, state: TenantState | None, read_at: float) -> None:
        with self._changing:
            self._size -= _size_of(self._states.pop(name, None))
            if state:
                self._states[name], state.read_at = state, read_at
                self._size += _size_of(state)
            while self._size > CACHED:
                self._size -= _size_of(self._states.popitem(last=False)[1])

    def reset_lock(self) -> None:
        """Replaces the lock after a fork, since the thread that held it is not in the child."""
        self._changing = threading.Lock()

    def _cached(self) -> OrderedDict[str, TenantState]:
        if self._settings is not settings.current():
            with self._changing:
                self._settings, self._states, self._size = settings.current(), OrderedDict(), 0
        return self._states


def _size_of(state: TenantState | None) -> int:
    return 1 + len(state.destinations) if state else 0


tenant_cache = TenantCache()
os.register_at_fork(after_in_child=tenant_cache.reset_lock)
