"""Which shard a lane lives in. This is part of the stored format, so it must never change."""

from zlib import crc32

from hookline.ledger.lane_id import LaneId, LaneKind
from hookline.ledger.records import destination_in

#: A call-time URL's digest does not tell its origin, and a notice stays with its incident.
_ANYWHERE = ("url:", "hookline:page|", "hookline:resolve|")


def shard_of(lane: LaneId, count: int) -> int:
    """Lanes that one script changes together share a shard: a tenant's, and a sender's.

    So do all generations of a name. Every shard also has a lane of pages of its own.
    """
    if count == 1 or lane.is_outcomes:
        return 0
    if lane.tenant:
        owner = f"{lane.tenant}/"
    elif lane.kind is LaneKind.SENDER:
        owner = f"sender:{lane.sender_name}"
    else:
        owner = lane.label
    return crc32(owner.encode(errors="replace")) % count


def shard_of_ref(ref: str, count: int) -> int | None:
    """None if the ref does not tell."""
    if ref.startswith(_ANYWHERE):
        return None
    # What follows a "#" keeps apart a sender's records that share an id.
    return shard_of(LaneId.parse(destination_in(ref).partition("#")[0]), count)
