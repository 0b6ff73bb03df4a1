"""Doctor's checks of what is running: Redis, workers, the backlog and pages."""

from collections.abc import Iterator

from hookline import settings
from hookline.destinations.lookup import queue_of
from hookline.doctor.finding import Finding
from hookline.ledger import current_ledger
from hookline.ledger.lane_id import PAGES_LANE
from hookline.ledger.records import EVENT_QUEUES, Queue
from hookline.ledger.server import Node
from hookline.operations.health import overdue_seconds
from hookline.operations.overview import queue_statuses
from hookline.paging.alarms import stall_reason
from hookline.paging.wording import abbreviated, counted
from hookline.settings.values import format_duration

#: Seconds for which an event may be overdue before doctor warns about it.
_LATE = 60


def redis() -> Iterator[Finding]:
    nodes = current_ledger().server.nodes()
    for node in nodes:
        if node.error:
            summary = f"{node.label} does not answer: {node.error}"
            yield Finding("redis", "problem", summary, "Start that node, or replace it.")
        else:
            yield from _durable(node)
            yield from _writable(node)
    if nodes[0].name:
        yield from _cluster(nodes)


def _durable(node: Node) -> Iterator[Finding]:
    accepted, info = settings.current().accept_risks, node.info
    problems, risks = node.problems(accepted), node.risks()
    for problem in problems:
        yield Finding.from_error("redis", problem)
    for name in sorted(risks.keys() & accepted):
        summary, _, fix = risks[name].partition("; ")
        yield Finding("redis", "warning", summary, f"accept_risks allows this. To end it, {fix}.")
    if not problems and not risks and node.shards:
        kept = "an append-only file" if info.get("aof_enabled") else "a replica"
        version = info.get("valkey_version") or info.get("redis_version")
        which = node.name and f"{node.name} holds {counted(node.shards, 'shard')}: "
        summary = f"{which}version {version}, with {kept}; it never evicts events"
        yield Finding("redis", "ok", summary)


def _writable(node: Node) -> Iterator[Finding]:
    info, it, of = node.info, node.name or "it", node.name and f" to {node.name}"
    if info.get("aof_last_write_status", "ok") != "ok":
        summary = f"{it} cannot write its append-only file"
        yield Finding("redis", "problem", summary, "Free space on its disk; see its log.")
    if not node.shards:
        return
    if info.get("role") == "slave":
        yield Finding("redis", "problem", f"{it} is a replica", "Point redis_url at the primary.")
    wanted, replicas = settings.current().wait_for_replicas, info.get("connected_slaves", 0)
    if wanted and replicas < wanted:
        summary = (
            f"wait_for_replicas is {wanted} and {replicas} are connected{of}, so sending fails"
        )
        yield Finding("redis", "problem", summary, "Restore the replicas, or lower that setting.")
    if info.get("maxmemory") and (share := info["used_memory"] / info["maxmemory"]) >= 0.8:
        yield Finding(
            "redis",
            "problem" if share >= 0.95 else "warning",
            f"{it} uses {share:.0%} of its maxmemory, and refuses new events when full",
            "Raise maxmemory, lower `retention`, or export and discard dead letters.",
        )


def _cluster(nodes: list[Node]) -> Iterator[Finding]:
    ledger = current_ledger()
    if reasons := ledger.server.unreachable_shards():
        summary = f"{len(reasons)} of {ledger.shards.count} shards cannot be used: {reasons[0]}"
        yield Finding("redis", "problem", summary, "See `redis-cli --cluster check`.")
    if strict := [node.name for node in nodes if node.needs_every_slot]:
        summary = f"while any primary is down, these stop too: {abbreviated(strict)}"
        yield Finding("redis", "warning", summary, "Set `cluster-require-full-coverage no`.")
    if alone := [n.name for n in nodes if n.shards and n.info.get("connected_slaves") == 0]:
        summary = f"no replica can take over from {abbreviated(alone)}"
        yield Finding("redis", "warning", summary, "Give each primary a replica.")


def workers() -> Iterator[Finding]:
    now = current_ledger().now()
    needed = {Queue.WEBHOOKS, Queue.DEAD_LETTER}
    needed |= {queue_of(route) for route in settings.current().routes.values()}
    queues = [queue for queue in queue_statuses(now) if queue.name in needed or queue.pending]
    if unserved := [queue.name for queue in queues if not queue.served]:
        summary = f"no live worker takes from {', '.join(unserved)}"
        yield Finding("workers", "problem", summary, "Start or restart `hookline worker`.")
    else:
        served = ", ".join(queue.name for queue in queues)
        yield Finding(
            "workers", "ok", f"{len(current_ledger().workers.live(now))} live, taking from {served}"
        )


def backlog() -> Iterator[Finding]:
    now = current_ledger().now()
    heads = [head for queue in EVENT_QUEUES for head in current_ledger().lanes.oldest_due(queue)]
    lane, due_at = min(heads, key=lambda head: head[1], default=("", now))
    late = overdue_seconds(due_at, now)
    summary = f"the oldest overdue event, for {lane}, was due {format_duration(late)} ago"
    fix = "Add workers, or raise the limit that holds it back; `hookline status` shows what waits."
    if reason := stall_reason():
        yield Finding("backlog", "problem", reason, fix)
    elif late > _LATE:
        yield Finding("backlog", "warning", summary, fix)
    else:
        yield Finding("backlog", "ok", summary if late else "nothing is overdue")
    if paused := sorted(lane.id.text for lane in current_ledger().lanes.all() if lane.paused):
        summary = f"paused: {abbreviated(paused)}"
        yield Finding("backlog", "warning", summary, "Run `hookline resume NAME` when it is ready.")
    if dead := current_ledger().stats.queue_lengths()[Queue.DEAD_LETTER]:
        summary = f"dead letters that wait for a decision: {dead:,}"
        yield Finding("backlog", "warning", summary, "See `hookline dlq list`; replay or discard.")


def pages() -> Iterator[Finding]:
    if (lane := current_ledger().lanes.get(PAGES_LANE)) and lane.retry:
        yield Finding(
            "paging",
            "problem",
            f"pages that a pager has not accepted, and that are being sent again: {lane.retry:,}",
            "Run `hookline doctor --test-page` to see the pager's answer.",
        )
