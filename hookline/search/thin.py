"""Writes for thin events, which only name a document: it is read whole from its source."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from hookline import settings
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.leases import store_failure
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search import content
from hookline.search.batch import MAX_RACES, MOVED
from hookline.search.change import UNVERSIONED, Change, InvalidChange
from hookline.search.engines.base import CONFLICT, EngineFailure, Stored, refused
from hookline.search.ties import Refetch, write_fetched
from hookline.search.versions import Order, compare, join
from hookline.search.writer import Writer

#: Seconds for which an attempt waits for a replica. A longer wait is left to a retry.
_LONGEST_WAIT = 10.0
_NOTE = "read from the source"
_ABSENT = Outcome(StatusClass.SUCCESS, reason="ignored", note="the source has no such document")
_LAGGING = Outcome(StatusClass.SERVER, reason="refetch", error="the source is behind the index")


def wait_for_replica(name: str, received_at: int) -> Outcome | None:
    """Waits until a source with a `lag` has what an event told of, or returns a request to retry.

    Read any sooner, it would give the earlier row or none, and no later event need correct that.
    """
    index = settings.current().indexes.get(name)
    if not (index and index.source and index.source.lag) or index.fetch:
        return None
    wait = index.source.lag - (current_ledger().now() - received_at) / 1000
    if wait > _LONGEST_WAIT:
        error = "the source may not have the change until its `lag` has passed"
        return replace(_LAGGING, error=error, retry_after_seconds=wait, no_effect=True)
    time.sleep(max(0, wait))
    return None


def write_from_source(writer: Writer, changes: Sequence[Change]) -> list[Outcome]:
    """Returns an outcome for each change. Those for one document share one read of the source."""
    if writer.refetch is None:
        raise SettingsError(f"indexes.{writer.name} has no `fetch` or source to refetch from")
    pending: dict[str, Change] = {}
    for change in changes:
        if (first := pending.setdefault(change.id, change)).version != change.version:
            versions = [each.version for each in (first, change) if each.version != UNVERSIONED]
            pending[change.id] = replace(first, version=join(versions[0], versions[-1]))
    outcomes: dict[str, Outcome] = {}
    try:
        for _ in range(MAX_RACES):
            done = _read_and_write(writer, writer.refetch, pending)
            outcomes |= {id: outcome for id, outcome in done.items() if outcome is not MOVED}
            if not (pending := {id: each for id, each in pending.items() if id not in outcomes}):
                break
    except EngineFailure as failure:
        outcomes |= dict.fromkeys(pending, failure.outcome)
    except StoreUnavailable as error:
        outcomes |= dict.fromkeys(pending, store_failure(error))
    return [outcomes.get(change.id, CONFLICT) for change in changes]


def _read_and_write(
    writer: Writer, refetch: Refetch, pending: dict[str, Change]
) -> dict[str, Outcome]:
    # A stock level may change while its product's version does not, so versions cannot order two
    # answers. The index is read first, and a write holds only if no other has come since.
    held, outcomes, answers = writer.reader.get(list(pending)), {}, []
    for id, change in pending.items():
        if isinstance(answer := _answer(refetch, change, held.get(id)), Change):
            answers.append(answer)
        else:
            outcomes[id] = answer
    revisions = dict.fromkeys(pending, "") | {id: stored.revision for id, stored in held.items()}
    outcomes |= write_fetched(writer, answers, revisions, _NOTE)
    settled = [answer for answer in answers if outcomes[answer.id] is not MOVED]
    writer.trail.add(settled, [outcomes[answer.id] for answer in settled])
    return outcomes


def _answer(refetch: Refetch, thin: Change, stored: Stored | None) -> Change | Outcome:
    try:
        fetched = refetch(thin.id)
        document = content.decode(content.encode(fetched.document)) if fetched else None
    except InvalidChange as error:
        return refused(f"its source's row cannot be used: {error}")
    except SettingsError as error:
        return Outcome.refused("settings", str(error))
    except Exception as error:
        summary = f"reading the document from its source raised {type(error).__name__}"
        return Outcome(StatusClass.SERVER, None, "refetch", summary, str(error)[:500])
    held = stored.version if stored else None
    if fetched is None:
        return replace(thin, version=held or 0, deleted=True) if stored else _ABSENT
    if fetched.id != thin.id:
        return refused("its source answered with the row of another id")
    version = fetched.version
    if version == UNVERSIONED:  # as with a sender that versions its events and not its objects
        known = [each for each in (thin.version, held) if each is not None and each != UNVERSIONED]
        if not known:
            return refused("neither the event nor its source's row has a version")
        version = join(known[0], known[-1])
    elif held is not None and compare(version, held) is Order.DOMINATED:
        return _LAGGING
    return replace(thin, version=version, document=document, deleted=fetched.deleted)
