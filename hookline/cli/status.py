"""`hookline status`."""

import click

from hookline import operations
from hookline.cli.output import Styled, counted, json_option, print_json, say, table
from hookline.cli.partial import allowing_partial_output
from hookline.operations import Counts, DestinationHealth, Health, Status
from hookline.operations.jobs import StateCounts
from hookline.settings.values import format_duration

_SHOWN = 20
_STYLES = {Health.DOWN: "red", Health.FAILING: "red", Health.OK: "green", Health.IDLE: "dim"}
_SENDER_COUNTS = (
    *("accepted", "duplicate", "ignored", "rejected", "deferred"),
    *("applied", "stale", "pending"),
)


@click.command()
@click.option("--job", metavar="NAME", help="Only this source job: its counts and latest events.")
@click.option("--all", "everything", is_flag=True, help=f"List all, not only the worst {_SHOWN}.")
@json_option
@allowing_partial_output()
def command(job: str | None, everything: bool, as_json: bool) -> None:
    """Show the totals, the health of each destination and sender, incidents and workers.

    Accepted always equals delivered + pending + dead + discarded. JSON lists every destination.

    \b
    Examples:
      hookline status
      hookline status --job nightly_invoice_run
      hookline status --json
    """
    if job is not None:
        return _job(job, everything, as_json)
    status = operations.status(None if everything or as_json else _SHOWN)
    if as_json:
        return print_json(status)
    _headline(status)
    _destinations(status)
    _senders(status)
    return _incidents(status)


def say_counts(counts: StateCounts, archived: int = 0) -> None:
    filtered = counts.filtered if isinstance(counts, Counts) else 0
    say(
        Styled(f"{counts.accepted:,} accepted", "bold"),
        " = ",
        Styled(f"{counts.delivered:,} delivered", "green" if counts.delivered else ""),
        " + ",
        Styled(f"{counts.pending:,} pending", "yellow" if counts.pending else ""),
        " + ",
        Styled(f"{counts.dead:,} dead", "red" if counts.dead else ""),
        f" + {counts.discarded:,} discarded",
        f" + {filtered:,} filtered" if filtered else "",
        f" + {archived:,} dead for tenants" if archived else "",
    )


def _headline(status: Status) -> None:
    say_counts(status, status.archived)
    late = status.oldest_overdue_seconds
    overdue = f"oldest overdue event {format_duration(late)}" if late else "nothing overdue"
    workers = Styled(counted(len(status.workers), "live worker"), "" if status.workers else "red")
    say(status.environment, ": ", workers, ", ", overdue)
    if memory := status.memory:
        say(Styled(f"Redis: {memory.summary()}", "red" if memory.refused else "dim"))
    else:
        say(Styled("Redis: its memory is unknown, because its ACL needs +info for that", "dim"))
    if unserved := [queue.name for queue in status.queues if queue.pending and not queue.served]:
        say(Styled(f"No worker takes from {', '.join(unserved)}: start `hookline worker`.", "red"))


def _health(lane: DestinationHealth) -> Styled:
    return Styled(lane.health, _STYLES.get(lane.health, "yellow"))


def _dead(count: int) -> Styled:
    return Styled(count, "red" if count else "")


def _destinations(status: Status) -> None:
    if not status.destinations:
        return
    say()
    rows = []
    for d in status.destinations:
        late = format_duration(d.oldest_overdue_seconds) if d.oldest_overdue_seconds else None
        rows.append([d.name, _health(d), d.delivered, d.pending, d.retrying, _dead(d.dead), late])
    headers = ["Destination", "Health", "Delivered", "Pending", "Retrying", "Dead", "Overdue"]
    table(headers, rows, spare=["Retrying"])
    _more(status.destination_count - len(rows))


def _senders(status: Status) -> None:
    if status.senders:
        say()
        rows = (
            [s.name, _health(s), *(getattr(s, name) for name in _SENDER_COUNTS), _dead(s.dead)]
            for s in status.senders
        )
        headers = ["Sender", "Health", *map(str.title, _SENDER_COUNTS), "Dead"]
        table(headers, rows, spare=["Ignored", "Pending"])


def _incidents(status: Status) -> None:
    if not status.incidents:
        return
    say()
    rows = (
        [
            i.id,
            i.destination or (i.index and f"index {i.index}"),
            i.cause,
            i.open,
            i.opened_at,
            "yes" if i.paged else "not yet",
        ]
        for i in status.incidents
    )
    headers = ["Incident", "Destination", "Cause", "Open", "Opened", "Paged"]
    table(headers, rows, spare=["Opened"])
    _more(status.open_incidents - len(status.incidents))
    for i in status.incidents:
        if i.headline:
            say(Styled(f"{i.id}: {i.headline}", "red"), f": {i.detail}")
            say(Styled(f"  {i.next_action}", "dim"))
    if status.dead:
        say(Styled("`hookline dlq list --incident ID` lists an incident's dead letters.", "dim"))


def _more(count: int) -> None:
    if count > 0:
        say(Styled(f"and {count:,} more; --all lists them", "dim"))


def _job(job: str, everything: bool, as_json: bool) -> None:
    counts = operations.job_counts(job)
    if as_json:
        return print_json(counts)
    say_counts(counts)
    say()
    events = operations.job_events(job, counts.accepted if everything else _SHOWN)
    rows = ([e.event_id, e.destination, e.state, len(e.attempts), e.created_at] for e in events)
    table(["Event", "Destination", "State", "Attempts", "Accepted"], rows)
    return _more(counts.accepted - len(events))
