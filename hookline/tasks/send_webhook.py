"""`send_webhook`: queued with `.delay()`, and run by a worker once for each attempt."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Unpack

from hookline.errors import InvalidEvent
from hookline.sending.enqueue import enqueue
from hookline.sending.prepare import Options, Prepared, postpone, prepare
from hookline.sending.result import Sent
from hookline.tasks.base import LedgerTask, ledger_task

# Celery options that promise something the ledger does not do. The rest only steer a broker.
_UNSUPPORTED = ("link", "link_error", "chain", "chord", "expires")


def _send(event: Prepared) -> Sent:
    enqueue(event)
    return Sent.of(event[0])


class WebhookTask(LedgerTask):
    def delay(self, destination: str, payload: object, **options: Unpack[Options]) -> Sent:
        """Stores and queues an event. Once this returns, the event cannot be lost."""
        return _send(prepare(destination, payload, **options))

    async def adelay(self, destination: str, payload: object, **options: Unpack[Options]) -> Sent:
        """`delay`, without blocking the event loop. Calls made together share a round trip."""
        from hookline.sending.awaiting import enqueue_soon  # asyncio is slow to import

        return await enqueue_soon(partial(prepare, destination, payload, **options))

    def apply_async(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        task_id: str | None = None,
        *,
        countdown: float | timedelta | None = None,
        eta: datetime | None = None,
        **options: Any,
    ) -> Sent:
        """`delay(*args, **kwargs)`, first due after `countdown` seconds or at `eta`."""
        for name in _UNSUPPORTED:
            if options.get(name):
                raise InvalidEvent(f"send_webhook does not take {name}; wait with .get() instead")
        event = prepare(*args or (), **{"event_id": task_id, **(kwargs or {})})
        postpone(event[0], countdown, eta)
        return _send(event)

    def delay_on_commit(
        self,
        destination: str,
        payload: object,
        *,
        using: str | None = None,
        **options: Unpack[Options],
    ) -> str:
        """For Django: checks the event now, and queues it if the transaction commits.

        Returns the event id.
        """
        from django.db import transaction

        event = prepare(destination, payload, **options)
        transaction.on_commit(partial(enqueue, event), using=using)
        return event[0].event_id


def _run(self: WebhookTask, *shown: object, **_: object) -> str:
    """The arguments are only for Flower and `inspect` to show. The request carries the lease."""
    # Imported here, so that a process that only enqueues never loads the HTTP client.
    import hookline.tasks.posting as posting

    return posting.attempt_webhook(self)


send_webhook: WebhookTask = ledger_task("send_webhook", WebhookTask)(_run)
