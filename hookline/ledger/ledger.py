"""One deployment's data in one Redis, or in the shards of a cluster."""

from hookline.ledger.audit import Audit
from hookline.ledger.changes import Changes
from hookline.ledger.dead_letters import DeadLetters
from hookline.ledger.deliveries import Deliveries
from hookline.ledger.deployment import Deployment
from hookline.ledger.destinations import Destinations
from hookline.ledger.event_types import EventTypes
from hookline.ledger.idempotency import Idempotency
from hookline.ledger.incidents import Incidents
from hookline.ledger.indexes import Indexes
from hookline.ledger.lanes import Lanes
from hookline.ledger.leases import Leases
from hookline.ledger.marks import Marks
from hookline.ledger.memory import Memory
from hookline.ledger.migration import Migration
from hookline.ledger.relay import Relay
from hookline.ledger.roles import Roles
from hookline.ledger.senders import Senders
from hookline.ledger.server import Server
from hookline.ledger.set_aside import SetAside
from hookline.ledger.shards import Connect, Shards
from hookline.ledger.snapshots import Snapshots
from hookline.ledger.stats import Stats
from hookline.ledger.tenants import Tenants
from hookline.ledger.tokens import Tokens
from hookline.ledger.trails import Trails
from hookline.ledger.workers import Workers


class Ledger:
    """Each attribute holds the reads and writes of one subject, and has a file of its name.

    It sends each to the shard that it concerns, and merges what it reads from several.

    Every method raises StoreUnavailable if Redis cannot answer. `is_private` marks the Redis of
    `hookline up`, for which that error gives other advice.
    """

    def __init__(self, connect: Connect, *, is_private: bool = False) -> None:
        self.shards = shards = Shards(connect, is_private)
        self.lanes = Lanes(shards)
        self.marks = Marks(shards)
        self.memory = Memory(shards, self.lanes)
        self.deliveries = Deliveries(shards, self.lanes, self.marks, self.memory)
        self.changes = Changes(shards)
        self.leases = Leases(shards)
        self.set_aside = SetAside(shards)
        self.incidents = Incidents(shards)
        self.dead_letters = DeadLetters(shards, self.incidents)
        self.relay = Relay(shards, self.deliveries)
        self.workers = Workers(shards)
        self.stats = Stats(shards)
        self.audit = Audit(shards)
        self.deployment = Deployment(shards)
        self.destinations = Destinations(shards)
        self.tenants = Tenants(shards)
        self.event_types = EventTypes(shards)
        self.senders = Senders(shards)
        self.indexes = Indexes(shards)
        self.trails = Trails(shards)
        self.tokens = Tokens(shards)
        self.idempotency = Idempotency(shards)
        self.roles = Roles(shards)
        self.migration = Migration(shards)
        self.server = Server(shards)
        self.snapshots = Snapshots(shards)

    def now(self) -> int:
        """Milliseconds on Redis's clock, which all stored times are taken from."""
        return self.server.time()
