"""The first screen."""

from starlette.responses import Response

from hookline import operations
from hookline.console.charts import SPANS, axis_top
from hookline.console.rendering import render
from hookline.console.visit import Visit, route
from hookline.operations.activity import activity


def overview(visit: Visit) -> Response:
    span = asked if (asked := visit.fields.get("span", "")) in SPANS else "1h"
    bars, minutes = SPANS[span]
    periods = activity(bars, minutes)
    return render(
        "overview",
        status=operations.status(limit=10),
        span=span,
        spans=SPANS,
        minutes=minutes,
        periods=periods,
        throughput_top=axis_top(max(p.sent + p.processed for p in periods)),
        failure_top=axis_top(max(max(p.failed, p.died) for p in periods)),
    )


ROUTES = [route("GET", "/", overview)]
