"""Settles ties, which are different documents at one version, by asking the source."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hookline.errors import StoreUnavailable
from hookline.ledger.leases import store_failure
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search import content, fields
from hookline.search.batch import MOVED, Batch, WritePath
from hookline.search.change import UNVERSIONED, Change, Document
from hookline.search.engines.base import CONFLICT, EngineFailure, Stored
from hookline.search.plan import STALE, TIE, Ties
from hookline.search.sources import TooLargeToSearch
from hookline.search.versions import covers

#: Fetches a document's current state from the source by id, or None if the source lacks it.
Refetch = Callable[[str], Change | None]

#: How often the source is asked about a document that other writers keep changing.
_MAX_FETCHES = 3
_NOTE = "a tie, refetched from the source"
_LAGGING = Outcome(
    StatusClass.SERVER, reason="refetch", error="the source is still behind the tied version"
)


def settle_from_source(
    writer: WritePath, refetch: Refetch, ties: Sequence[Change]
) -> dict[str, Outcome]:
    """Returns an outcome for each document. It is still a tie if the source had no answer."""
    outcomes = {change.id: CONFLICT for change in ties}
    pending = {change.id: change for change in ties}
    for _ in range(_MAX_FETCHES):
        try:
            settled = _settle(writer, refetch, pending)
        except EngineFailure as failure:
            return outcomes | dict.fromkeys(pending, failure.outcome)
        except StoreUnavailable as error:
            return outcomes | dict.fromkeys(pending, store_failure(error))
        outcomes |= {id: outcome for id, outcome in settled.items() if outcome is not MOVED}
        if not (pending := {id: tied for id, tied in pending.items() if settled[id] is MOVED}):
            break
    return outcomes


def _settle(writer: WritePath, refetch: Refetch, ties: dict[str, Change]) -> dict[str, Outcome]:
    # The index is read before the source, and each write is conditional on that read. Otherwise a
    # slow worker could overwrite another worker's later answer with its earlier one.
    held, outcomes, answers = writer.reader.get(list(ties)), {}, []
    for id, tied in ties.items():
        stored = held.get(id)
        if stored is None or not covers(tied.version, stored.version):
            outcomes[id] = STALE
        elif isinstance(answer := _answer(writer, refetch, tied, stored), Change):
            answers.append(answer)
        else:
            outcomes[id] = answer
    revisions = {id: stored.revision for id, stored in held.items()}
    return outcomes | write_fetched(writer, answers, revisions, _NOTE)


def write_fetched(
    writer: WritePath, changes: Sequence[Change], revisions: dict[str, str], note: str
) -> dict[str, Outcome]:
    """Writes what the source returned. A document that has left its revision is MOVED."""
    outcomes = Batch(writer, changes, Ties.SOURCE, revisions).run() if changes else []
    return {
        change.id: outcome if outcome is MOVED else replace(outcome, note=note)
        for change, outcome in zip(changes, outcomes, strict=True)
    }


def _answer(writer: WritePath, refetch: Refetch, tied: Change, stored: Stored) -> Change | Outcome:
    try:
        fetched = refetch(tied.id)
        row = content.decode(content.encode(fetched.document)) if fetched else None
    except TooLargeToSearch as error:
        return replace(TIE, note=str(error))
    except Exception as error:
        return Outcome(
            StatusClass.SERVER,
            reason="refetch",
            error=f"refetching a tie from the source raised {type(error).__name__}",
            excerpt=str(error)[:500],
        )
    if fetched is None or fetched.id != tied.id:
        return replace(TIE, note="the source returned no such document")
    # A sender may version its events rather than its objects. A row then has no version, or one
    # that can only be compared with the same field of the event's document.
    own = writer.mapping.version_in(tied.document or {})
    if fetched.version != UNVERSIONED and not covers(fetched.version, own or tied.version):
        return _LAGGING
    is_comparable = fetched.version != UNVERSIONED and own in (None, tied.version)
    document = row and _other_fields(row, stored.document, tied.document or {}) | row
    lost_in = writer.engine.vectors.lost_in
    if document and set(lost_in(document)) - set(lost_in(tied.document or {})):
        return replace(TIE, note="the source's answer would erase a vector that `_source` excludes")
    return replace(
        tied,
        version=fetched.version if is_comparable else tied.version,
        document=document,
        deleted=fetched.deleted,
    )


def _other_fields(row: Document, held: Document, incoming: Document) -> Document:
    """Chooses the values of the fields that the source does not give.

    They come from the one side that agrees with the source, or else from where both sides agree.
    """
    agreeing = [side for side in (held, incoming) if fields.agrees(side, row)]
    if len(agreeing) == 1:
        return agreeing[0]
    return {k: v for k, v in incoming.items() if k in held and fields.same_value(v, held[k])}
