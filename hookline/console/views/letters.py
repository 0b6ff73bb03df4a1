"""Dead letters: filtering them, and replaying or discarding in bulk."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hookline import dlq
from hookline.console.bulk import ACTIONS, BulkTask
from hookline.console.rendering import PAGE, render
from hookline.console.visit import Visit, redirect, route
from hookline.dlq.selection import CLASSES
from hookline.errors import InvalidDestination, NotFound

#: Letters examined for one page. Two filters may each match many, and together none.
REACH = 10_000
_NAMES = ("destination", "status_class", "job", "incident")


def _typed(visit: Visit) -> dict[str, str]:
    return {name: visit.fields.get(name, "").strip() for name in (*_NAMES, "since", "until")}


def _filter(visit: Visit, refs: list[str] | None = None) -> dlq.Filter:
    destination, status_class, job, incident = (_typed(visit)[name] or None for name in _NAMES)
    return dlq.Filter(
        destination=destination,
        status_class=status_class,
        job=job,
        incident=incident,
        since=visit.time("since"),
        until=visit.time("until"),
        refs=refs,
    )


def letters(visit: Visit) -> Response:
    cursor, mistake = visit.number("cursor"), None
    try:
        found = dlq.list_letters(_filter(visit), limit=PAGE, cursor=cursor, reach=REACH)
    except (NotFound, InvalidDestination) as error:
        found, mistake = dlq.Letters([], None, 0), str(error)
    return render(
        "letters",
        404 if mistake else 200,
        found=found,
        mistake=mistake,
        typed=_typed(visit),
        cursor=cursor,
        classes=CLASSES,
        running=visit.request.app.state.tasks.running(),
    )


def propose(visit: Visit) -> Response:
    """Counts what a replay or discard would take, and changes nothing."""
    action, scope = visit.text("action"), visit.text("scope")
    if action not in ACTIONS:
        raise HTTPException(400, "The action must be replay or discard.")
    task = BulkTask(action, _filter(visit, None if scope == "all" else visit.fields.getlist("ref")))
    visit.request.app.state.tasks.add(task)
    return redirect(f"/bulk/{task.id}")


def _task(visit: Visit) -> BulkTask:
    task: BulkTask = visit.request.app.state.tasks.get(visit.request.path_params["id"])
    return task


def progress(visit: Visit) -> Response:
    task = _task(visit)
    return render("bulk", task=task, stage=task.stage)  # read once: its thread may change it


def confirm(visit: Visit) -> Response:
    (task := _task(visit)).confirm(visit.actor)
    return redirect(f"/bulk/{task.id}")


def stop(visit: Visit) -> Response:
    (task := _task(visit)).stop()
    return redirect(f"/bulk/{task.id}")


ROUTES = [
    route("GET", "/dead-letters", letters),
    route("POST", "/bulk", propose),
    route("GET", "/bulk/{id}", progress),
    route("POST", "/bulk/{id}/confirm", confirm),
    route("POST", "/bulk/{id}/stop", stop),
]
