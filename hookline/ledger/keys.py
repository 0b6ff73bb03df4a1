"""Every Redis key that Hookline uses. Each starts with `key_prefix`; arguments follow a colon."""

from hookline import settings

KEYS = {
    # Deliveries. A ref is "destination|event id".
    "event": "hash per event id: destination -> its delivery record",
    "body": "string per event id and digest: the payload, held once",
    "body_shares": "hash: payload -> how many further deliveries use it",
    "staged": "string per call: a large payload on its way in; expires",
    "expiring": "sorted set: ended deliveries, by when they are forgotten",
    "job": "hash per source job: state -> count",
    "job_events": "sorted set per source job: its refs, by time accepted",
    # Scheduling. A lane is one destination, URL origin or sender.
    "lanes": "hash: lane -> its counts, pause, pace and breaker",
    "limits": "hash: lane -> its limits, as workers last read them from the settings",
    "fresh": "sorted set per lane: untried refs, by due time",
    "retry": "sorted set per lane: refs that wait for another attempt, by due time",
    "ready": "sorted set per queue: lanes, by when each may next be served",
    "oldest": "sorted set per queue: unpaused lanes, by the due time of their oldest event",
    "breakers": "set: lanes whose breaker is open",
    "line": "sorted set per lane and ordering key: refs that wait their turn",
    "line_heads": "hash: lane and ordering key -> the ref whose turn it is",
    "fallen": "sorted set per lane and ordering key: its dead letters, and its latest delivery",
    "leases": "sorted set: attempts in flight, by when their lease runs out",
    "grace": "string: no lease is taken back while it exists, after an outage; expires",
    "last_lease": "string per worker: its latest batch, for a repeated call; expires",
    "wake": "channel per queue: milliseconds until work is due",
    # Dead letters and pages.
    "dead": "sorted set: dead letters by time of death; also one per lane, job, class and incident",
    "incident": "string per incident: its record; expires 30 days after it resolves",
    "incidents": "sorted set: the last 30 days' incidents, by time opened",
    "open_incidents": "sorted set: unresolved incidents, by time opened",
    "gathering": "hash: lane and cause -> the incident that takes its deaths",
    "page": "hash per incident: the page, and the pagers that accepted it",
    # Operating.
    "format": "string: the format of what is stored, if it is past 1; older code then stops",
    "totals": "hash: queue and state -> count",
    "stats": "hash: histograms of attempt time and retry depth, and tallies by queue",
    "minute": "hash per minute: queue and result -> count; expires after a day",
    "workers": "sorted set: workers, by when each was last seen",
    "editions": "hash: worker -> a digest of the names in its settings",
    "seen": "hash: queue -> when a worker last served it",
    "turn": "string per chore: the process that is doing it; expires",
    "audit": "stream: what operators did, the latest 10,000 entries",
    "destinations": "hash: name -> a destination that was added at run time",
    "destinations_version": "stream: the names in `destinations` that changed, the latest 10,000",
    # Receiving and indexing.
    "refused": "per sender: the latest requests that were turned away",
    "tombstones": "per index: the version at which each deleted document was deleted",
    "trail": "per index and document: the latest events that touched it; expires",
    "stamps": "per index: the sender and delivery id of documents that cannot hold them",
    "handled": "hash per sender: entity -> the newest version that its handler has taken",
    "drift": "per index: its latest reconciliation",
    # kombu's own, for control commands and for messages that come by other Celery routes.
    "webhooks": "list: Celery messages that a worker has yet to move into the ledger",
    "_kombu": "kombu's bindings",
}


def key(name: str, *parts: str) -> str:
    if name not in KEYS:
        raise KeyError(f"{name} is not in the list of keys")
    return settings.current().key_prefix + ":".join((name, *parts))
