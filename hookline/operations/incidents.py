"""Incidents, each with what its page says to do and whether that page went out."""

from datetime import datetime

import msgspec

from hookline.destinations.lookup import name_of, target_of
from hookline.errors import NotFound
from hookline.ledger import current_ledger
from hookline.ledger.records import Incident, as_time
from hookline.operations.deliveries import optional_time
from hookline.paging.advice import SOME_OVERTAKEN, advise
from hookline.paging.conditions import condition_of
from hookline.paging.owners import owner_of_incident
from hookline.paging.storms import named_by
from hookline.paging.wording import command_for


class IncidentSummary(msgspec.Struct, kw_only=True):
    id: str
    #: None for a storm, and for a condition of an index or of the whole deployment.
    destination: str | None
    #: Why its letters died, or "storm", or a condition's name, such as "stalled".
    cause: str
    #: Only for a condition: what it is, what is wrong, and the index that it is about, if any.
    headline: str | None = None
    detail: str | None = None
    index: str | None = None
    opened_at: datetime
    last_at: datetime
    resolved_at: datetime | None
    #: How many dead letters have joined it, and how many are unresolved. A storm counts incidents.
    count: int
    open: int
    owner: str
    whose: str | None
    next_action: str
    command: str
    #: Of its latest dead letter.
    event_id: str | None
    source_job: str | None
    #: The incident that one of its letters last moved to, by dying again after a replay.
    moved_to: str | None = None
    #: The storm whose page it shares.
    storm: str | None
    #: The pagers that have accepted its page.
    paged: list[str]


def list_incidents(
    *, include_resolved: bool = False, limit: int = 50, offset: int = 0
) -> list[IncidentSummary]:
    """Newest first. With `include_resolved`, all that opened in the last 30 days."""
    return _summaries(
        current_ledger().incidents.latest(offset, limit, include_resolved=include_resolved)
    )


def leading_incidents(limit: int) -> list[IncidentSummary]:
    """The newest open incidents, after the conditions of indexes and of the whole deployment.

    Those come first so that a storm cannot push them off the list.
    """
    incidents = current_ledger().incidents
    found = {i.id: i for i in [*incidents.wide_conditions(), *incidents.latest(0, limit)]}
    return _summaries(list(found.values())[:limit])


def get_incident(id: str) -> IncidentSummary:
    if (incident := current_ledger().incidents.get(id)) is None:
        raise NotFound(f"there is no incident {id[:100]!r}; `hookline status` lists the open ones")
    return _summaries([incident])[0]


def incidents_of(storm: str, limit: int, offset: int = 0) -> list[IncidentSummary]:
    """The incidents that share a storm's page, in the page's order."""
    found = current_ledger().incidents.get(storm)
    return _summaries(named_by(found)[offset : offset + limit]) if found else []


def _summaries(incidents: list[Incident]) -> list[IncidentSummary]:
    examples = {
        r.ref: r
        for r in current_ledger().deliveries.get_many(i.example for i in incidents if i.example)
    }
    pages = current_ledger().incidents.pages([i.storm or i.id for i in incidents])
    summaries = []
    for incident, page in zip(incidents, pages, strict=True):
        example = examples.get(incident.example or "")
        last = incident.outcome or (example.last_failure if example else None)
        target = target_of(incident.lane) if incident.lane else None
        whose, next_action = advise(incident.cause, last, target)
        command = command_for(incident.cause, "--incident", incident.id)
        if example and example.ordering_key:
            next_action += f" {SOME_OVERTAKEN}"
        if condition := condition_of(incident):
            next_action, command = condition.next_action, condition.command
        elif incident.is_storm:
            next_action = "Look for one cause behind all of its incidents."
        summaries.append(
            IncidentSummary(
                id=incident.id,
                destination=name_of(incident.lane) if incident.lane else None,
                cause=incident.cause,
                headline=condition.headline if condition else None,
                detail=incident.detail,
                index=incident.index,
                opened_at=as_time(incident.opened_at),
                last_at=as_time(incident.last_at),
                resolved_at=optional_time(incident.resolved_at),
                count=incident.count,
                open=incident.open,
                owner=owner_of_incident(incident),
                whose=None if condition or incident.is_storm else whose,
                next_action=next_action,
                command=command,
                event_id=example.event_id if example else None,
                source_job=example.job if example else None,
                moved_to=incident.moved_to,
                storm=incident.storm,
                paged=sorted(page.paged),
            )
        )
    return summaries
