"""From a template and its values to a response."""

from typing import Any

from starlette.responses import HTMLResponse

from hookline import dlq, settings
from hookline.ledger import LaneId, current_ledger
from hookline.operations import partial_view, whats_missing
from hookline.web.console.wording import FILTERS
from hookline.web.rendering import templates_of

_templates = templates_of("hookline.web.console", sender_lane=LaneId.sender)
_templates.filters.update(FILTERS)


def load_templates() -> None:
    """Compiles them all, so that no view is slow the first time."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, status_code: int = 200, /, **values: Any) -> HTMLResponse:
    with partial_view():
        badges = {
            "incidents": current_ledger().incidents.count_open(),
            "dead-letters": dlq.count(),
            "review": dlq.count(dlq.Filter(status_class="review")),
        }
        missing = whats_missing()
    return _respond(template, status_code, values | {"badges": badges, "missing": missing})


def render_without_redis(template: str, status_code: int, /, **values: Any) -> HTMLResponse:
    return _respond(template, status_code, values | {"badges": {}, "missing": None})


def render_problem(status_code: int, title: str, message: str) -> HTMLResponse:
    return render_without_redis(
        "problem", status_code, title=title, message=message, code=status_code
    )


def _respond(template: str, status_code: int, values: dict[str, Any]) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html")
    return HTMLResponse(
        page.render(values, environment=settings.current().environment), status_code
    )
