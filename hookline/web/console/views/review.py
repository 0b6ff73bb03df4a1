"""The review queue, and settling one item or many."""

import json
from typing import cast

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hookline import settings
from hookline.drift import bulk_review, review, selection
from hookline.errors import HooklineError, NotFound
from hookline.ledger import current_ledger
from hookline.operations import audit
from hookline.search import content
from hookline.search.change import Document, InvalidChange
from hookline.search.engines.base import EngineFailure
from hookline.search.versions import version_text
from hookline.web.console.bulk import Back
from hookline.web.console.rendering import render, render_without_redis
from hookline.web.console.request import ConsoleRequest, route
from hookline.web.console.review_task import ReviewTask
from hookline.web.rendering import PAGE, link
from hookline.web.request import redirect

_FILTERS = ("index", "kind", "sender", "document_id")


def _typed(request: ConsoleRequest) -> dict[str, str]:
    return request.typed(*_FILTERS)


def _selection(request: ConsoleRequest, refs: list[str] | None = None) -> review.Selection:
    index, kind, sender, document_id = (text or None for text in _typed(request).values())
    return review.Selection(
        index=index, kind=kind, sender=sender, document_id=document_id, refs=refs
    )


def queue(request: ConsoleRequest) -> Response:
    cursor, mistake = request.number("cursor"), None
    try:
        found = review.list_items(where=_selection(request), limit=PAGE, cursor=cursor)
    except NotFound as error:
        found, mistake = review.Items([], None, 0), str(error)
    indexes = settings.current().indexes
    return render(
        "review",
        404 if mistake else 200,
        found=found,
        mistake=mistake,
        cursor=cursor,
        typed=_typed(request),
        indexes=indexes,
        has_source=any(i.fetch or (i.source and i.source.is_live) for i in indexes.values()),
        kinds=selection.KINDS,
        previous=_previous(request),
        running=request.http.app.state.tasks.running(ReviewTask),
    )


def item(request: ConsoleRequest) -> Response:
    try:
        return _item_page(request)
    except review.AlreadyResolved:
        return _redirect_to_next(request, "late")


def _item_page(request: ConsoleRequest, refusal: review.NotResolved | None = None) -> Response:
    shown = review.get_item(request.text("ref"))
    audit.record("view documents", {"filter": {"event_id": shown.item.event_id}}, request.actor)
    place = selection.cursor_of(shown.item.ref)
    return render(
        "review_item",
        409 if refusal else 200,
        shown=shown,
        refusal=refusal,
        # A refused edit comes back as it was typed.
        draft=request.fields.get("document") if refusal else None,
        version_text=version_text,
        typed=_typed(request),
        place=place,
        following=selection.next_after(_selection(request), place),
        previous=_previous(request),
    )


def resolve(request: ConsoleRequest) -> Response:
    ref, token = request.text("ref"), request.text("token")
    choice = cast(review.Choice, request.text("choice"))
    if choice == "discard" and "confirmed" not in request.fields:
        return render("review_confirm", form=dict(request.fields), typed=_typed(request))
    try:
        try:
            document = _parsed(request.fields.get("document", "")) if choice == "edit" else None
            review.resolve(ref, choice, token, document=document, actor=request.actor)
        except review.Overtaken:
            raise
        except review.NotResolved as refusal:
            return _item_page(request, refusal)
        except EngineFailure as failure:
            return _item_page(request, review.NotResolved(str(failure), failure.outcome.excerpt))
    except HooklineError as error:
        if choice == "edit":
            return _draft_page(request, error)
        if isinstance(error, review.AlreadyResolved):
            # A second click repeats the same person's choice.
            is_repeat = error.decision and error.decision[:2] == (request.actor, choice)
            return _redirect_to_next(request, "settled" if is_repeat else "late")
        if isinstance(error, review.Overtaken):
            return _redirect_to_next(request, "overtaken")
        raise
    return _redirect_to_next(request, "settled")


def _draft_page(request: ConsoleRequest, error: HooklineError) -> Response:
    """Shows the user's edit when its item cannot be shown. It needs neither Redis nor an engine."""
    is_closed = isinstance(error, NotFound | review.Overtaken)
    return render_without_redis(
        "review_draft",
        409 if is_closed else 503,
        form=dict(request.fields),
        typed=_typed(request),
        message=error.what_happened if isinstance(error, review.AlreadyResolved) else str(error),
        is_closed=is_closed,
    )


def _redirect_to_next(request: ConsoleRequest, how: str) -> Response:
    """Goes to the next item of the filter, or else the queue, which says `how` this one ended."""
    query = _typed(request) | {"after": request.text("ref"), "how": how}
    if following := selection.next_after(_selection(request), request.number("place")):
        return redirect("/review/item", ref=following, **query)
    return redirect("/review", **query)


def _previous(request: ConsoleRequest) -> dict[str, str] | None:
    """What became of the previous item. The text comes from the ledger, never from the URL."""
    ref = request.fields.get("after")
    record = current_ledger().deliveries.get(ref) if ref else None
    if record is None:
        return None
    ended = review.AlreadyResolved(record)
    name = (ended.decision and ended.decision.document_id) or f"event {record.event_id}"
    return {"how": request.fields.get("how", ""), "name": name, "words": ended.what_happened}


def _parsed(text: str) -> Document:
    try:
        document: Document = content.decode(text)
    except InvalidChange:
        raise review.NotResolved(_syntax_error(text)) from None
    return document


def _syntax_error(text: str) -> str:
    """The standard parser, unlike the one that keeps numbers exact, names a line and column."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"the edit is not JSON. {error.msg}: line {error.lineno}, column {error.colno}"
    except (RecursionError, ValueError):
        pass
    return "the edit is nested too deeply, or holds a value that JSON cannot, such as NaN"


def propose(request: ConsoleRequest) -> Response:
    """Counts what one choice would settle, and changes nothing."""
    choice = request.text("choice")
    if choice not in bulk_review.CHOICES:
        raise HTTPException(400, f"The choice must be one of {', '.join(bulk_review.CHOICES)}.")
    refs = None if request.text("scope") == "all" else request.fields.getlist("ref")
    back = Back("the review queue", link("/review", **_typed(request)))
    task = ReviewTask(choice, _selection(request, refs), back)
    request.http.app.state.tasks.add(task)
    return redirect(f"/bulk/{task.id}")


ROUTES = [
    route("GET", "/review", queue),
    route("GET", "/review/item", item),
    route("POST", "/review/item", resolve),
    route("POST", "/review/bulk", propose),
]
