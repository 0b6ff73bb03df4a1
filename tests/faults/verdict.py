"""Judging a fault run by what the receiver and the pagers saw."""

from collections import Counter, defaultdict

from hookline.ledger import current_ledger
from hookline.ledger.records import Queue
from hookline.pipeline.outcome import SHORTAGE
from tests.faults.load import CONCURRENCY, DESTINATIONS, MAX_ATTEMPTS, OWNED, OWNER
from tests.support.ledger import members
from tests.support.ledger_audit import Audit

#: Seconds around a fault within which an attempt may have been in flight at it.
IN_FLIGHT = 1.5
#: The statuses that end a delivery.
FINAL = (200, 401, 404)
#: The reasons of history's entries that spend no attempt, and for which no request is made. Redis
#: can go away just as a worker fetches a large payload.
UNCHARGED = (SHORTAGE, "redis")


def _is_at(request, faults):
    return any(a - IN_FLIGHT < request.time < b + IN_FLIGHT for _, a, b in faults)


class Verdict:
    """`problems` has a list of examples under each promise that was broken."""

    def __init__(self, events, requests, site, sentry, pagerduty):
        self.problems, self.repeats, self.lost_attempts = defaultdict(list), 0, 0
        self._faults = faults = site.history
        self._takeovers = site.trouble.takeovers
        self.forgotten = 0
        by_id = defaultdict(list)
        for request in requests:
            by_id[request.event_id].append(request)
        found = current_ledger().deliveries.get_many(
            f"{e['destination']}|{e['event_id']}" for e in events
        )
        records = {record.event_id: record for record in found}
        for event in events:
            self._judge_event(event, records.get(event["event_id"]), by_id[event["event_id"]])
        self._judge_order(events, by_id)
        damaged = current_ledger().deliveries.get_many(site.damaged)
        for record in damaged:
            self._require(record.cause == "fault", "lost", record.ref)
        self._judge_totals(len(events) + len(site.damaged), found + damaged)
        self._judge_pages(found + damaged, sentry, pagerduty)
        most = len(faults) * sum(share >= 1 for share, _ in DESTINATIONS.values()) * CONCURRENCY
        self._require(self.repeats <= most, "needless repeats", f"{self.repeats} in all")

    def _require(self, holds, problem, example):
        if not holds:
            self.problems[problem].append(example)
        return holds

    def _judge_event(self, event, record, requests):
        id, statuses = event["event_id"], [request.status for request in requests]
        if not self._require(record and record.state in ("delivered", "dead"), "lost", id):
            return
        history = [(a.attempt, a.status or a.reason) for a in record.attempts]
        story = f"{id}: {record.state} after {statuses}, {history}"
        lost = sum(attempt.reason == "worker lost" for attempt in record.attempts)
        self.lost_attempts += lost
        self._require(all(r.body == event["payload"] for r in requests), "other bytes", id)
        if record.state == "delivered":
            self._require(200 in statuses, "lost", story)
        else:
            self._require(
                statuses[-1:] in ([401], [404]) or record.used == MAX_ATTEMPTS, "lost", story
            )

        # One chain numbers its attempts in a row and keeps to its budget. A 2xx that comes after
        # its lease adds an entry, and ends the delivery while one more attempt may be in flight.
        late = [a for a in record.attempts if "after its lease" in (a.note or "")]
        counted = [a for a in record.attempts if a not in late and a.reason not in UNCHARGED]
        # A primary that is being replaced may grant a lease that its replica never hears of.
        shard = current_ledger().shards.number_of(record.lane)
        takeovers = [each for each in self._takeovers if shard in each[0]]
        at_failovers = sum(_is_at(request, takeovers) for request in requests)
        forgotten = max(min(len(requests) - record.tries - len(late), at_failovers), 0)
        self.forgotten += forgotten
        is_one_chain = (
            [attempt.attempt for attempt in counted] == list(range(1, record.tries + 1))
            and len(requests) <= record.tries + len(late) + forgotten
            and record.tries <= MAX_ATTEMPTS * (1 + record.replays)
            and sum(a.status in FINAL for a in counted) <= 1 + record.replays
        )
        self._require(is_one_chain, "two retry chains", story)

        # Sending an unconfirmed event again revives it if it has died meanwhile.
        repeated = [r for r in requests[:-1] if r.status in FINAL][record.replays :]
        self.repeats += len(repeated)
        is_excused = len(repeated) <= lost + forgotten
        is_excused &= all(_is_at(request, self._faults) for request in repeated)
        self._require(is_excused, "needless repeats", story)

    def _judge_order(self, events, by_id):
        latest = {}
        for event in events:
            if (line := event["ordering_key"]) and (requests := by_id[event["event_id"]]):
                self._require(latest.get(line, 0) <= requests[0].time, "out of order", line)
                latest[line] = requests[0].time

    def _judge_totals(self, accepted, records):
        totals = current_ledger().stats.totals()[Queue.WEBHOOKS]
        expected = Counter(record.state for record in records) + Counter(accepted=accepted)
        self._require(Counter(totals) == expected, "totals", f"{totals} against {dict(expected)}")
        audits = map(Audit, range(current_ledger().shards.count))
        for check in (check for audit in audits for check in audit.checks()):
            try:
                check()
            except (AssertionError, KeyError):
                self.problems["totals"].append(check.__name__)

    def _judge_pages(self, records, sentry, pagerduty):
        incidents = current_ledger().incidents.get_many(members("incidents"))
        causes = {(record.lane.text, record.cause) for record in records if record.state == "dead"}
        opened = [(i.stored_lane, i.cause) for i in incidents if i.open and not i.is_storm]
        self._require(Counter(opened) == Counter(causes), "pages", f"{opened} for {causes}")
        due = Counter(incident.id for incident in incidents if incident.open and not incident.storm)
        over = {incident.id for incident in incidents if incident.resolved_at}
        for keys in (
            [event["fingerprint"][0] for event in sentry.events],
            [alert["dedup_key"] for alert in pagerduty.alerts],
        ):
            # The sending job pages for itself when Redis is away.
            paged = Counter(k for k in keys if not k.endswith(":store") and k not in over)
            self._require(paged == due, "pages", f"{dict(paged)} for {list(due)}")
        for texts in (sentry.texts, pagerduty.texts):
            for incident in (i for i in incidents if i.open and i.lane):
                owner = OWNER if incident.stored_lane == OWNED else "on-call"
                is_named = any(incident.id in text and owner in text for text in texts)
                self._require(is_named, "pages", f"no page to {owner} names {incident.subject}")
