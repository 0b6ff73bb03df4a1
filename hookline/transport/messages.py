"""A lease as Celery sees it. Nothing that Celery shows of a task holds anything private."""

import json
from typing import Any

from hookline.ledger.leasing import Lease
from hookline.ledger.records import Queue
from hookline.targets.lookup import target_of

TASK_NAMES: dict[str, str] = {
    Queue.WEBHOOKS: "hookline.send_webhook",
    Queue.INDEXES: "hookline.process_event",
    Queue.HANDLERS: "hookline.process_event",
    Queue.DEAD_LETTER: "hookline.dead_letter",
}


def task_id(lease: Lease) -> str:
    """Names one attempt of one delivery."""
    return f"{lease.record.event_id}~{lease.record.destination}~{lease.attempt}"


def ref_in(task_id: str) -> str:
    event_id, _, destination = task_id.rpartition("~")[0].rpartition("~")
    return f"{destination}|{event_id}"


def shown_args(lease: Lease) -> tuple[str, str]:
    return lease.record.lane, lease.record.event_id


def as_message(lease: Lease) -> dict[str, Any]:
    args = shown_args(lease)
    headers = {
        "task": TASK_NAMES[lease.queue],
        "id": task_id(lease),
        "retries": lease.record.tries,
        "argsrepr": repr(args),
        "kwargsrepr": repr({"source_job": lease.record.job} if lease.record.job else {}),
        "lease": lease,
    }
    if lease.queue == Queue.HANDLERS and (target := target_of(lease.record.lane)):
        # Celery interrupts a user's handler at its timeout, and kills it if that is ignored.
        headers["timelimit"] = [target.timeout + 5, target.timeout]
    return {
        "body": json.dumps([args, {}, {}]),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": headers,
        "properties": {
            "delivery_tag": lease.name,
            "delivery_info": {"exchange": "", "routing_key": lease.queue},
        },
    }
