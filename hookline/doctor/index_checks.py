"""What `hookline doctor` says about each index."""

from collections.abc import Iterator

from hookline import settings
from hookline.doctor.finding import Finding
from hookline.drift import periodic, selection
from hookline.drift.index_watch import trouble_with
from hookline.errors import HooklineError
from hookline.ledger import current_ledger
from hookline.search.writer import writer_for
from hookline.settings import Index
from hookline.settings.values import format_duration

#: Seconds that a run may be late, on top of one whole period.
_SLACK = 60


def findings() -> list[Finding]:
    found: list[Finding] = []
    for name, index in settings.current().indexes.items():
        found.append(_engine(name, index))
        if index.source and index.source.every:
            found.append(_schedule(name, index.source.every))
        else:
            found += _senders_that_may_lose_changes(name, index)
    return found


def _engine(name: str, index: Index) -> Finding:
    try:
        (writer := writer_for(name)).engine.ping()
        trouble = trouble_with(name, writer.presence.check())
        if index.source or index.fetch:
            writer.mapping.rows.check()
        abandoned = writer.mirror.store.abandoned()
    except HooklineError as error:
        fix = f"Check that the engine is up, and the settings in [indexes.{name}]."
        return Finding(f"index {name}", "problem", f"it cannot be used: {error}", fix)
    if trouble:
        return Finding(f"index {name}", "problem", *trouble)
    if abandoned:
        wrong = f"a reindex has stopped, and events still go to {abandoned.target} as well"
        fix = f"Run `hookline reindex {name}` again with its --mapping, or with --abort."
        return Finding(f"index {name}", "warning", wrong, fix)
    return Finding(f"index {name}", "ok", f"{index.engine} answers")


def _senders_that_may_lose_changes(name: str, index: Index) -> Iterator[Finding]:
    for sender_name, sender in settings.current().routes.items():
        window = sender.redelivery_window
        if sender.index == name and window < index.recovery_time:
            habit = f"redelivers for {format_duration(window)}" if window else "never redelivers"
            yield Finding(
                f"sender {sender_name}",
                "problem" if "recovery_time" in index.given else "warning",
                f"it {habit}, recovery may take {format_duration(index.recovery_time)}, and "
                f"nothing reconciles {name}: an outage would lose changes for good",
                f"Set `every` in [indexes.{name}.source], or correct the index's `recovery_time`.",
            )


def _schedule(name: str, every: float) -> Finding:
    check, by_hand = f"reconcile {name}", f"Run `hookline reconcile {name}` to see more."
    now, result = current_ledger().now() / 1000, periodic.latest(name)
    late = now - periodic.due_at(name, every)
    if result and result.trouble:
        return Finding(check, "problem", f"the last periodic run failed: {result.trouble}", by_hand)
    running = current_ledger().indexes.is_run_locked(name)
    if late > _SLACK + (every if running else 0):
        summary = f"the periodic run is {format_duration(late)} overdue"
        if running:
            return Finding(check, "warning", f"{summary}, and still running", by_hand)
        return Finding(check, "problem", summary, "Start a worker: `hookline worker`.")
    if result is None or result.report is None:
        return Finding(check, "ok", "the first periodic run has not ended yet")
    report, ago = result.report, format_duration(max(0, now - result.at.timestamp()))
    summary = f"the last run, {ago} ago, repaired {report.written:,} and left {report.remaining:,}"
    if report.kept:
        summary += f", of which a reviewer chose to keep {report.kept:,}"
    if report.remaining > report.kept:
        if selection.count(selection.Selection(index=name)):
            return Finding(check, "warning", summary, "Settle them with `hookline review`.")
        fix = (
            f"Nothing waits for review. `hookline reconcile {name}` lists what still differs, "
            "and the next run reports any discarded items again."
        )
        return Finding(check, "warning", summary, fix)
    return Finding(check, "ok", summary)
