"""Splitting the keys of one ledger among several shards, so that each is a whole ledger.

Most keys and members go with their lane, and what belongs to no lane goes to the first shard. What
all lanes have in common, such as counts, payloads and the buckets of marks, is rebuilt for each.
"""

import math
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import msgspec

from hookline.errors import HooklineError
from hookline.ledger.copying import Part, Reader
from hookline.ledger.index_homes import best_home, index_in
from hookline.ledger.lane_id import PAGES_LANE, LaneId
from hookline.ledger.marks import bucket_of, read_mark
from hookline.ledger.placement import shard_of, shard_of_ref
from hookline.ledger.records import State
from hookline.ledger.script_constants import ENDING_CODES, MARKS_PER_BUCKET

Placed = Iterator[tuple[int, Part]]
#: Gives the shards of one item of a key, from the key's argument, the field and the value.
_Rule = Callable[[bytes, bytes, Any], Sequence[int]]

_IN_THE_FIRST = """
    erasures relay unknown audit destinations destinations_version recent_incidents
    token token_use portal_tokens idempotency tenants tenant tenant_uids event_types
    former_tenants event_type_names refused trail stats minute webhooks
    erased identity index_places _kombu
"""
_IN_EVERY_ONE = """
    archive unlisted outcome_routes clock seen erased_rows deployment generations tokens
"""
#: Notes on work in progress, which no longer mean anything.
_LEFT_OUT = """
    staged last_lease grace mark_sweep memory_samples migration slot_guard wake destinations_changed
    before_restore revoking
"""
#: `Splitter` has a method for each group of these.
_MADE_ANEW = """
    event body body_shares marks mark_buckets incident jobs job job_names job_endings lanes totals
    index_homes
"""
#: The fields of `totals` from which numbers are given out.
_SERIALS = (b"places", b"lane_names", b"job_names", b"incidents", b"outcomes")
_STATES = ("accepted", *State)
_PAGES = PAGES_LANE.text.encode()


class Splitter:
    def __init__(self, source: Reader, prefixes: Sequence[str]) -> None:
        self._source, self._count = source, len(prefixes)
        self._prefixes = [prefix.encode() for prefix in prefixes]
        self._of_lane = cache(lambda text: shard_of(LaneId.parse(text.decode()), self._count))
        self._index_homes: dict[bytes, int] = {}
        self._incidents: dict[bytes, int] = {}
        self._refs: dict[bytes, int] = {}
        #: By the name of a payload's key, the shard of each record that uses it.
        self._body_users: defaultdict[bytes, list[int]] = defaultdict(list)
        #: By source job: its endings that a record or mark still stands for, each times the count
        #: of shards plus its shard. And its counts, by shard and state.
        self._endings: defaultdict[bytes, array[int]] = defaultdict(lambda: array("q"))
        self._job_counts: defaultdict[bytes, Counter[tuple[int, str]]] = defaultdict(Counter)
        #: For each shard, its own lane of pages and its `totals`.
        self._pages = [Counter[str]() for _ in prefixes]
        self._totals = [Counter[bytes]() for _ in prefixes]

    def rules(self) -> dict[str, _Rule]:
        """For the keys whose items are only shared out."""
        every = range(self._count)

        def by_lane(text: bytes) -> list[int]:
            return [self._of_lane(text.partition(b"|")[0])]

        def scheduled(_: bytes, lane: bytes, __: float) -> list[int]:
            return [] if lane == _PAGES else by_lane(lane)

        groups: dict[str, _Rule] = {
            _IN_THE_FIRST: lambda *_: [0],
            _IN_EVERY_ONE: lambda *_: every,
            _LEFT_OUT: lambda *_: [],
            "changed ended expiring fresh retry ordering_queue dead set_aside job_events": (
                lambda _, ref, __: [self._of_ref(ref)]
            ),
            "leases": lambda _, lease, __: [self._of_ref(lease.split(b"|", 3)[3])],
            "ordering_heads": lambda _, __, ref: [self._of_ref(ref)],
            "ordering_dead": lambda lane, *_: by_lane(lane),
            "breakers draining damaged_lanes": lambda _, lane, __: by_lane(lane),
            "lane_names": lambda _, __, lane: by_lane(lane),
            "limits": lambda _, lane, __: every if lane in (b"*", _PAGES) else by_lane(lane),
            "ready oldest": scheduled,
            "tenant_ready": lambda scope, *_: by_lane(scope + b"/"),
            "tenant_shares tenant_versions": lambda _, scope, __: by_lane(scope + b"/"),
            "deleted_tenants": lambda _, scope, __: list({0, *by_lane(scope.split()[0] + b"/")}),
            "handled": lambda sender, *_: by_lane(b"sender:" + sender),
            "tombstones": lambda name, *_: [self._of_index(name)],
            "stamps drift": lambda name, *_: [self._of_index(name.split(b":")[0]) if name else 0],
            "page": lambda id, *_: [self._incidents.get(id, 0)],
            "incidents open_incidents": lambda _, id, __: [self._incidents.get(id, 0)],
            "current_incidents": lambda _, __, id: [self._incidents.get(id, 0)],
        }
        return {kind: rule for kinds, rule in groups.items() for kind in kinds.split()}

    def parts(self) -> Placed:
        """Each step uses what those before it have found."""
        rules = self.rules()
        if unknown := self._source.names.keys() - rules.keys() - set(_MADE_ANEW.split()):
            raise HooklineError(f"keys of the kind `{min(unknown)}` cannot be split into shards")
        yield from self._incident_records()
        for step in (self._records, self._payloads, self._marks, self._jobs):
            yield from step()
        for kind, rule in rules.items():
            for part in self._source.parts(kind):
                yield from self._shared_out(part, rule)
        yield from self._lanes()
        yield from self._counts()
        for shard in range(self._count) if self._index_homes else ():
            yield shard, _hash(b"index_homes", self._index_homes)
        # Without this, the other shards would vouch that there are no run-time destinations.
        for shard in range(1, self._count) if "destinations" in self._source.names else ():
            yield shard, Part(b"destinations_changed", b"zset", -1, [(b"latest", 1.0)])

    def _shared_out(self, part: Part, rule: _Rule) -> Placed:
        argument, found = _argument(part), defaultdict[int, list[tuple[bytes, Any]]](list)
        for item in part.items:
            for shard in rule(argument, *item):
                found[shard].append(item)
        return ((shard, part._replace(items=items)) for shard, items in found.items())

    def _of_ref(self, ref: bytes) -> int:
        found = self._refs.get(ref)
        return (shard_of_ref(ref.decode(), self._count) or 0) if found is None else found

    def _of_index(self, name: bytes) -> int:
        index = index_in(name.decode())
        if (field := index.encode()) not in self._index_homes:
            self._index_homes[field] = best_home(index, self._count)
        return self._index_homes[field]

    def _incident_records(self) -> Placed:
        """A storm is in the first shard, and counts others' incidents by copies. See storm.lua."""
        for part in (part for part in self._source.parts("incident") if part.items):
            id, incident = _argument(part), _fields(part.items[0][1])
            shard = self._of_lane(incident["lane"].encode()) if incident.get("lane") else 0
            self._incidents[id] = shard
            if not shard or "storm" not in incident:
                yield shard, part
                continue
            copy = incident | {"id": f"copy:{id.decode()}", "open": min(incident["open"], 1)}
            del incident["storm"]
            yield shard, _packed(part, incident)
            yield 0, _packed(part._replace(name=b"incident:copy:" + id), copy)
            yield 0, Part(b"incidents:copies", b"zset", -1, [(b"copy:" + id, copy["opened_at"])])

    def _records(self) -> Placed:
        def place(event_id: bytes, destination: bytes, packed: bytes) -> list[int]:
            record, ref = _fields(packed), destination + b"|" + event_id
            lane, state = str(record.get("lane", "")).encode(), record.get("state", "")
            if lane == _PAGES:
                shard = self._incidents.get(event_id.removeprefix(b"incident:"), 0)
                self._pages[shard].update(("accepted", "kept", state))
            else:
                shard = self._of_lane(lane) if lane else self._of_ref(ref)
            self._refs[ref] = shard
            if record.get("has_body"):
                name = b"body:%s|%s" % (event_id, str(record.get("digest")).encode())
                self._body_users[name].append(shard)
            if job := record.get("job"):
                ending = "filtered" if record.get("is_filtered") else state
                self._count_for_job(job.encode(), shard, ending, record.get("ended_at", 0))
            return [shard]

        for part in self._source.parts("event"):
            yield from self._shared_out(part, place)

    def _count_for_job(self, job: bytes, shard: int, state: str, ended_at: int) -> None:
        if code := ENDING_CODES.get(state):  # its job's log says whether it still counts
            self._endings[job].append((ended_at * 4 + code) * self._count + shard)
        else:
            self._job_counts[job][shard, state] += 1

    def _payloads(self) -> Placed:
        for part in self._source.parts("body"):
            # A damaged record does not show that it has a payload, but may be repaired.
            users = self._body_users.pop(part.name, None) or range(self._count)
            for shard, count in Counter(users).items():
                yield shard, part
                if count > 1:
                    yield (
                        shard,
                        _hash(b"body_shares", {self._prefixes[shard] + part.name: count - 1}),
                    )

    def _marks(self) -> Placed:
        """A mark's field does not tell its ref, but its value has the number of its lane."""
        lanes = {int(n): self._of_lane(name) for n, name in self._source.items("lane_names")}
        jobs = {int(n): name for n, name in self._source.items("job_names")}
        for _, value in self._source.items("marks"):
            if (shard := lanes.get((mark := read_mark(value)).lane_number)) is not None:
                self._totals[shard][b"marks"] += 1
                if job := jobs.get(mark.job_number):
                    ending = "filtered" if mark.is_filtered else mark.state
                    self._count_for_job(job, shard, ending, mark.ended_at)
        buckets = [math.ceil(totals[b"marks"] / MARKS_PER_BUCKET) for totals in self._totals]
        for field, value in self._source.items("marks"):
            if (shard := lanes.get(read_mark(value).lane_number)) is not None:
                yield shard, _hash(b"marks:%d" % bucket_of(field, buckets[shard]), {field: value})
        for shard, count in enumerate(buckets):
            if count:
                yield shard, Part(b"mark_buckets", b"string", -1, [(b"", b"%d" % count)])

    def _jobs(self) -> Placed:
        """An ending goes with its record or mark, which may yet cancel it."""
        states = {code: state for state, code in ENDING_CODES.items()}
        homes: set[tuple[bytes, int]] = set()
        for job, parts in groupby(self._source.parts("job_endings"), _argument):
            place, oldest = self._placer_of_endings(job), dict[int, int]()
            for part in parts:
                for shard, own in self._shared_out(part, place):
                    yield shard, own
                    oldest.setdefault(shard, int(own.items[0][1]) // 4)
                    ended = (states.get(int(entry) % 4) for _, entry in own.items)
                    self._job_counts[job].update((shard, state) for state in ended if state)
            for shard, at in oldest.items():
                homes.add((job, shard))
                yield shard, Part(b"jobs", b"zset", -1, [(job, float(at))])
        yield from self._job_hashes(homes)

    def _placer_of_endings(self, job: bytes) -> _Rule:
        known, taken = sorted(self._endings.pop(job, ())), Counter[int]()

        def place(_: bytes, __: bytes, text: bytes) -> list[int]:
            entry = int(text)
            at = bisect_left(known, entry * self._count) + taken[entry]
            taken[entry] += 1
            is_known = at < len(known) and known[at] // self._count == entry
            return [known[at] % self._count if is_known else 0]

        return place

    def _job_hashes(self, with_endings: set[tuple[bytes, int]]) -> Placed:
        """A shard has a job's counts only while it has endings or whole records of that job."""
        numbers = {job: number for number, job in self._source.items("job_names")}
        homes = {
            (_argument(part), self._of_ref(ref))
            for part in self._source.parts("job_events")
            for ref, _ in part.items
        }
        for job, shard in homes | with_endings:
            counts = {s.encode(): self._job_counts[job][shard, s] for s in (*State, "filtered")}
            if job in numbers:
                counts[b"number"] = int(numbers[job])
                yield shard, Part(b"job_names", b"hash", -1, [(numbers[job], job)])
            yield shard, _hash(b"job:" + job, counts)

    def _lanes(self) -> Placed:
        for name, packed in self._source.items("lanes"):
            own = self._page_lanes(packed) if name == _PAGES else {self._of_lane(name): packed}
            for shard, entry in own.items():
                yield shard, Part(b"lanes", b"hash", -1, [(name, entry)])
                lane = _fields(entry)
                for state in State if "queue" in lane else ():
                    self._totals[shard][f"{lane['queue']}:{state}".encode()] += lane.get(state, 0)
                self._totals[shard][b"archived"] += lane.get("archived", 0)
                if name == _PAGES and "oldest" in lane:
                    for kind in (b"ready", b"oldest"):
                        due = [(name, float(lane["oldest"]))]
                        yield shard, Part(kind + b":dead_letter", b"zset", -1, due)

    def _page_lanes(self, packed: bytes) -> dict[int, bytes]:
        """Each shard has its own lane of pages, for the notices of its own incidents."""
        whole, lanes = _fields(packed), self._pages
        due = defaultdict[int, list[int]](list)
        for kind in ("fresh", "retry"):
            for part in self._source.parts(kind):
                for ref, at in part.items if _argument(part) == _PAGES else ():
                    lanes[self._of_ref(ref)][kind] += 1
                    due[self._of_ref(ref)].append(int(at))
        for lease, _ in self._source.items("leases"):
            _, lane, _, ref = lease.split(b"|", 3)
            lanes[self._of_ref(ref)]["in_flight"] += lane == _PAGES
        # The first shard goes on counting the notices whose records have gone.
        for state in _STATES:
            lanes[0][state] += whole.get(state, 0) - sum(lane[state] for lane in lanes)
        each = whole.get("bytes", 0) // max(whole.get("pending", 0) + whole.get("dead", 0), 1)
        entries = {}
        for shard, counts in enumerate(lanes):
            entry: dict[str, Any] = {n: whole[n] for n in ("v", "queue", "turn") if n in whole}
            entry |= {n: counts[n] for n in (*_STATES, "kept", "fresh", "retry", "in_flight")}
            entry["bytes"] = each * (counts["pending"] + counts["dead"])
            if shard in due:
                entry["oldest"] = entry["ready_at"] = min(due[shard])
            entries[shard] = msgspec.msgpack.encode(entry)
        return entries

    def _counts(self) -> Placed:
        """The first shard takes what no lane accounts for, such as the counts of deleted lanes."""
        for field, text in self._source.items("totals"):
            if field in _SERIALS:
                for totals in self._totals:
                    totals[field] = int(text)
            elif field != b"marks":
                self._totals[0][field] += int(text) - sum(own[field] for own in self._totals)
        for shard, totals in enumerate(self._totals):
            yield shard, _hash(b"totals", totals)


def _argument(part: Part) -> bytes:
    return part.name.partition(b":")[2]


def _hash(name: bytes, fields: dict[bytes, Any]) -> Part:
    items = [(f, b"%d" % v if isinstance(v, int) else v) for f, v in fields.items()]
    return Part(name, b"hash", -1, items)


def _packed(string: Part, fields: dict[str, Any]) -> Part:
    return string._replace(items=[(b"", msgspec.msgpack.encode(fields))])


def _fields(packed: bytes) -> dict[str, Any]:
    """Empty for a damaged value, which is moved as it is and dealt with where it lands."""
    try:
        return msgspec.msgpack.decode(packed, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}
