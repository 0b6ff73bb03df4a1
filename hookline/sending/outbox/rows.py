"""What a row of the outbox holds."""

import time
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec

from hookline.ledger import LaneId
from hookline.ledger.records import Entry
from hookline.sending.outbox.clocks import local_now

TABLE = "hookline_outbox"
FORMAT = 1
#: The `held_for` of a row that no lane has refused.
NEW = ""
#: The width of the columns that are indexed.
KEY_LENGTH = 255


class TenantName(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which tenant a message is for. `tenants.accounts.Account` explains the fields."""

    name: str
    generation: int | None = None
    actor: str | None = None
    creates: bool = False


class Event(msgspec.Struct, omit_defaults=True):
    """A checked event, without its payload."""

    entry: Entry
    #: For "destination" the entry has its address. The others are looked up when it is relayed.
    #: For "name" it has only a name, because Redis was down when the row was written.
    to: Literal["destination", "name", "subscribers"] | TenantName
    #: The one subscriber that has yet to get it, because its filter or transform failed.
    only: str | None = None


#: How the JSON of an `Event` for one destination ends.
ADDRESSED = '"to":"destination"}'


class Row(NamedTuple):
    """The table's columns, after `id`."""

    format_version: int
    #: The lane that it waits for room in, or NEW.
    held_for: str
    #: Set only on new rows, since a lane's held rows are always relayed in order.
    ordering_key: str | None
    #: Milliseconds since the epoch, on the database's clock. See clocks.py.
    written_at: int
    #: An `Event`, as JSON.
    event: str
    payload: bytes


_encode = msgspec.json.Encoder(enc_hook=attrgetter("text")).encode
decode_event = msgspec.json.Decoder(Event, dec_hook=lambda _, text: LaneId.parse(text)).decode


def encode_event(event: Event) -> str:
    return _encode(event).decode()


def new_row(event: Event, payload: bytes) -> Row:
    """On PostgreSQL, the INSERT replaces the row's `written_at`.

    The entry's is for a relay of an earlier version, which reads only that one.
    """
    event.entry.written_at = now = local_now()
    return Row(FORMAT, NEW, event.entry.ordering_key, now, encode_event(event), payload)


def age_of(written_at: int) -> float:
    """Seconds."""
    return time.time() - written_at / 1000
