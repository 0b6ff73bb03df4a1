"""Reads every key of the ledger, and checks that its indexes and counts agree with its records."""

import hashlib
from collections import Counter

import msgspec

from hookline.ledger import LaneId, current_ledger
from hookline.ledger.keys import KEYS
from hookline.ledger.lane_id import PAGES_LANE

STATES = ("pending", "delivered", "dead", "discarded")
_unpack = msgspec.msgpack.decode


def _text(key, field):
    return field if b"marks:" in key else field.decode()


def mark_field(ref):
    return hashlib.sha1(ref.encode()).digest()[:12]


def snapshot(shard=0):
    """Each key, less the prefix, with its value: a dict for a hash or sorted set."""
    redis, prefix = current_ledger().shards.clients[shard]
    names = list(set(redis.scan_iter(prefix + "*", count=5000)))
    pipe = redis.pipeline(transaction=False)
    for name in names:
        pipe.type(name)
    kinds = dict(zip(names, pipe.execute(), strict=True))
    for name, kind in kinds.items():
        if kind == b"zset":
            pipe.zrange(name, 0, -1, withscores=True)
        elif kind == b"list":
            pipe.lrange(name, 0, -1)
        else:
            {b"hash": pipe.hgetall, b"string": pipe.get}.get(kind, pipe.type)(name)
    return {
        name.decode().removeprefix(prefix): (
            {_text(name, k): v for k, v in dict(value).items()}
            if isinstance(value, dict) or (isinstance(value, list) and kinds[name] == b"zset")
            else value
        )
        for name, value in zip(names, pipe.execute(), strict=True)
    }


class Audit:
    """For one shard of a ledger that nothing is writing to."""

    def __init__(self, shard=0):
        self.shard, self.keys = shard, snapshot(shard)
        self.records = {
            f"{destination}|{event_id}": _unpack(packed)
            for event_id, row in self.under("event").items()
            for destination, packed in row.items()
        }
        self.lanes = {name: _unpack(lane) for name, lane in self.keys.get("lanes", {}).items()}
        self.leases = [name.split("|", 3)[1:] for name in self.keys.get("leases", ())]

    def under(self, name):
        start = name + ":"
        return {k.removeprefix(start): v for k, v in self.keys.items() if k.startswith(start)}

    def members(self, name):
        return {(part, ref) for part, refs in self.under(name).items() for ref in refs}

    def having(self, *states):
        return [(ref, record) for ref, record in self.records.items() if record["state"] in states]

    def checks(self):
        return [getattr(self, name) for name in dir(self) if name.startswith("check_")]

    def check_lanes_are_in_their_own_shard(self):
        lanes, shards = set(map(LaneId.parse, self.lanes)) - {PAGES_LANE}, current_ledger().shards
        assert {shards.number_of(lane) for lane in lanes} <= {self.shard}

    def check_every_key_is_listed(self):
        assert not {name.split(":")[0].split(".")[0] for name in self.keys} - set(KEYS)

    def check_each_pending_record_is_in_one_place(self):
        places = Counter(
            r for kind in ("fresh", "retry", "ordering_queue") for _, r in self.members(kind)
        )
        for _, turn, ref in self.leases:
            if ref in self.records and self.records[ref]["turn"] == int(turn):
                places[ref] += 1
        assert places == Counter(ref for ref, _ in self.having("pending"))

    def check_each_line_has_a_head(self):
        heads = {line: ref.decode() for line, ref in self.keys.get("ordering_heads", {}).items()}
        assert set(self.under("ordering_queue")) <= set(heads)
        leased = {ref for *_, ref in self.leases}
        assert all(self.records[r]["state"] == "pending" or r in leased for r in heads.values())
        lines = self.members("ordering_queue")
        for ref, record in self.having("pending"):
            if "ordering_key" in record:
                line = f"{record['lane']}|{record['ordering_key']}"
                assert ((line, ref) in lines) == ("in_line" in record) == (heads[line] != ref)

    def check_ended_records_are_indexed(self):
        ended = {ref for ref, _ in self.having("delivered", "discarded")}
        assert {*self.keys.get("ended", ()), *self.keys.get("expiring", ())} == ended
        assert set(self.keys.get("changed", ())) <= set(self.records)
        # A tenant's dead letters are listed only by lane.
        expected = {(f"lane:{record['lane']}", ref) for ref, record in self.having("dead")}
        own = [each for each in self.having("dead") if "tenant" not in self.lanes[each[1]["lane"]]]
        assert set(self.keys.get("dead", ())) == {ref for ref, _ in own}
        for ref, record in own:
            last = record.get("attempts", [{"status_class": "none"}])[-1]
            expected |= {(f"{by}:{record[by]}", ref) for by in ("lane", "job") if by in record}
            expected.add((f"incident:{record['incident']}", ref))
            expected.add((f"class:{last['status_class']}", ref))
        assert self.members("dead") == expected
        fallen = {ref for _, ref in self.members("ordering_dead") if ref}
        assert fallen == {ref for ref, record in own if "place" in record}

    def check_each_payload_is_held_once(self):
        live = [record for _, record in self.having("pending", "dead") if "digest" in record]
        live += [record for _, record in self.having("delivered") if "has_body" in record]
        users = Counter(f"{record['event_id']}|{record['digest']}" for record in live)
        assert set(self.under("body")) == set(users)
        shares = {
            k.split("body:", 1)[1]: int(n) for k, n in self.keys.get("body_shares", {}).items()
        }
        assert shares == {name: count - 1 for name, count in users.items() if count > 1}

    def check_lanes_count_their_records(self):
        counts = Counter((record["lane"], record["state"]) for record in self.records.values())
        held = Counter()
        for _, record in self.having("pending", "dead"):
            held[record["lane"]] += 1000 + record.get("size", 0)
        assert {lane for lane, _ in counts} <= set(self.lanes)
        for name, lane in self.lanes.items():
            assert lane["accepted"] == sum(lane[s] for s in STATES) + lane.get("archived", 0)
            assert lane["kept"] == sum(counts[name, state] for state in STATES)
            assert (lane["pending"], lane["dead"]) == (
                counts[name, "pending"],
                counts[name, "dead"],
            )
            assert lane.get("bytes", 0) == held[name]
            assert lane["in_flight"] == sum(leased == name for leased, *_ in self.leases)
            for kind in ("fresh", "retry"):
                assert lane[kind] == len(self.keys.get(f"{kind}:{name}", ()))

    def check_lanes_with_work_are_scheduled(self):
        lanes = self.lanes.items()
        waiting = {n: x for n, x in lanes if x["fresh"] + x["retry"]}
        waiting = {n: x for n, x in waiting.items() if "paused" not in x and "disabled" not in x}
        assert self.members("oldest") == {(x["queue"], n) for n, x in waiting.items()}
        ready = {n: x for n, x in waiting.items() if "full" not in x}
        of_tenants = {(x["tenant"], n) for n, x in ready.items() if "tenant" in x}
        assert self.members("tenant_ready") == of_tenants
        entries = {("webhooks", n) for x in self.shares().values() for n in x.get("ready_at", ())}
        own = {(x["queue"], n) for n, x in ready.items() if "tenant" not in x}
        assert self.members("ready") == own | entries
        assert all(lane["in_flight"] for _, lane in lanes if "full" in lane)

    def shares(self):
        return {name: _unpack(x) for name, x in self.keys.get("tenant_shares", {}).items()}

    def check_tenants_add_up_their_lanes(self):
        shares = self.shares()
        for field in "bytes", "in_flight":
            sums = Counter()
            for lane in self.lanes.values():
                sums[lane.get("tenant")] += lane.get(field, 0) * ("tenant" in lane)
            assert Counter({tenant: share[field] for tenant, share in shares.items()}) == sums
        for tenant in self.under("tenant_ready"):
            assert shares[tenant].get("ready_at") or shares[tenant]["in_flight"]

    def check_totals_add_up(self):
        totals = Counter({field: int(n) for field, n in self.keys.get("totals", {}).items()})
        for queue in {field.split(":")[0] for field in totals if ":" in field}:
            counted = sum(totals[f"{queue}:{s}"] for s in STATES)
            archived = totals["archived"] if queue == "webhooks" else 0
            own = [x for x in self.lanes.values() if x["queue"] == queue]
            # The totals also count lanes that have been deleted.
            assert counted + archived >= sum(x["accepted"] for x in own)
            for state in ("pending", "dead"):
                assert totals[f"{queue}:{state}"] == sum(x[state] for x in own)

    def check_jobs_count_their_records(self):
        jobbed = {ref: record for ref, record in self.records.items() if "job" in record}
        assert self.members("job_events") == {(r["job"], ref) for ref, r in jobbed.items()}
        jobs = self.under("job")
        stored = Counter({(job, s): int(n) for job, row in jobs.items() for s, n in row.items()})
        numbers = {str(stored.pop(at)): at[0].encode() for at in list(stored) if at[1] == "number"}
        assert numbers == self.keys.get("job_names", {})
        expected = Counter((r["job"], r["state"]) for r in jobbed.values())
        expected = Counter({at: n for at, n in expected.items() if at[1] in ("pending", "dead")})
        for job, log in self.under("job_endings").items():
            states = (("", "delivered", "discarded", "filtered")[int(entry) % 4] for entry in log)
            expected.update((job, state) for state in states if state)
        assert stored == expected
        assert set(self.keys.get("jobs", ())) == set(self.under("job_endings"))
        assert set(jobs) <= {*self.under("job_endings"), *self.under("job_events")}

    def marks(self):
        return {field: mark for row in self.under("marks").values() for field, mark in row.items()}

    def check_marks_are_counted_and_in_their_buckets(self):
        assert len(self.marks()) == int(self.keys.get("totals", {}).get("marks", 0))
        buckets = int(self.keys.get("mark_buckets", 0))
        span = 2 ** buckets.bit_length()
        for number, row in self.under("marks").items():
            for field in row:
                home = int.from_bytes(field[:4]) % span
                assert int(number) == (home if home < buckets else home - span // 2)
        numbered = {str(x["number"]): n.encode() for n, x in self.lanes.items() if "number" in x}
        assert numbered == self.keys.get("lane_names", {})

    def check_incidents_count_their_letters(self):
        incidents = {id: _unpack(packed) for id, packed in self.under("incident").items()}
        members = Counter(r["incident"] for r in self.records.values() if "incident" in r)
        members.update(i["storm"] for i in incidents.values() if i["open"] and "storm" in i)
        members.update(id for id, i in incidents.items() if i["open"] and "detail" in i)
        copies = {id for id in incidents if id.startswith("copy:")}
        incidents = {id: incident for id, incident in incidents.items() if id not in copies}
        members = Counter({id: count for id, count in members.items() if id not in copies})
        assert Counter({id: incident["open"] for id, incident in incidents.items()}) == members
        assert set(self.keys.get("open_incidents", ())) == set(members)
        assert {id.decode() for id in self.keys.get("current_incidents", {}).values()} <= set(
            members
        )


def audit_every_shard():
    for shard in range(current_ledger().shards.count):
        for check in Audit(shard).checks():
            check()
