"""Hookline, through its public names."""

from collections.abc import Iterable

from benchmarks.harness.events import Payload
from hookline import app, send_many, send_webhook

__all__ = ["app", "send", "send_all"]


def send(destination: str, payload: Payload, event_id: str) -> None:
    send_webhook.delay(destination, payload, event_id=event_id)


def send_all(events: Iterable[tuple[str, Payload, str]]) -> None:
    send_many({"destination": to, "payload": payload, "event_id": id} for to, payload, id in events)
