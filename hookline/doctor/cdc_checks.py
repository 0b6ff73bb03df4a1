"""What `hookline doctor` says about each slot."""

from collections.abc import Iterator
from contextlib import suppress

from hookline import settings
from hookline.doctor.finding import Finding
from hookline.errors import HooklineError, StoreUnavailable
from hookline.operations.memory import format_bytes
from hookline.search.cdc.registry import abandoned_slots


def findings() -> Iterator[Finding]:
    for index in settings.current().cdc:
        try:
            yield from _findings(index)
        except HooklineError as error:
            why = str(error).removeprefix(f"cdc.{index}: ")
            yield Finding(f"cdc {index}", "problem", why, f"Check [cdc.{index}] and its database.")
    with suppress(StoreUnavailable):  # another check reports that
        for slot in abandoned_slots():
            cause = f"the slot {slot.name} has left the settings, but still holds WAL"
            yield Finding(f"cdc {slot.index}", "warning", cause, slot.advice)


def _findings(index: str) -> Iterator[Finding]:
    from hookline.search.cdc.preflight import faults, warnings  # needs the optional driver
    from hookline.search.cdc.source import CdcSource, PreflightError

    source, check = CdcSource(index), f"cdc {index}"
    with source.session() as db:
        slot, cautions = None, []
        try:
            slot = source.slot(db)
            tables = source.tables(db)
            found, cautions = faults(source, db, tables), list(warnings(source, db, tables))
        except PreflightError as error:
            found = error.faults
    for fault in found:
        yield Finding(check, "problem", fault.cause, fault.fix)
    for fault in cautions:
        yield Finding(check, "warning", fault.cause, fault.fix)
    if slot is None or slot.lost:
        return
    name, lag = f"the slot {source.slot_name}", format_bytes(slot.lag)
    if not slot.active:
        yield Finding(
            check,
            "problem",
            f"nothing follows {name}, which is {lag} behind and holds that WAL",
            f"Start `hookline worker`, or give it up with `hookline cdc {index} --drop`.",
        )
    elif slot.lag > source.cdc.max_lag:
        yield Finding(
            check,
            "problem",
            f"{name} lags by {lag} of WAL, past max_lag",
            "See the follower's log, and `hookline status` for a full backlog.",
        )
    else:
        yield Finding(check, "ok", f"{name} is followed, {lag} behind")
