"""One deployment's data in one Redis, or in the shards of a cluster."""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hookline.ledger.deliveries import Deliveries
from hookline.ledger.lanes import Lanes
from hookline.ledger.marks import Marks
from hookline.ledger.memory import Memory
from hookline.ledger.shards import Connect, Shards

if TYPE_CHECKING:
    from hookline.ledger.audit import Audit
    from hookline.ledger.changes import Changes
    from hookline.ledger.dead_letters import DeadLetters
    from hookline.ledger.deployment import Deployment
    from hookline.ledger.destinations import Destinations
    from hookline.ledger.erasures import Erasures
    from hookline.ledger.event_types import EventTypes
    from hookline.ledger.idempotency import Idempotency
    from hookline.ledger.identity import Identity
    from hookline.ledger.incidents import Incidents
    from hookline.ledger.indexes import Indexes
    from hookline.ledger.leases import Leases
    from hookline.ledger.migration import Migration
    from hookline.ledger.relay import Relay
    from hookline.ledger.roles import Roles
    from hookline.ledger.senders import Senders
    from hookline.ledger.server import Server
    from hookline.ledger.set_aside import SetAside
    from hookline.ledger.snapshots import Snapshots
    from hookline.ledger.stats import Stats
    from hookline.ledger.tenants import Tenants
    from hookline.ledger.tokens import Tokens
    from hookline.ledger.trails import Trails
    from hookline.ledger.workers import Workers


def _on_first_use(name: str, *needs: str) -> Any:
    """The subject that has this name, built from the shards and the other subjects in `needs`."""

    def build(ledger: "Ledger") -> Any:
        subject = getattr(import_module(f"hookline.ledger.{name}"), name.title().replace("_", ""))
        return subject(ledger.shards, *(getattr(ledger, need) for need in needs))

    return cached_property(build)


class Ledger:
    """Each attribute holds the reads and writes of one subject, and has a file of its name.

    It sends each to the shard that it concerns, and merges what it reads from several.

    Every method raises StoreUnavailable if Redis cannot answer. `is_private` marks the Redis of
    `hookline up`, for which that error gives other advice.
    """

    # A process that only enqueues needs few of these, so each is imported on first use.
    changes: "Changes" = _on_first_use("changes")
    erasures: "Erasures" = _on_first_use("erasures")
    leases: "Leases" = _on_first_use("leases")
    set_aside: "SetAside" = _on_first_use("set_aside")
    incidents: "Incidents" = _on_first_use("incidents")
    dead_letters: "DeadLetters" = _on_first_use("dead_letters", "incidents")
    relay: "Relay" = _on_first_use("relay", "deliveries")
    workers: "Workers" = _on_first_use("workers")
    stats: "Stats" = _on_first_use("stats")
    audit: "Audit" = _on_first_use("audit")
    deployment: "Deployment" = _on_first_use("deployment")
    identity: "Identity" = _on_first_use("identity")
    destinations: "Destinations" = _on_first_use("destinations")
    tenants: "Tenants" = _on_first_use("tenants")
    event_types: "EventTypes" = _on_first_use("event_types")
    senders: "Senders" = _on_first_use("senders")
    indexes: "Indexes" = _on_first_use("indexes")
    trails: "Trails" = _on_first_use("trails")
    tokens: "Tokens" = _on_first_use("tokens", "audit")
    idempotency: "Idempotency" = _on_first_use("idempotency")
    roles: "Roles" = _on_first_use("roles")
    migration: "Migration" = _on_first_use("migration")
    server: "Server" = _on_first_use("server")
    snapshots: "Snapshots" = _on_first_use("snapshots")

    def __init__(self, connect: Connect, *, is_private: bool = False) -> None:
        self.shards = shards = Shards(connect, is_private)
        self.lanes = Lanes(shards)
        self.marks = Marks(shards)
        self.memory = Memory(shards, self.lanes)
        self.deliveries = Deliveries(shards, self.lanes, self.marks, self.memory)

    def now(self) -> int:
        """Milliseconds on Redis's clock, which all stored times are taken from."""
        return self.server.time()
