"""Reading the ledger. Every read costs what it returns, however large the ledger is."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.ledger.records import (
    PAGES_LANE,
    Incident,
    Lane,
    Queue,
    Record,
    decode_incident,
    decode_lane,
    decode_record,
)


def _command(*command: str | float) -> Any:
    with reaching_redis() as redis:
        return redis.execute_command(*command)  # type: ignore[no-untyped-call]


def members(name: str, *options: str | float) -> list[str]:
    """ZRANGE, decoded."""
    return [member.decode() for member in _command("ZRANGE", name, *options)]


def counters(name: str) -> dict[str, int]:
    """A hash of integers, decoded."""
    return {field.decode(): int(value) for field, value in _command("HGETALL", name).items()}


def now() -> int:
    seconds, microseconds = _command("TIME")
    return int(seconds * 1000 + microseconds // 1000)


def records(refs: Iterable[str]) -> list[Record]:
    """The records that exist, in order."""
    with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
        for ref in refs:
            destination, _, event_id = ref.partition("|")
            pipe.hget(key("event", event_id), destination)
        return [decode_record(packed) for packed in pipe.execute() if packed]


def record(ref: str) -> Record | None:
    return next(iter(records([ref])), None)


def deliveries_of(event_id: str) -> list[Record]:
    found = map(decode_record, _command("HVALS", key("event", event_id)))
    return sorted(found, key=lambda record: (record.created_at, record.destination))


def bodies(records: Sequence[Record]) -> list[bytes | None]:
    """None where the payload has been dropped."""
    with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
        for record in records:
            pipe.get(key("body", f"{record.event_id}|{record.digest}"))
        found = zip(records, pipe.execute(), strict=True)
    return [body if record.has_body else None for record, body in found]


def body(record: Record) -> bytes | None:
    return bodies([record])[0]


def waiting(lane: str, kind: Literal["fresh", "retry"], start: int, count: int) -> list[str]:
    """Refs in a lane's queue, soonest due first."""
    return members(key(kind, lane), start, start + count - 1)


def lane(name: str) -> Lane | None:
    packed = _command("HGET", key("lanes"), name)
    return decode_lane(name, packed) if packed else None


def lanes() -> Iterator[Lane]:
    met = {PAGES_LANE.encode()}
    with reaching_redis() as redis:
        for name, packed in redis.hscan_iter(key("lanes"), count=1000):
            if name not in met:
                met.add(name)
                yield decode_lane(name.decode(), packed)


def editions() -> set[str]:
    return {edition.decode() for edition in _command("HVALS", key("editions"))}


def open_breakers() -> list[str]:
    return [name.decode() for name in _command("SMEMBERS", key("breakers"))]


def totals() -> dict[Queue, dict[str, int]]:
    """Deliveries by queue and state. The `dead_letter` queue counts notices, not events."""
    stored = counters(key("totals"))
    states = ("accepted", "delivered", "pending", "dead", "discarded")
    return {queue: {s: stored.get(f"{queue}:{s}", 0) for s in states} for queue in Queue}


def oldest_due(queue: Queue, count: int = 1) -> list[tuple[str, int]]:
    """The unpaused lanes whose oldest waiting event is due soonest, each with that time."""
    with reaching_redis() as redis:
        rows: Any = redis.zrange(key("oldest", queue), 0, count - 1, withscores=True)
    return [(name.decode(), int(at)) for name, at in rows]


def incidents(ids: Sequence[str]) -> list[Incident]:
    found = _command("MGET", *(key("incident", id) for id in ids)) if ids else []
    return [decode_incident(packed) for packed in found if packed]


def incident(id: str) -> Incident | None:
    return next(iter(incidents([id])), None)


def queue_lengths() -> dict[Queue, int]:
    """What each Celery queue holds: its pending events, or for `dead_letter` all dead letters."""
    counts = totals()
    lengths = {queue: counts[queue]["pending"] for queue in Queue}
    return lengths | {Queue.DEAD_LETTER: sum(counts[queue]["dead"] for queue in Queue)}
