"""Search, an event's timeline, its payload, and a job's events."""

from contextlib import suppress
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from hookline import operations
from hookline.console.rendering import PAGE, link, render
from hookline.console.visit import Visit, redirect, route
from hookline.errors import NotFound
from hookline.operations import audit, browsing

#: Bytes of a payload that a screen shows. A download has them all.
_SHOWN = 200_000


def search(visit: Visit) -> Response:
    text = visit.fields.get("q", "").strip()
    links = {
        "event": link("/event", id=text),
        "job": link("/job", name=text),
        "incident": f"/incidents/{quote(text)}",
        "destination": link("/destination", name=text),
    }
    found = {kind: links[kind] for kind in browsing.search(text)} if text else {}
    if len(found) == 1:
        return redirect(*found.values())
    return render("search", 200 if found else 404, text=text, found=found)


def event(visit: Visit) -> Response:
    id, offset = visit.text("id"), visit.number("offset") or 0
    only = visit.fields.get("ref")
    history = operations.show(id)
    deliveries = [d for d in history.deliveries if d.ref == only] or history.deliveries
    return render(
        "event",
        id=id,
        history=history,
        deliveries=deliveries[offset : offset + PAGE],
        total=len(deliveries),
        offset=offset,
    )


def payload(visit: Visit) -> Response:
    """A POST, so that no link, preview or prefetch shows a payload."""
    ref = visit.text("ref")
    if (body := operations.payload(ref)) is None:
        raise NotFound("this payload is gone: it is dropped once delivered, discarded or erased")
    event_id = ref.partition("|")[2]
    audit.record("view payload", {"filter": {"event_id": event_id}}, visit.actor)
    if "download" in visit.fields:
        saved = {"Content-Disposition": 'attachment; filename="payload"'}
        return Response(body, headers=saved, media_type="application/octet-stream")
    shown = body[:_SHOWN]
    with suppress(msgspec.DecodeError, RecursionError):
        shown = msgspec.json.format(shown)
    text = shown[: 2 * _SHOWN].decode(errors="backslashreplace")
    is_cut = len(body) > _SHOWN or len(shown) > 2 * _SHOWN
    return render("payload", id=event_id, ref=ref, text=text, size=len(body), is_cut=is_cut)


def job(visit: Visit) -> Response:
    name, offset = visit.text("name"), visit.number("offset") or 0
    counts, events = operations.job_counts(name), operations.job_events(name, PAGE, offset)
    return render("job", name=name, counts=counts, events=events, offset=offset)


ROUTES = [
    route("GET", "/search", search),
    route("GET", "/event", event),
    route("POST", "/payload", payload),
    route("GET", "/job", job),
]
