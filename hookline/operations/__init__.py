"""What operators do, for the command line, the console and Python. Nothing here prints.

The audit trail is `hookline.operations.audit`, the dead letters are in `hookline.dlq`, and the
checks are in `hookline.doctor`.
"""

from hookline.operations.controls import Flushed, PauseState, erase, flush, pause, resume
from hookline.operations.deliveries import AttemptMade, Delivery, History, payload, show
from hookline.operations.health import DestinationHealth, Health, SenderHealth, health_of
from hookline.operations.incidents import IncidentSummary, get_incident, list_incidents
from hookline.operations.jobs import Counts, job_counts, job_events, wait
from hookline.operations.overview import Status, status
from hookline.operations.policies import PolicyPreview, preview_policy

__all__ = [
    "AttemptMade",
    "Counts",
    "Delivery",
    "DestinationHealth",
    "Flushed",
    "Health",
    "History",
    "IncidentSummary",
    "PauseState",
    "PolicyPreview",
    "SenderHealth",
    "Status",
    "erase",
    "flush",
    "get_incident",
    "health_of",
    "job_counts",
    "job_events",
    "list_incidents",
    "pause",
    "payload",
    "preview_policy",
    "resume",
    "show",
    "status",
    "wait",
]
