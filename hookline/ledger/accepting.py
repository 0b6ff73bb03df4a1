"""The transition into the ledger: store an event and queue it, in one step."""

import hashlib
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import msgspec

from hookline import settings
from hookline.ledger.calls import LedgerScript, new_token
from hookline.ledger.keys import key
from hookline.ledger.records import Envelope, Queue
from hookline.ledger.script import Command
from hookline.pipeline.outcome import Outcome

#: Larger payloads never pass through Lua, which would copy and hash them while Redis waits.
INLINE_BYTES = 16 * 1024
#: Due work is stalled once no worker has been seen for this many milliseconds.
WORKER_SILENCE = 300_000

_accept = LedgerScript("accept")


class Answer(Enum):
    STORED = b"stored"
    DUPLICATE = b"duplicate"
    CONFLICT = b"conflict"
    FULL = b"full"


_ANSWERS = {answer.value: answer for answer in Answer}
_REFUSALS = (Answer.CONFLICT, Answer.FULL)


class Stillborn(msgspec.Struct):
    """Why an event is a dead letter from the start."""

    cause: str
    outcome: Outcome


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """An event, less its payload. `Record` explains the fields that it shares."""

    destination: str
    event_id: str
    lane: str
    queue: Queue
    max_backlog: int
    job: str | None = None
    policy: str | None = None
    ordering_key: str | None = None
    content_type: str = "application/json"
    envelope: Envelope | None = None
    #: When it falls due, in milliseconds: from now, or since the epoch.
    countdown: int | None = None
    eta: int | None = None
    #: True makes any repeat of the id a duplicate, whatever its bytes or state.
    once: bool = False
    stillborn: Stillborn | None = None
    # `accept` fills in the rest.
    digest: str = ""
    size: int = -1
    staged: str | None = None
    body_number: int | None = None


class Accepted(NamedTuple):
    answers: list[Answer]
    #: True, for one caller a minute, if no worker has served the queue for five minutes.
    unattended: bool


def accept(
    events: Sequence[tuple[Entry, bytes]],
    *,
    stop_at_refusal: bool = False,
    token: str | None = None,
    **options: Any,
) -> Accepted:
    """Stores up to a few hundred events in one round trip. `options` are `Script`'s."""
    token = token or new_token()
    staging: list[Command] = []
    bodies, last_body, last_id = [], None, ""
    for entry, body in events:
        # One event's payload goes once, however many destinations in a row it is for.
        if body is not last_body or entry.event_id != last_id:
            digest, staged = hashlib.sha256(body).hexdigest()[:32], None
            if len(body) > INLINE_BYTES:
                staged = key("staged", token, str(len(staging)))
                staging.append(("SET", staged, body, "EX", 60))
            else:
                bodies.append(body)
        entry.digest, entry.size, entry.staged = digest, len(body), staged
        entry.body_number = None if staged else len(bodies)
        last_body, last_id = None if entry.stillborn else body, entry.event_id
    args = {
        "token": token,
        "events": [entry for entry, _ in events],
        "stop_at_refusal": stop_at_refusal,
        "worker_silence": WORKER_SILENCE,
    }
    replicas = settings.current().wait_for_replicas
    reply = _accept.run(args, *bodies, before=staging, replicas=replicas, **options)
    answers, unattended = [_ANSWERS[answer] for answer in reply[1:]], bool(reply[0])
    if len(answers) < len(events) and not (stop_at_refusal and answers[-1] in _REFUSALS):
        rest = events[len(answers) :]
        more = accept(rest, stop_at_refusal=stop_at_refusal, token=f"{token}+", **options)
        return Accepted(answers + more.answers, unattended or more.unattended)
    return Accepted(answers, unattended)
