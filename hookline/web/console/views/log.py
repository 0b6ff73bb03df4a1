"""The delivery log, and resending from it."""

from datetime import timedelta
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hookline import operations
from hookline.errors import InvalidDestination, NotFound
from hookline.ledger.records import State
from hookline.operations import LogFilter, LogPage
from hookline.operations.names import within_tenant
from hookline.web.console.bulk import Back
from hookline.web.console.charts import attempt_charts
from hookline.web.console.rendering import render
from hookline.web.console.request import ConsoleRequest, route
from hookline.web.console.resend_task import ResendTask
from hookline.web.rendering import PAGE, link
from hookline.web.request import redirect

_NAMES = ("destination", "sender", "tenant", "job", "event_type", "state")


def _typed(request: ConsoleRequest) -> dict[str, str]:
    return request.typed(*_NAMES, "since", "until")


def _filter(request: ConsoleRequest) -> LogFilter:
    names: dict[str, Any] = {name: _typed(request)[name] or None for name in _NAMES}
    return LogFilter(**names, since=request.time("since"), until=request.time("until"))


def log(request: ConsoleRequest) -> Response:
    where, cursor = _filter(request), request.fields.get("cursor") or None
    lane = where.destination or (where.sender and "sender:" + where.sender.removeprefix("sender:"))
    found, charts, mistake = LogPage([], None), None, None
    try:
        found = operations.log(where, limit=PAGE, cursor=cursor)
        if lane and not cursor:
            lane = within_tenant(where.tenant, lane)[1] or lane
            charts = attempt_charts(lane, request.fields.get("span"))
    except (NotFound, InvalidDestination) as error:
        mistake = str(error)
    return render(
        "log",
        404 if mistake else 200,
        found=found,
        charts=charts,
        mistake=mistake,
        typed=_typed(request),
        cursor=cursor,
        states=[state.value for state in State],
        running=request.http.app.state.tasks.running(ResendTask),
    )


def propose(request: ConsoleRequest) -> Response:
    """Counts what a resend would take, and changes nothing."""
    tasks = request.http.app.state.tasks
    if earlier := request.fields.get("rest_of"):
        if not isinstance(stopped := tasks.get(earlier), ResendTask):
            raise HTTPException(400, "That task is not a resend.")
        task = stopped.rest()
    elif ref := request.fields.get("ref"):
        # An id can be used again. The time says which of its deliveries the page showed.
        since = request.time("created_at")
        until = since and since + timedelta(milliseconds=1)
        back = Back("the event", link("/event", id=ref.partition("|")[2], ref=ref))
        task = ResendTask(LogFilter(refs=[ref], since=since, until=until), back)
    elif (where := _filter(request)) == LogFilter():
        raise HTTPException(400, "Filter the log first, to say what to resend.")
    else:
        task = ResendTask(where, Back("the log", link("/log", **_typed(request))))
    tasks.add(task)
    return redirect(f"/bulk/{task.id}")


ROUTES = [route("GET", "/log", log), route("POST", "/resend", propose)]
