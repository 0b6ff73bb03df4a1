"""The review queue, and settling one item."""

import json
from typing import cast

from starlette.responses import Response

from hookline.console.rendering import PAGE, render
from hookline.console.visit import Visit, redirect, route
from hookline.drift import review
from hookline.operations import audit
from hookline.search import content
from hookline.search.change import InvalidChange
from hookline.search.engine import EngineFailure


def queue(visit: Visit) -> Response:
    cursor = visit.number("cursor")
    found = review.list_items(limit=PAGE, cursor=cursor)
    return render("review", found=found, cursor=cursor, settled="settled" in visit.fields)


def item(visit: Visit, refusal: review.NotResolved | None = None) -> Response:
    shown = review.get_item(visit.text("ref"))
    audit.record("view documents", {"filter": {"event_id": shown.item.event_id}}, visit.actor)
    return render(
        "review_item",
        409 if refusal else 200,
        shown=shown,
        refusal=refusal,
        # A refused edit comes back as it was typed.
        draft=visit.fields.get("document") if refusal else None,
    )


def resolve(visit: Visit) -> Response:
    ref, token = visit.text("ref"), visit.text("token")
    choice = cast(review.Choice, visit.text("choice"))
    try:
        document = content.decode(visit.fields.get("document", "")) if choice == "edit" else None
        review.resolve(ref, choice, token, document=document, actor=visit.actor)
    except InvalidChange:
        return item(visit, review.NotResolved(_syntax_error(visit.fields.get("document", ""))))
    except review.NotResolved as refusal:
        return item(visit, refusal)
    except EngineFailure as failure:
        return item(visit, review.NotResolved(str(failure), failure.outcome.excerpt))
    return redirect("/review", settled=1)


def _syntax_error(text: str) -> str:
    """The standard parser, unlike the one that keeps numbers exact, names a line and column."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"the edit is not JSON. {error.msg}: line {error.lineno}, column {error.colno}"
    except (RecursionError, ValueError):
        pass
    return "the edit is nested too deeply, or holds a value that JSON cannot, such as NaN"


ROUTES = [
    route("GET", "/review", queue),
    route("GET", "/review/item", item),
    route("POST", "/review/item", resolve),
]
