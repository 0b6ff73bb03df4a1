"""What holds Redis's memory, and how long the rest will last."""

import msgspec

from hookline.destinations.lookup import name_of
from hookline.errors import AccessDenied
from hookline.ledger import current_ledger
from hookline.ledger.memory import Usage
from hookline.settings.values import format_duration

#: Fractions of Redis's limit. Marks page above the first, and the page resolves at the second.
MARKS_DANGER_SHARE, MARKS_SAFE_SHARE = 0.5, 0.4
#: Milliseconds for which a lane counts as refused after its latest refusal.
REFUSED_FOR = 300_000
_LARGEST_SHOWN = 3


class NodeMemory(msgspec.Struct):
    used: int
    limit: int | None

    def __str__(self) -> str:
        return format_bytes(self.used) + (f" of {format_bytes(self.limit)}" if self.limit else "")


class MemoryStatus(msgspec.Struct, kw_only=True):
    """Bytes. `used` and `limit` are Redis's own figures, and the rest are estimates."""

    used: int
    #: None if Redis has no `maxmemory`.
    limit: int | None
    pending_and_dead: int
    #: Whole ended records, and source jobs' counts. They are dropped when memory is short.
    history: int
    marks: int
    #: The destinations and senders that hold the most of `pending_and_dead`.
    largest: dict[str, int]
    #: Those whose new events have lately been refused, because they hold too much.
    refused: list[str]
    #: Until Redis is full, at the rate of the last minutes. None if it is not filling.
    seconds_left: float | None
    #: On a cluster, each primary's `used` and `limit`. `seconds_left` is then the least of theirs.
    nodes: dict[str, NodeMemory] = {}

    def summary(self) -> str:
        limit = f" of {format_bytes(self.limit)}" if self.limit else ", with no maxmemory"
        largest = ", ".join(f"{name} {format_bytes(size)}" for name, size in self.largest.items())
        text = (
            f"{format_bytes(self.used)} used{limit}: pending and dead events "
            f"{format_bytes(self.pending_and_dead)}{largest and f' ({largest})'}, "
            f"history {format_bytes(self.history)}, marks {format_bytes(self.marks)}"
        )
        if self.nodes:
            text += "; by node: " + ", ".join(f"{name} {own}" for name, own in self.nodes.items())
        if self.seconds_left is not None:
            return f"{text}; full in {_roughly(self.seconds_left)} at the present rate"
        return f"{text}; not filling" if self.limit else text


def memory_status() -> MemoryStatus | None:
    """None if Redis's ACL denies INFO."""
    try:
        return describe(current_ledger().memory.usage())
    except AccessDenied:
        return None


def describe(usage: Usage) -> MemoryStatus:
    refused = (n for n in usage.lanes if n.refused_at and usage.at - n.refused_at < REFUSED_FOR)
    return MemoryStatus(
        used=usage.used,
        limit=usage.limit,
        pending_and_dead=usage.live,
        history=usage.history,
        marks=usage.marks,
        largest={name_of(lane.id): lane.bytes for lane in usage.lanes[:_LARGEST_SHOWN]},
        refused=[name_of(lane.id) for lane in refused],
        seconds_left=current_ledger().memory.seconds_left(usage),
        nodes={own.node: NodeMemory(own.used, own.limit) for own in usage.nodes},
    )


def marks_warning(usage: Usage, share: float = MARKS_DANGER_SHARE) -> str | None:
    """If marks hold more than this share of the limit, says what retention Redis can sustain."""
    usage = max(usage.by_node, key=lambda node: node.marks / node.limit if node.limit else 0)
    if not usage.limit or usage.marks <= share * usage.limit:
        return None
    ages = sorted(usage.at - ended_at for ended_at in current_ledger().marks.sample_endings())
    fitting = int(len(ages) * MARKS_SAFE_SHARE * usage.limit / usage.marks)
    return (
        f"the marks of ended events hold {format_bytes(usage.marks)} of {usage.node or 'Redis'}'s "
        f"{format_bytes(usage.limit)}, so it can sustain a retention of about "
        f"{_roughly(ages[fitting] / 1000 if ages else 0)}"
    )


def format_bytes(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} GB"


def _roughly(seconds: float) -> str:
    """Rounded down to whole days, hours or minutes."""
    unit = next((unit for unit in (86400, 3600, 60) if seconds >= 2 * unit), 1)
    return format_duration(seconds // unit * unit)
