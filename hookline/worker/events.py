"""Celery's event dispatcher, made safe for an outage of Redis."""

from collections import deque
from typing import Any

from celery.events import EventDispatcher


class Dispatcher(EventDispatcher):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Unsent events would pile up for as long as Redis is away.
        self._outbound_buffer: deque[Any] = deque(maxlen=100)

    def _publish(self, event: Any, producer: Any, routing_key: str, **_: Any) -> Any:
        """One try. A heartbeat would try for ever, holding a lock that a shutdown needs."""
        return super()._publish(event, producer, routing_key)
