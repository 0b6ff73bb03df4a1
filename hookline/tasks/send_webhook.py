"""`send_webhook`: one attempt at a webhook. It signs and sends by the settings of this moment."""

from contextlib import suppress
from typing import Any

from hookline import settings
from hookline.destinations.lookup import destination_named, destination_names
from hookline.destinations.stored import RuntimeDestination
from hookline.errors import HooklineError, InvalidEvent
from hookline.http.addresses import Network
from hookline.http.post import client_for, post
from hookline.ledger import LaneKind, current_ledger
from hookline.ledger.lane_id import OUTBOX_LANE
from hookline.ledger.leases import Lease
from hookline.ledger.records import Envelope
from hookline.pipeline.outcome import Outcome
from hookline.pipeline.urls import Url
from hookline.sending import celery_messages
from hookline.sending.calls import Calls
from hookline.sending.outbox.relay import relay_letter
from hookline.sending.shaping import Payload, filled_url
from hookline.settings import Destination, Endpoint
from hookline.tasks.attempt import LedgerTask, Unfinished, attempt, ledger_task
from hookline.tasks.step import signature_of

_EMPTY, _SYSTEM = Envelope(), LaneKind.SYSTEM


class WebhookTask(Calls, LedgerTask):
    """`.delay()` stores an event in the ledger, and publishes no Celery message."""

    def signature(self, *args: Any, **kwargs: Any) -> Any:
        """`.s()` and `.si()` come here. After `register`, they give a step of the user's app."""
        return signature_of(super().signature(*args, **kwargs))


def _run(self: WebhookTask, *shown: object, **_: object) -> str | Unfinished:
    """The arguments are only for Flower and `inspect` to show. The request carries the lease."""
    return attempt(self, _post)


def _post(lease: Lease, endpoint: Endpoint, body: bytes) -> Outcome:
    record = lease.record
    if record.lane.kind is _SYSTEM:  # a replay of what could not be queued
        if record.lane == OUTBOX_LANE:
            return relay_letter(body)
        return celery_messages.import_message(body)
    envelope = record.envelope or _EMPTY
    url: str | Url = envelope.url or ""
    if isinstance(endpoint, Destination):
        url = endpoint.url.reveal()
        if "{" in url and endpoint.has_placeholders:
            try:
                url = filled_url(url, envelope, Payload(body, record.content_type))
            except InvalidEvent as error:
                return Outcome.refused("url", str(error))
    return post(
        endpoint,
        url,
        event_id=record.event_id,
        body=body,
        content_type=record.content_type,
        headers=envelope.headers or {},
        allow_networks=_networks_for(endpoint),
    )


def _networks_for(endpoint: Endpoint) -> tuple[Network, ...] | None:
    """The private networks that the endpoint may reach, or None for any address.

    Only a destination in the settings file may be at any address.
    """
    if type(endpoint) is Destination:
        return None
    if isinstance(endpoint, RuntimeDestination):
        return endpoint.networks()
    return settings.current().allow_networks


def prepare_destinations() -> None:
    """Builds every destination's client in advance. Any error is left for an attempt to report."""
    names = current_ledger().shards.unless_first_is_down(destination_names)
    for name in names or settings.current().destinations:
        with suppress(HooklineError):
            if destination := destination_named(name):
                client_for(destination, _networks_for(destination))


send_webhook: WebhookTask = ledger_task("send_webhook", WebhookTask)(_run)
