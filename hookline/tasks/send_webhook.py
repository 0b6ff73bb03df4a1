"""`send_webhook`: one attempt at a webhook. It signs and POSTs by the settings of this moment."""

from hookline import settings
from hookline.ledger.leasing import Lease
from hookline.ledger.records import Envelope
from hookline.pipeline.outcome import Outcome
from hookline.pipeline.post import post
from hookline.sending import foreign
from hookline.sending.calls import Calls
from hookline.settings import Destination, Endpoint
from hookline.tasks.attempt import attempt
from hookline.tasks.base import LedgerTask, ledger_task

_EMPTY = Envelope()


class WebhookTask(Calls, LedgerTask):
    """`.delay()` stores an event in the ledger, and publishes no Celery message."""


def _run(self: WebhookTask, *shown: object, **_: object) -> str:
    """The arguments are only for Flower and `inspect` to show. The request carries the lease."""
    return attempt(self, _post)


def _post(lease: Lease, endpoint: Endpoint, body: bytes) -> Outcome:
    record = lease.record
    if record.lane == foreign.UNREADABLE:
        return foreign.adopt(body)
    envelope = record.envelope or _EMPTY
    return post(
        endpoint,
        endpoint.url.reveal() if isinstance(endpoint, Destination) else envelope.url or "",
        event_id=record.event_id,
        body=body,
        content_type=record.content_type,
        headers=envelope.headers or {},
        # Only what the operator wrote in the settings may be on a private network:
        # a run-time destination is of a subclass.
        allow_networks=None if type(endpoint) is Destination else settings.current().allow_networks,
    )


send_webhook: WebhookTask = ledger_task("send_webhook", WebhookTask)(_run)
