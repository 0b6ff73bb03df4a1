"""What operators do, for the command line, the console and Python. Nothing here prints.

The audit trail is `hookline.operations.audit`, the dead letters are in `hookline.dlq`, and the
checks are in `hookline.doctor`.
"""

from hookline.operations.bulk import Report
from hookline.operations.controls import (
    DisabledState,
    Flushed,
    PauseState,
    disable,
    enable,
    flush,
    pause,
    resume,
)
from hookline.operations.deliveries import AttemptMade, Delivery, History, payload, show
from hookline.operations.delivery_log import LogFilter, LogPage, find_event_ids, log
from hookline.operations.erasing import erase
from hookline.operations.health import DestinationHealth, Health, SenderHealth, health_of
from hookline.operations.incidents import IncidentSummary, get_incident, list_incidents
from hookline.operations.jobs import Counts, job_counts, job_events, wait
from hookline.operations.latency import AttemptPeriod, attempts_over_time
from hookline.operations.moving import Moved, cancel_move, move
from hookline.operations.overview import Status, status
from hookline.operations.partial import partial_view, whats_missing
from hookline.operations.policies import PolicyPreview, preview_policy
from hookline.operations.resending import resend
from hookline.operations.retrying import retry

__all__ = [
    "AttemptMade",
    "AttemptPeriod",
    "Counts",
    "Delivery",
    "DestinationHealth",
    "DisabledState",
    "Flushed",
    "Health",
    "History",
    "IncidentSummary",
    "LogFilter",
    "LogPage",
    "Moved",
    "PauseState",
    "PolicyPreview",
    "Report",
    "SenderHealth",
    "Status",
    "attempts_over_time",
    "cancel_move",
    "disable",
    "enable",
    "erase",
    "find_event_ids",
    "flush",
    "get_incident",
    "health_of",
    "job_counts",
    "job_events",
    "list_incidents",
    "log",
    "move",
    "partial_view",
    "pause",
    "payload",
    "preview_policy",
    "resend",
    "resume",
    "retry",
    "show",
    "status",
    "wait",
    "whats_missing",
]
