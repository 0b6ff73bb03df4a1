"""Destinations and senders: their health, and pausing them."""

from starlette.responses import Response

from hookline import dlq, operations
from hookline.console.rendering import PAGE, render
from hookline.console.visit import Visit, redirect, route
from hookline.operations import browsing
from hookline.operations.names import lane_named

_GLIMPSE = 10


def destinations(visit: Visit) -> Response:
    offset = visit.number("offset") or 0
    found, senders, total = browsing.health_page(PAGE, offset)
    return render("destinations", destinations=found, senders=senders, offset=offset, total=total)


def destination(visit: Visit) -> Response:
    lane = lane_named(visit.text("name"))
    health = operations.health_of(lane)
    is_sender = isinstance(health, operations.SenderHealth)
    return render(
        "destination",
        lane=lane,
        health=health,
        is_sender=is_sender,
        waiting=browsing.waiting(lane, _GLIMPSE),
        letters=dlq.list_letters(dlq.Filter(destination=lane), limit=_GLIMPSE).letters,
        refusals=browsing.latest_refusals(health.name, _GLIMPSE) if is_sender else [],
    )


def pause(visit: Visit) -> Response:
    state = operations.pause(visit.text("name"), actor=visit.actor)
    return redirect("/destination", name=state.destination)


def resume(visit: Visit) -> Response:
    state = operations.resume(visit.text("name"), actor=visit.actor)
    return redirect("/destination", name=state.destination)


ROUTES = [
    route("GET", "/destinations", destinations),
    route("GET", "/destination", destination),
    route("POST", "/pause", pause),
    route("POST", "/resume", resume),
]
