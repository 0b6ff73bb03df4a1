"""Whether a destination takes a message: by its type, its channels and its payload."""

from collections.abc import Collection

from hookline.destinations.tenants import StoredTenantDestination
from hookline.pipeline.encode import JSON
from hookline.sending.shaping import Payload


class Candidate:
    """A message, to be matched against each destination's types, channels and filter."""

    def __init__(self, event_type: str, channels: Collection[str], body: bytes) -> None:
        self._type, self._channels, self._payload = event_type, channels, Payload(body, JSON)

    def is_for(self, destination: StoredTenantDestination) -> bool:
        """A destination with no channels takes every channel, and messages that have none."""
        wanted = destination.channels
        return (
            any(map(self._has_type, destination.events))
            and (not wanted or any(channel in wanted for channel in self._channels))
            and (destination.filter is None or self._payload.meets_untrusted(destination.filter))
        )

    def _has_type(self, pattern: str) -> bool:
        return self._type.startswith(pattern[:-1]) if pattern[-1] == "*" else self._type == pattern
