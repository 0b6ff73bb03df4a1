"""Deliveries: storing new ones, reading them, and the changes that operators and maintenance make.

The changes that an attempt makes are in leases.py.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any, Literal, NamedTuple

from hookline.errors import StoreUnavailable
from hookline.ledger.bodies import read_bodies
from hookline.ledger.database import Command, Database, RedisFull, Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.lanes import Lanes, WaitingSet
from hookline.ledger.marks import Marks, find_marks, marked_lanes
from hookline.ledger.memory import Memory
from hookline.ledger.records import (
    Accepted,
    AcceptResult,
    Entry,
    Record,
    decode_record,
    new_token,
    ref_of,
)
from hookline.ledger.replicas import for_revocations
from hookline.ledger.script_constants import ENDING_CODES
from hookline.ledger.shards import Shards, Subject
from hookline.ledger.transitions import log_transition
from hookline.pipeline.outcome import Outcome

#: Records per script call. It keeps each call to a few milliseconds of Redis's time.
BATCH = 100
#: Larger payloads never pass through Lua, which would copy and hash them while Redis waits.
INLINE_BYTES = 16 * 1024

_ENDINGS_PAGE = 5000
_ACCEPT, _CHANGE, _EXPIRE = Script("accept"), Script("change"), Script("expire")
_DRAIN = Script("drain")
_NO_MEMORY, _OVER_SHARE = b"no memory", b"over share"
_RESULTS = {result.value: result for result in AcceptResult}
_RESULTS |= dict.fromkeys((_NO_MEMORY, _OVER_SHARE), AcceptResult.FULL)
_REFUSALS = (AcceptResult.CONFLICT, AcceptResult.FULL, AcceptResult.DISABLED)


class Changed(NamedTuple):
    done: list[Record]
    #: Letters not replayed, because a later event with their ordering key has been delivered.
    overtaken: list[Record]


class Deliveries(Subject):
    def __init__(self, shards: Shards, lanes: Lanes, marks: Marks, memory: Memory) -> None:
        super().__init__(shards)
        self._lanes, self._marks, self._memory = lanes, marks, memory

    def accept(
        self, events: Sequence[tuple[Entry, bytes]], *, each_shard: bool = False, **options: Any
    ) -> Accepted:
        """Stores and queues up to a few hundred events.

        `options` are `stop_at_refusal` and `token` of lua/accept.lua, and those of `Database.call`.

        It goes through the events in order, with a call for each run of them that shares a shard.
        With `each_shard`, all shards work at once instead. Each then stops only at a refusal of
        its own, and it raises only if none of them answers.
        """
        if len(shards := self._shards.all) == 1:
            return self._accept_in(shards[0], events, options)
        if each_shard:
            return self._accept_at_once(events, **options)
        results, unattended = list[AcceptResult](), False
        for db, run in groupby(events, lambda event: self._shards.of(event[0].lane)):
            own = self._accept_in(db, list(run), options)
            results, unattended = results + own.results, unattended or own.unattended
            if options.get("stop_at_refusal") and results[-1] in _REFUSALS:
                break
        return Accepted(results, unattended)

    def _accept_at_once(self, events: Sequence[tuple[Entry, bytes]], **options: Any) -> Accepted:
        parts = self._shards.split(range(len(events)), lambda n: self._shards.of(events[n][0].lane))
        meanwhile = options.pop("meanwhile", None) if len(parts) > 1 else None
        replies = self._shards.try_each(
            lambda db: self._accept_in(db, [events[n] for n in parts[db]], options),
            parts,
            meanwhile,
        )
        answered = [reply for reply in replies if isinstance(reply, Accepted)]
        results = [AcceptResult.UNTRIED] * len(events)
        for places, reply in zip(parts.values(), replies, strict=True):
            if isinstance(reply, StoreUnavailable):
                if not answered:
                    raise reply
                for place in places:
                    results[place], events[place][0].outage = AcceptResult.UNAVAILABLE, str(reply)
            else:
                for place, result in zip(places, reply.results, strict=False):
                    results[place] = result
        return Accepted(results, any(reply.unattended for reply in answered))

    def _accept_in(
        self, db: Database, events: Sequence[tuple[Entry, bytes]], given: dict[str, Any]
    ) -> Accepted:
        options = given.copy()
        stop_at_refusal = options.pop("stop_at_refusal", False)
        token = options.pop("token", None) or new_token()
        staging: list[Command] = []
        entries, bodies, last_body, last_id = [], [], None, ""
        for entry, body in events:
            entries.append(entry)
            content = entry.content(body) if entry.envelope else body
            # One event's payload goes once, however many destinations in a row it is for.
            if content is not last_body or entry.event_id != last_id:
                digest, staged = hashlib.sha256(content).hexdigest()[:32], None
                if len(body) > INLINE_BYTES:
                    staged = db.key("staged", token, len(staging))
                    staging.append(("SET", staged, body, "EX", 60))
                else:
                    bodies.append(body)
            entry.digest, entry.size, entry.staged = digest, len(body), staged
            if entry.previous and entry.lane.is_outcomes:
                entry.digest = entry.previous.digest  # Lua made that one, and has no SHA-256
            entry.body_number = None if staged else len(bodies)
            last_body, last_id = None if entry.initial_failure else content, entry.event_id
        # Lua is slow to decode a field, so those that say nothing are left out.
        args: dict[str, Any] = {"token": token, "events": entries}
        if stop_at_refusal:
            args["stop_at_refusal"] = True
        if staging:
            args["staged"], options["before"] = [command[1] for command in staging], staging
        # If Redis is full, history is dropped before an event is refused. It is safe to repeat.
        try:
            reply = db.run(_ACCEPT, args, *bodies, **options)
        except RedisFull:
            if not self._make_room(db, events, is_full=True):
                raise
            reply = db.run(_ACCEPT, args, *bodies, **options)
        if _NO_MEMORY in reply and self._make_room(db, events, is_full=False):
            reply = db.run(_ACCEPT, args, *bodies, **options)
        results, unattended = [], bool(reply.pop(0))
        for place, answer in enumerate(reply):
            entry = entries[place]
            entry.lacked_memory, entry.exceeded_share = answer == _NO_MEMORY, answer == _OVER_SHARE
            if entry.deliveries is not None:
                answer, entry.accepted_at = answer
            results.append(_RESULTS[answer])
        if len(results) < len(events) and not (stop_at_refusal and results[-1] in _REFUSALS):
            rest = events[len(results) :]  # the script stopped early, to keep Redis responsive
            more = self._accept_in(db, rest, given | {"token": f"{token}+"})
            return Accepted(results + more.results, unattended or more.unattended)
        return Accepted(results, unattended)

    def _make_room(
        self, db: Database, events: Sequence[tuple[Entry, bytes]], *, is_full: bool
    ) -> bool:
        return self._memory.make_room(db, 2 * max(len(b) for _, b in events), is_full=is_full)

    def get(self, ref: str) -> Record | None:
        return next(iter(self.get_many([ref])), None)

    def get_many(self, refs: Iterable[str]) -> list[Record]:
        """The records that exist, in order. Some may be only marks: see `Record.is_mark`."""
        return self._shards.find(refs, self._shards.of_ref, _read)

    def is_whole(self, ref: str) -> bool:
        destination, _, event_id = ref.partition("|")

        def ask(db: Database, _: object) -> list[int | None]:
            return [db.command("HEXISTS", db.key("event", event_id), destination) or None]

        return any(self._shards.ask([ref], self._shards.of_ref, ask))

    def of_event(self, event_id: str, scope: str = "") -> list[Record]:
        """The operator's deliveries of an event, or those of the tenant with this scope.

        A mark is found only if its destination is a lane's name, and so not a call-time URL.
        """
        among = [self._shards.of(LaneId.messages(scope))] if scope else None
        records = chain(*self._shards.gather(lambda db: _of_event(db, event_id, scope), among))
        return sorted(records, key=lambda record: (record.created_at, record.destination))

    def body(self, record: Record) -> bytes | None:
        return self.bodies([record])[0]

    def bodies(self, records: Sequence[Record]) -> list[bytes | None]:
        """None where the payload has been dropped."""
        return self._shards.ask(records, self._shards.of_record, read_bodies)

    def job_counts(self, job: str, since: int | None = None) -> dict[str, int]:
        """By state. It leaves out deliveries that ended before `since`, or over `retention` ago."""
        counts = dict(self._shards.counters("job", job))
        counts.pop("number", None)
        if since is None:
            return counts
        ended = self._shards.gather(lambda db: _job_endings_since(db, job, since))
        return counts | {state: sum(own[state] for own in ended) for state in ended[0]}

    def job_refs(self, job: str, offset: int, limit: int) -> list[str]:
        """Of the job's records that are still whole, newest first."""
        return [ref for ref, _ in self._shards.ranked(("job_events", job), offset, limit, True)]

    def replay(
        self, refs: Sequence[str], *, even_overtaken: bool = False, from_outcome: bool = False
    ) -> Changed:
        """Queues dead letters again, with their id and history and a fresh budget."""
        return self._change(
            "replay", "replayed", refs, even_overtaken=even_overtaken, from_outcome=from_outcome
        )

    def discard(self, refs: Sequence[str], *, even_pending: bool = False) -> list[Record]:
        """Gives up on dead letters, and drops their payloads."""
        return self._change("discard", "discarded", refs, even_pending=even_pending).done

    def mark_dead(self, refs: Sequence[str], cause: str) -> list[Record]:
        """Makes dead letters of waiting deliveries. Those in flight are left to finish."""
        return self._change("mark_dead", "dead", refs, cause=cause).done

    def mark_waiting_dead(self, lane: LaneId, sets: Sequence[WaitingSet], cause: str) -> int:
        """Makes dead letters of all that wait in these sets of a lane. Returns how many."""
        count = 0
        while refs := [ref for each in sets for ref in self._lanes.waiting(lane, each, 0, BATCH)]:
            count += len(self.mark_dead(refs, cause))
        return count

    def end_disabled(self) -> bool:
        """Makes dead letters of a batch of what waits in disabled lanes. True if there is more."""
        replies = self._shards.each_up(lambda db: db.run(_DRAIN, {"count": BATCH}))
        for packed in chain.from_iterable(ended for _, *ended in replies):
            log_transition("dead", decode_record(packed))
        return any(more for more, *_ in replies)

    def retry_now(self, refs: Sequence[str]) -> list[Record]:
        """Makes deliveries that wait for a retry due now."""
        return self._change("retry_now", "retry_now", refs).done

    def settle(self, refs: Sequence[str], outcome: Outcome) -> list[Record]:
        """Counts dead letters as delivered, because a person has dealt with them."""
        return self._change("settle", "delivered", refs, outcome=outcome).done

    def erase(self, refs: Sequence[str]) -> list[Record]:
        """Drops payloads and response excerpts. Deliveries that had not ended are discarded."""
        return self._change("erase", "erased", refs).done

    def expire(self) -> bool:
        """Frees a batch of the ended records and marks whose time is up. True if there is more."""
        more_records = any(self._shards.each_up(lambda db: db.run(_EXPIRE, {"count": 3 * BATCH})))
        return self._marks.sweep() or more_records

    def _change(
        self,
        action: Literal["replay", "discard", "mark_dead", "retry_now", "settle", "erase"],
        transition: str,
        refs: Sequence[str],
        **options: object,
    ) -> Changed:
        """Skips refs that are gone, or are in no state for the action."""

        # A failover may undo these two, since the delivery then goes on as it was.
        replicas = 0 if action in ("mark_dead", "retry_now") else for_revocations()

        def change_in(db: Database, own: list[str]) -> list[tuple[bool, Record] | None]:
            """For each ref that was not skipped: whether it is done, and its record."""
            answers: list[tuple[bool, Record] | None] = []
            while batch := own[len(answers) : len(answers) + BATCH]:
                args = {"action": action, "refs": batch, "token": new_token()}
                for answer, packed in db.run(_CHANGE, args | options, replicas=replicas):
                    record = None if answer == b"skipped" else decode_record(packed)
                    answers.append((answer == b"done", record) if record else None)
                    if record and answer == b"done":
                        log_transition(transition, record)
            return answers

        changed = Changed([], [])
        answers = self._shards.ask(dict.fromkeys(refs), self._shards.of_ref, change_in)
        for is_done, record in filter(None, answers):
            (changed.done if is_done else changed.overtaken).append(record)
        return changed


def _read(db: Database, refs: list[str]) -> list[Record | None]:
    parts = (ref.partition("|") for ref in refs)
    found = db.pipeline(("HGET", db.key("event", id), to) for to, _, id in parts)
    marks = find_marks(db, [ref for ref, whole in zip(refs, found, strict=True) if not whole])
    return [decode_record(packed) if packed else next(marks) for packed in found]


def _of_event(db: Database, event_id: str, scope: str) -> list[Record]:
    key, own = db.key("event", event_id), f"{scope}/?*" if scope else None
    whole = (decode_record(packed) for _, packed in db.scan_hash(key, match=own))
    found = {record.ref: record for record in whole if record.lane.scope == scope}
    # Of a tenant's records, only its messages leave marks.
    lanes = [] if scope else [text for text in marked_lanes(db) if not text.endswith("/")]
    # The first route of a request is filed under its sender.
    routes = (id for id in map(LaneId.parse, lanes) if id.is_inbound and id.route_name)
    lanes += [LaneId.sender(route.sender_name).text for route in routes]
    others = {ref_of(lane, event_id) for lane in lanes} - found.keys()
    return [*found.values(), *filter(None, find_marks(db, list(others)))]


def _job_endings_since(db: Database, job: str, since: int) -> dict[str, int]:
    dead = db.command("ZCOUNT", db.key("dead", "job", job), since * 1000, "+inf")
    codes = Counter(entry % 4 for entry in _job_endings(db, job, since))
    return {"dead": dead} | {ending: codes[code] for ending, code in ENDING_CODES.items()}


def _job_endings(db: Database, job: str, since: int) -> Iterator[int]:
    """Entries of the job's log of endings, newest first. lua/lib/ending.lua describes them."""
    key, read = db.key("job_endings", job), 0
    while page := db.command("LRANGE", key, -read - _ENDINGS_PAGE, -read - 1):
        for entry in map(int, reversed(page)):
            if entry // 4 < since:
                return
            yield entry
        read += len(page)
