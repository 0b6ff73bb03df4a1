"""`hookline show`."""

import shlex
import sys

import click

from hookline import operations
from hookline.cli.output import Styled, counted, facts, json_option, print_json, safe, say, table
from hookline.cli.partial import allowing_partial_output
from hookline.errors import NotFound
from hookline.ledger import LaneId
from hookline.ledger.records import State
from hookline.operations import AttemptMade, Delivery, audit
from hookline.operations.deliveries import records_of
from hookline.operations.kept import why_no_payload
from hookline.paging import wording
from hookline.settings.values import format_duration

STATE_STYLES = {"delivered": "green", "pending": "yellow", "dead": "red", "discarded": "dim"}


@click.command()
@click.argument("event_id")
@click.option("--destination", "--sender", metavar="NAME", help="Only its delivery to this one.")
@click.option("--tenant", metavar="ID", help="The tenant whose event it is.")
@click.option("--payload", is_flag=True, help="Print only the payload, if it is still kept.")
@json_option
def command(
    event_id: str, destination: str | None, tenant: str | None, payload: bool, as_json: bool
) -> None:
    """Tell what became of an event: each attempt, whose problem it is, and what to do.

    For an inbound event, EVENT_ID is the sender's delivery id, and requests that were turned away
    are listed too. It exits with 1 if the event was never accepted.

    \b
    Examples:
      hookline show invoices-2027-01-14
      hookline show invoices-2027-01-14 --payload > invoices.json
    """
    if payload:
        return _print_payload(event_id, destination, tenant)
    return _print_history(event_id, destination, tenant, as_json)


@allowing_partial_output()
def _print_history(
    event_id: str, destination: str | None, tenant: str | None, as_json: bool
) -> None:
    history = operations.show(event_id, destination, tenant=tenant)
    deliveries = history.deliveries
    if as_json:
        print_json(deliveries)
    else:
        for delivery in deliveries:
            if delivery is not deliveries[0]:
                say()
            _draw(delivery)
    for refusal in history.refusals[-10:]:
        what = Styled(refusal.kind, "red")
        say(refusal.at, "  ", refusal.sender, "  ", what, ": ", refusal.reason, err=as_json)
    if not deliveries and history.refusals[-1].kind == "ignored":
        raise NotFound(f"{event_id} came, but no route took it; add one, and have it redelivered")
    if not deliveries:
        raise NotFound(f"{event_id} came, but was turned away; have its sender redeliver it")


def describe_outcome(attempt: AttemptMade) -> str:
    return wording.describe_outcome(attempt.status_class, attempt.status, attempt.reason)


def _draw(delivery: Delivery) -> None:
    state = Styled(delivery.state, STATE_STYLES[delivery.state])
    arrow = " from " if LaneId.parse(delivery.destination).is_inbound else " to "
    say(Styled(delivery.event_id, "bold"), arrow, delivery.destination, ": ", state)
    dead, held = delivery.state is State.DEAD, "held" if delivery.has_payload else "dropped"
    facts(
        {
            "Type": delivery.event_type,
            "Source job": delivery.source_job,
            "Ordering key": delivery.ordering_key,
            "Accepted": delivery.created_at,
            "Ended": delivery.ended_at,
            "Next attempt": delivery.next_retry_at,
            "Payload": f"{counted(delivery.size, 'byte')}, {'erased' if delivery.erased else held}",
            "Attempts": f"{delivery.attempts_used} of {delivery.max_attempts}"
            + (f", after {counted(delivery.replays, 'replay')}" if delivery.replays else ""),
            "Cause": delivery.cause,
            "Incident": delivery.incident,
            "Whose problem": delivery.whose,
            "Owner": delivery.owner if dead else None,
            "Next action": delivery.next_action,
            "Run": _remedy(delivery) if dead else None,
        }
    )
    if delivery.attempts:
        say()
        table(
            ["Attempt", "Ended", "Took", "Outcome", "Detail"],
            map(_attempt_row, delivery.attempts),
        )


def _remedy(letter: Delivery) -> Styled:
    chosen = ["--destination", letter.destination, "--id", letter.event_id]
    if letter.tenant:
        return Styled(shlex.join(["hookline", "resend", *chosen]), "cyan")
    if letter.overtaken:
        return Styled(shlex.join(["hookline", "dlq", "discard", *chosen]), "cyan")
    return Styled(wording.command_for(letter.cause, *chosen), "cyan")


def _attempt_row(attempt: AttemptMade) -> list[object]:
    details = (
        attempt.reason if attempt.status_class == "success" and attempt.status else attempt.error,
        attempt.retry_after and f"Retry-After: {attempt.retry_after}",
        attempt.excerpt and f"said: {attempt.excerpt}",
        attempt.note,
    )
    return [
        attempt.attempt,
        attempt.at,
        format_duration(attempt.duration_ms / 1000),
        Styled(describe_outcome(attempt), "green" if attempt.status_class == "success" else "red"),
        "; ".join(filter(None, details)),
    ]


def _print_payload(event_id: str, destination: str | None, tenant: str | None) -> None:
    latest = {record.ref: record for record in records_of(event_id, destination, tenant)}
    held = {record.digest: record for record in latest.values() if record.has_body}
    if len(held) > 1:
        raise click.UsageError("Its deliveries have different payloads; add --destination.")
    if (body := next((operations.payload(r.ref) for r in held.values()), None)) is None:
        raise NotFound(f"the payload of {event_id} is gone: {why_no_payload()}")
    audit.record("read payload", {"filter": {"event_id": event_id}, "count": 1})
    if not sys.stdout.isatty():
        click.echo(body, nl=False)
        return
    for line in body.decode(errors="backslashreplace").splitlines():
        say(safe(line))
