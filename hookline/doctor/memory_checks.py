"""Doctor's checks of Redis's memory."""

from collections.abc import Iterator

from hookline.doctor.finding import Finding
from hookline.ledger import current_ledger
from hookline.operations.memory import describe, marks_warning
from hookline.paging.wording import abbreviated

#: Doctor warns if Redis will be full within this many seconds.
_SOON = 86400
_FREE_MEMORY = "Deliver, or export and discard, what they hold; or raise maxmemory."


def findings() -> Iterator[Finding]:
    usage = current_ledger().memory.usage()
    status = describe(usage)
    if status.seconds_left is not None and status.seconds_left < _SOON:
        yield Finding("memory", "warning", status.summary(), "Raise maxmemory if that goes on.")
    else:
        yield Finding("memory", "ok", status.summary())
    if status.refused:
        summary = f"these hold too much memory, and are refused: {abbreviated(status.refused)}"
        yield Finding("memory", "problem", summary, _FREE_MEMORY)
    if warning := marks_warning(usage):
        fix = "Lower `retention`, and any longer `dedup_ttl`, to that; or raise maxmemory."
        yield Finding("memory", "problem", warning, fix)
