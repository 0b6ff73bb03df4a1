"""A tenant's records in the customer's words, and in the shape that the shared templates take."""

from datetime import datetime
from typing import NamedTuple

from hookline.tenants import Stats, TenantAttempt, TenantDelivery, TenantDestination
from hookline.web.portal import advice

#: The ledger's word for each state, and the customer's.
STATES = {
    "delivered": "delivered",
    "pending": "pending",
    "dead": "failed",
    "discarded": "cancelled",
}


class AttemptRow(NamedTuple):
    attempt: int
    at: datetime
    status_class: str
    status: int | None
    duration_ms: int
    error: str | None
    excerpt: str | None
    # The console shows these. They can describe the operator's systems.
    reason: None = None
    note: None = None
    retry_after: None = None
    next_retry_at: None = None


class DeliveryRow(NamedTuple):
    event_id: str
    event_type: str
    endpoint: str
    #: The endpoint's label.
    destination: str
    state: str
    created_at: datetime
    ended_at: datetime | None
    next_retry_at: datetime | None
    attempts: list[AttemptRow]
    cause: None = None


def delivery_row(delivery: TenantDelivery, endpoint_label: str = "") -> DeliveryRow:
    return DeliveryRow(
        event_id=delivery.message.id,
        event_type=delivery.message.event_type,
        endpoint=delivery.destination,
        destination=endpoint_label,
        state=STATES[delivery.state],
        created_at=delivery.created_at,
        ended_at=delivery.ended_at,
        next_retry_at=delivery.next_attempt_at,
        attempts=list(map(_attempt_row, delivery.attempts)),
    )


def _attempt_row(attempt: TenantAttempt) -> AttemptRow:
    trouble = advice.for_attempt(attempt)
    return AttemptRow(
        attempt=attempt.number,
        at=attempt.at,
        status_class="failed" if trouble else "success",
        status=attempt.status,
        duration_ms=attempt.duration_ms,
        error=trouble.what if trouble else None,
        excerpt=attempt.response,
    )


def label(endpoint: TenantDestination) -> str:
    return endpoint.description or endpoint.url


def health(endpoint: TenantDestination, stats: Stats | None) -> str | None:
    """Judges the endpoint by its latest attempt. None if the history cannot be read."""
    if endpoint.disabled:
        return "disabled"
    if stats is None:
        return None
    if stats.failed_at and (not stats.succeeded_at or stats.failed_at > stats.succeeded_at):
        return "failing"
    return "ok" if stats.succeeded_at else "idle"


def version_of(endpoint: TenantDestination) -> str:
    """Differs once the endpoint or its secret has changed."""
    return f"{endpoint.updated_at} {endpoint.overlap_ends}"
