"""From what an operator types to the lane that it means."""

from hookline import settings
from hookline.errors import NotFound
from hookline.ledger import reading
from hookline.ledger.records import PAGES_LANE
from hookline.pipeline.urls import parse_url
from hookline.settings.shapes import nearest
from hookline.targets.lookup import SENDER, destination_names, target_of


def configured_lanes() -> list[str]:
    return [*destination_names(), *(SENDER + name for name in settings.current().senders)]


def lane_named(name: str) -> str:
    """`name` is a destination, a URL or its origin, or a sender, even one that has been removed.

    Where a destination and a sender share a name, the sender is "sender:NAME".
    """
    if "://" in name:
        return parse_url(name).origin
    for lane in (name, SENDER + name):
        could_be_set = ":" not in lane or lane.startswith(SENDER)
        if could_be_set and (target_of(lane) or reading.lane(lane)):
            return lane
    if "/" in name:  # not repeated, as it may hold a URL's path
        raise NotFound("that is no destination or sender; a URL starts with https:// or http://")
    known = {*configured_lanes(), *(lane.name for lane in reading.lanes())} - {PAGES_LANE}
    near = nearest(name, (lane.removeprefix(SENDER) for lane in sorted(known)))
    hint = f"; the nearest is {near!r}" if near else f"; {settings.settings_path()} names none"
    raise NotFound(f"there is no destination or sender {name[:100]!r}{hint}")
