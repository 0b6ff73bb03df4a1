"""Whose problem a dead letter is, and what to do about it."""

from typing import NamedTuple

from hookline.pipeline.decide import OUT_OF_BUDGET
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.settings import Sender, Target

OURS = "ours"
RECEIVER = "the receiver's"
EITHER = "ours or the receiver's"
NETWORK = "the receiver's or the network's"


_FORCE = "out of order with `hookline dlq replay EVENT_ID --force`"
#: For a dead letter, and for an incident that has such letters.
OVERTAKEN = (
    "A later event with its ordering key has been delivered, so a replay skips it. "
    f"Discard it, or send it {_FORCE}."
)
SOME_OVERTAKEN = (
    "A replay skips the letters that a later event with their ordering key has overtaken: "
    f"discard those, or send one {_FORCE}."
)


class Advice(NamedTuple):
    #: Completes "The problem is …".
    whose: str
    next_action: str


def _fix(whose: str, what_happened: str, fix: str) -> Advice:
    return Advice(whose, f"{what_happened}. {fix}, then replay.")


_REDIRECT = _fix(
    OURS, "The receiver redirects, which is never followed", "Update the URL to the final address"
)
_REJECTED = _fix(
    EITHER,
    "The receiver rejected the request",
    "Read its answer in the event's history. If the payload is wrong, send a corrected event; "
    "if the receiver is, have it fixed",
)
_THROTTLED = _fix(
    EITHER, "The receiver kept throttling", "Set a rate_limit that it accepts or ask for more quota"
)
_SERVER = _fix(RECEIVER, "The receiver kept failing", "Tell its owner and wait for the repair")
_UNKNOWN = _fix(
    OURS,
    "A worker was lost or failed mid-attempt, so the event may have arrived",
    "Look in the workers' logs for crashes and out-of-memory kills",
)
_UNREACHABLE = _fix(NETWORK, "The receiver could not be reached", "Check that it is up")

_BY_CAUSE = {
    "auth": _fix(
        OURS, "The receiver refused our credentials", "Correct the secret, token or permissions"
    ),
    "review": Advice(OURS, "It could not be applied safely. Settle it with `hookline review`."),
    "fault": Advice(
        OURS,
        "Hookline could not handle its stored record, and it may have arrived. Its history has the "
        "error. Replay it or, if its payload is gone, send it again.",
    ),
    "flushed": Advice(
        OURS, "An operator flushed it. Replay it when the destination is ready, or discard it."
    ),
    "disabled": Advice(
        EITHER,
        "Its destination was disabled while it waited. Once the receiver works, run "
        "`hookline enable` and replay; or discard.",
    ),
    "contract:404": _fix(
        EITHER, "The receiver has nothing at this URL", "Check and update the URL"
    ),
    "contract:405": _fix(
        EITHER, "This URL does not take the method", "Check the `url` and `method`"
    ),
    "contract:410": Advice(
        OURS,
        "The receiver has retired this URL. Update the URL and replay, or discard. "
        "`hookline disable` stops further events, as `disable_after` does by itself.",
    ),
    "contract:413": Advice(
        EITHER,
        "The payload is too large for the receiver. Send a smaller event, "
        "or have its limit raised and replay.",
    ),
    "contract:415": Advice(
        OURS, "The receiver does not take this content type. Send the event with one that it does."
    ),
    "contract:address": _fix(
        OURS,
        "The URL leads to an address that is not public",
        "Correct the URL or, if you trust that address, add its network to allow_networks",
    ),
    "contract:url": Advice(
        OURS,
        "The URL needs a value that this event lacks or cannot give; its history names it. "
        "Correct the URL and replay, or send a corrected event under the same id.",
    ),
    "contract:removed": Advice(
        OURS,
        "Its destination or sender is no longer in the settings. "
        "Put that back and replay, or discard. "
        "The letters of a removed run-time destination can only be exported or discarded.",
    ),
    "contract:settings": _fix(
        OURS,
        "A worker could not use a secret, URL or policy",
        "Run `hookline doctor` where the workers run and fix what it names",
    ),
    "contract:unreadable": Advice(
        "the producer's",
        "The message could not be understood. Fix what produced it, send it again, "
        "and discard this one.",
    ),
    "contract:conflict": Advice(
        "the producer's",
        "A transaction committed an event whose id was already in use with another payload. "
        "Replay it to send it under this derived id, or discard it.",
    ),
    "contract:outbox": _fix(
        OURS, "A transaction committed an event that was refused", "Fix what its history names"
    ),
    "contract:undecodable": Advice(
        "the sender's",
        "The body cannot be decoded, so a replay cannot help. The last attempt's error says why. "
        "Have the sender correct that, and discard this one.",
    ),
    "contract:version": _fix(
        OURS, "The event has no usable version", "Correct the sender's `version` or `version_unit`"
    ),
    "contract:filter": _fix(
        OURS,
        "Its route's `filter` failed on it, as a function does on a missing field",
        "Correct the filter, as in `labels && contains(labels, 'bug')`",
    ),
    "contract:forward": _fix(
        OURS, "It could not be queued for its route's destination", "Fix what its history names"
    ),
    "contract:unwritten": _fix(
        OURS,
        "The handler wrote to an index, and the change tied or was refused",
        "Read why in its history; set the index's `fetch` or `ties`, or fix the document",
    ),
    "contract:erased": Advice(OURS, "Its payload was erased, so it cannot be sent. Discard it."),
    "contract:rejected": _fix(
        OURS, "The handler refused the event", "Read why in its history and fix the handler"
    ),
}

_BY_REASON = {
    "dns": _fix(EITHER, "The host name does not resolve", "Check the URL's spelling and its DNS"),
    "tls": _fix(
        EITHER,
        "No trusted TLS connection could be made",
        "Have the receiver's certificate fixed, or set ca_file for a private CA "
        "and client_cert if it wants one",
    ),
    "timeout": _fix(
        NETWORK,
        "The receiver did not answer in time, and may have acted on the event",
        "Check its health or raise the destination's timeout",
    ),
    "refused": _fix(
        RECEIVER, "Nothing listens at the receiver's port", "Check the port and that it is running"
    ),
    "reset": _fix(
        NETWORK,
        "The connection closed without an answer, and the event may have arrived",
        "Check the logs of the receiver and its load balancer",
    ),
    "body": _fix(
        EITHER,
        "The receiver's answers kept reporting a failure in their body",
        "Read them in the event's history, and check `success_if` and `retry_if_body`",
    ),
    "protocol": _fix(EITHER, "The answer was not HTTP", "Check the URL's scheme and port"),
    "proxy": _fix(OURS, "The proxy did not pass the request on", "Check the proxy and its rules"),
    "oauth2": _fix(EITHER, "No OAuth2 token could be fetched", "Check token_url and its server"),
}

# Failures on Hookline's side. The advice is the same for a webhook, a handler or an index.
_BY_OWN_FAULT = {
    "fault": _fix(OURS, "Hookline itself failed", "Find the traceback in the workers' logs"),
    "redis": _fix(OURS, "Redis failed during the attempt", "Run `hookline doctor`"),
    "refetch": _fix(OURS, "A tie could not be refetched", "Repair the index's `fetch` or source"),
    "worker lost": _UNKNOWN,
}

_ENGINE_REFUSED = _fix(
    OURS,
    "The search engine refused the request",
    "Read its answer in the event's history, and correct the index's `url`, `name` or credentials",
)
_ENGINE_FAILED = _fix(
    OURS, "The search engine kept failing", "Check its health, disk and write blocks"
)
_SOURCE_FAILED = _fix(
    OURS, "The index's source kept failing, or lags", "Check its `fetch` function or database"
)
_BACKLOG_FULL = _fix(
    EITHER, "Its route's destination stayed at `max_backlog`", "Let that destination catch up"
)
_HANDLER_FAILED = _fix(
    OURS,
    "The handler kept failing or ran past its `timeout`",
    "Read why in the event's history and fix the handler",
)

_BY_CLASS = {
    StatusClass.THROTTLED: _THROTTLED,
    StatusClass.SERVER: _SERVER,
    StatusClass.UNKNOWN: _UNKNOWN,
}


def advise(cause: str, last: Outcome | None, target: Target | None = None) -> Advice:
    """`last` is the outcome of the last attempt, if any was made."""
    if cause == OUT_OF_BUDGET and last and last.reason in _BY_OWN_FAULT:
        return _BY_OWN_FAULT[last.reason]
    if isinstance(target, Sender):
        if cause == OUT_OF_BUDGET:
            if target.destination:
                return _BACKLOG_FULL
            if last and last.reason == "refetch":
                return _SOURCE_FAILED
            return _ENGINE_FAILED if target.index else _HANDLER_FAILED
        if cause == "auth" or cause[-1].isdigit():
            return _ENGINE_REFUSED
    if cause in _BY_CAUSE:
        return _BY_CAUSE[cause]
    if cause != OUT_OF_BUDGET:
        return _REDIRECT if cause.startswith("contract:3") else _REJECTED
    if last is None:
        return _fix(
            RECEIVER, "Its deadline passed while the destination was down", "Wait for the repair"
        )
    return _BY_REASON.get(last.reason or "") or _BY_CLASS.get(last.status_class, _UNREACHABLE)
