"""How Celery and Flower show an attempt: its task name, id and arguments. They hold no secrets."""

from hookline.ledger.leases import Lease
from hookline.ledger.records import Queue, ref_of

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
    return ref_of(destination, event_id)


def shown_args(lease: Lease) -> tuple[str, str]:
    return lease.record.lane.label, lease.record.event_id


def shown_call(lease: Lease) -> dict[str, str]:
    """The task's name and arguments, as text."""
    kwargs = {"source_job": lease.record.job} if lease.record.job else {}
    return {
        "name": TASK_NAMES[lease.queue],
        "args": repr(shown_args(lease)),
        "kwargs": repr(kwargs),
    }
