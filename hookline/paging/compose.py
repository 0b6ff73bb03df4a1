"""Writing the page for an incident or an alarm."""

from functools import partial

from hookline import settings
from hookline.destinations.lookup import policy_of, target_of
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.dead_letters import Group
from hookline.ledger.records import Alarm, Condition, Incident, Record
from hookline.paging.advice import SOME_OVERTAKEN, advise
from hookline.paging.conditions import condition_of
from hookline.paging.owners import owner_of_incident
from hookline.paging.page import Page
from hookline.paging.storms import name_in_page, named_by
from hookline.paging.wording import command_for, counted, describe_outcome

_ALARMS = {
    "store": Condition(
        name="store",
        headline="Redis cannot store events",
        next_action="New events are being refused. Bring Redis back or give it memory, then rerun "
        "the jobs that failed.",
    ),
    "test": Condition(
        name="test",
        headline="Test page",
        next_action="None: someone is checking that pages arrive.",
    ),
}


def compose(subject: Incident | Alarm) -> Page:
    if isinstance(subject, Alarm):
        return _about_alarm(subject)
    now = settings.current()
    console = now.paging.console_url
    page = partial(
        Page,
        id=subject.id,
        occurrence=subject.id,
        environment=now.environment,
        owner=owner_of_incident(subject),
        command=command_for(subject.cause, "--incident", subject.id),
        link=console and f"{console.rstrip('/')}/incidents/{subject.id}",
    )
    if condition := condition_of(subject):
        where = f" for {subject.subject}" if subject.subject else ""
        return page(
            id=subject.id if where else _deployment_key(condition.name),
            kind=condition.name,
            summary=f"{condition.headline}{where}: {subject.detail}",
            destination=subject.subject,
            next_action=condition.next_action,
            command=condition.command,
        )
    if subject.lane is None:
        return _about_storm(page, subject)
    return _about_letters(page, subject, subject.lane)


def _about_storm(page: partial[Page], storm: Incident) -> Page:
    members = named_by(storm)
    subjects = list(dict.fromkeys(str(member.subject) for member in members))
    more = counted(len(members), "more incident")
    first = ", ".join(subjects[:5]) + ", …" * (len(subjects) > 5)
    return page(
        kind="storm",
        summary=f"{more} opened, past ten in ten minutes: {first}",
        next_action="Look for one cause behind them all, such as the network or a deployment.",
        incidents=tuple(map(name_in_page, members)),
    )


def _about_letters(page: partial[Page], incident: Incident, lane: LaneId) -> Page:
    target, letter = target_of(lane), _example(incident)
    last = letter.last_failure if letter else None
    advice = advise(incident.cause, last or incident.outcome, target)
    if letter and current_ledger().dead_letters.overtaken([letter]):
        advice = advice._replace(next_action=f"{advice.next_action} {SOME_OVERTAKEN}")
    why = f": {describe_outcome(last.status_class, last.status, last.reason)}" if last else ""
    job = f" from {letter.job}" if letter and letter.job else ""
    return page(
        kind="incident",
        summary=f"{counted(incident.open, 'dead letter')} for {lane}{job}{why}",
        whose=advice.whose,
        next_action=advice.next_action,
        destination=str(lane),
        count=incident.open,
        source_job=letter.job if letter else None,
        event_id=letter.event_id if letter else None,
        attempt=letter.used if letter else None,
        max_attempts=policy_of(letter, target).max_attempts if letter else None,
        state=letter.state if letter else None,
        status_class=last.status_class if last else None,
        status=last.status if last else None,
        error=last.error if last else None,
    )


def _example(incident: Incident) -> Record | None:
    """The incident's first dead letter that is still open, or else its latest."""
    ledger = current_ledger()
    first = ledger.dead_letters.find(Group("incident", incident.id), 1)
    return ledger.deliveries.get(first[0][0] if first else incident.example or "")


def _about_alarm(alarm: Alarm) -> Page:
    now, condition = settings.current(), _ALARMS[alarm.kind]
    # Nothing resolves a test page, so under one key a pager would ring only for the first.
    own = f":{alarm.occurrence}" if alarm.kind == "test" else ""
    return Page(
        id=_deployment_key(alarm.kind) + own,
        occurrence=alarm.occurrence,
        kind=alarm.kind,
        summary=f"{condition.headline}: {alarm.detail}",
        environment=now.environment,
        owner=alarm.owner or now.paging.owner,
        next_action=condition.next_action,
        command=condition.command,
        link=now.paging.console_url,
    )


def _deployment_key(name: str) -> str:
    now = settings.current()
    return f"{now.key_prefix}{now.environment}:{name}"
