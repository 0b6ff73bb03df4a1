"""Flower's Revoke. Its own reports success as soon as it has asked, though nobody heard."""

import asyncio

from flower.views import BaseHandler
from tornado.web import HTTPError, authenticated

from hookline.errors import StoreUnavailable
from hookline.ledger import reading
from hookline.ledger.records import State
from hookline.operations.overview import live_workers
from hookline.tasks.app import app
from hookline.transport.messages import ref_in

#: Seconds to wait for a worker's answer.
_PATIENCE = 5


@authenticated
async def post(handler: BaseHandler, task_id: str) -> None:
    if handler.application.options.read_only:
        raise HTTPError(403, "Not revoked: FLOWER_READ_ONLY is set.")
    try:
        await asyncio.to_thread(_revoke, task_id)
    except StoreUnavailable as error:
        raise HTTPError(503, "Not revoked: %s.", error) from None
    handler.write({"message": f"Revoked {task_id}"})


def _revoke(task_id: str) -> None:
    answered = live_workers(reading.now()) and app.control.revoke(
        task_id, reply=True, limit=1, timeout=_PATIENCE
    )
    record = reading.record(ref_in(task_id))
    if record and record.state is State.DISCARDED:
        return
    if record and record.state is not State.PENDING:
        raise HTTPError(409, f"Not revoked: its delivery is already {record.state}.")
    if record or not answered:
        raise HTTPError(503, "Not revoked: no worker confirmed it. Start one, and revoke it again.")
