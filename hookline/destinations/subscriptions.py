"""Which destinations take which event types."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase

from hookline import settings
from hookline.destinations.lookup import reread_settings
from hookline.destinations.registry import registry
from hookline.destinations.stored import StoredDestination
from hookline.destinations.whole_file import wait_for_whole_file
from hookline.ledger import LaneId
from hookline.settings import Destination, Settings

#: A run-time destination stays in its stored form, since there may be thousands.
Subscriber = Destination | StoredDestination


class Subscriptions:
    """An index by pattern, so a lookup's cost does not grow with the number of destinations."""

    def __init__(self, destinations: Mapping[str, Subscriber]) -> None:
        self._by_pattern: dict[str, dict[LaneId, Subscriber]] = defaultdict(dict)
        for name, destination in destinations.items():
            generation = destination.generation if isinstance(destination, StoredDestination) else 1
            lane = LaneId.destination(name, generation)
            for pattern in destination.events:
                self._by_pattern[pattern][lane] = destination
        self._inner_wildcards = [pattern for pattern in self._by_pattern if "*" in pattern[:-1]]

    def to(self, event_type: str) -> dict[LaneId, Subscriber]:
        patterns = [event_type, *(event_type[:n] + "*" for n in range(len(event_type) + 1))]
        patterns += [
            pattern for pattern in self._inner_wildcards if fnmatchcase(event_type, pattern)
        ]
        found: dict[LaneId, Subscriber] = {}
        for pattern in patterns:
            found |= self._by_pattern.get(pattern, {})
        return found


_cached: tuple[Settings, dict[str, StoredDestination], Subscriptions] | None = None


def subscribers(event_type: str) -> dict[LaneId, Subscriber]:
    """The type's subscribers by lane, including any that subscribed just before this call."""
    global _cached
    reread_settings(older_than=0)
    if _cached is None or _cached[0] is not settings.current():
        wait_for_whole_file(lambda key: key[0] == "destinations" and key[2:] == ("events",))
    now, added, cached = settings.current(), registry.verified(), _cached
    if cached is None or cached[0] is not now or cached[1] is not added:
        cached = _cached = now, added, Subscriptions({**added, **now.destinations})
    return cached[2].to(event_type)
