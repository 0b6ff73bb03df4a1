"""Dead letters: filtering them, and replaying or discarding in bulk."""

from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hookline import dlq, operations
from hookline.dlq.listing import count_within
from hookline.dlq.selection import CLASSES
from hookline.errors import InvalidDestination, NotFound
from hookline.web.console.bulk import ACTIONS, Back, BulkTask, Task
from hookline.web.console.rendering import render
from hookline.web.console.request import ConsoleRequest, route
from hookline.web.rendering import PAGE, link
from hookline.web.request import redirect

#: Letters examined for one page. Two filters may each match many, and together none.
SCAN_LIMIT = 10_000
#: Letters examined to count the matches, unless the reader asks for a full count.
COUNT_SCAN_LIMIT = 100_000
_NAMES = ("destination", "status_class", "job", "incident")


def _typed(request: ConsoleRequest) -> dict[str, str]:
    return request.typed(*_NAMES, "since", "until")


def _filter(request: ConsoleRequest, refs: list[str] | None = None) -> dlq.Filter:
    destination, status_class, job, incident = (_typed(request)[name] or None for name in _NAMES)
    return dlq.Filter(
        destination=destination,
        status_class=status_class,
        job=job,
        incident=incident,
        since=request.time("since"),
        until=request.time("until"),
        refs=refs,
    )


def letters(request: ConsoleRequest) -> Response:
    cursor, mistake = request.number("cursor"), None
    try:
        where = _filter(request)
        with operations.partial_view():  # an incident in a shard that is down is no mistake
            found = dlq.list_letters(where, limit=PAGE, cursor=cursor, scan_limit=SCAN_LIMIT)
        if found.total is None:
            is_asked = "count" in request.fields
            found.total = dlq.count(where) if is_asked else count_within(where, COUNT_SCAN_LIMIT)
    except (NotFound, InvalidDestination) as error:
        found, mistake = dlq.Letters([], None, 0), str(error)
    return render(
        "letters",
        404 if mistake else 200,
        found=found,
        mistake=mistake,
        typed=_typed(request),
        cursor=cursor,
        classes=CLASSES,
        running=request.http.app.state.tasks.running(BulkTask),
    )


def propose(request: ConsoleRequest) -> Response:
    """Counts what a replay or discard would take, and changes nothing."""
    action, scope = request.text("action"), request.text("scope")
    if action not in ACTIONS:
        raise HTTPException(400, "The action must be replay or discard.")
    where = _filter(request, None if scope == "all" else request.fields.getlist("ref"))
    task = BulkTask(action, where, _back(request, where))
    request.http.app.state.tasks.add(task)
    return redirect(f"/bulk/{task.id}")


def _back(request: ConsoleRequest, where: dlq.Filter) -> Back:
    view = request.fields.get("view")
    if view == "event" and where.refs:
        ref = where.refs[0]
        return Back("the event", link("/event", id=ref.partition("|")[2], ref=ref))
    if view != "list" and where.incident:
        return Back("the incident", f"/incidents/{quote(where.incident, safe='')}")
    cursor = request.number("cursor")
    return Back("dead letters", link("/dead-letters", **_typed(request), cursor=cursor))


def _task(request: ConsoleRequest) -> Task:
    task: Task = request.http.app.state.tasks.get(request.http.path_params["id"])
    return task


def progress(request: ConsoleRequest) -> Response:
    task = _task(request)
    return render(task.template, task=task, stage=task.stage)  # read once: its thread may change it


def confirm(request: ConsoleRequest) -> Response:
    if (rate := request.number("rate")) == 0:
        raise HTTPException(400, "The rate must be at least 1, or empty for no limit.")
    (task := _task(request)).confirm(request.actor, rate)
    return redirect(f"/bulk/{task.id}")


def stop(request: ConsoleRequest) -> Response:
    (task := _task(request)).stop()
    return redirect(f"/bulk/{task.id}")


ROUTES = [
    route("GET", "/dead-letters", letters),
    route("POST", "/bulk", propose),
    route("GET", "/bulk/{id}", progress),
    route("POST", "/bulk/{id}/confirm", confirm),
    route("POST", "/bulk/{id}/stop", stop),
]
