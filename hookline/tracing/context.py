"""Taking the trace context of the job that enqueues an event."""

import sys


def current_trace() -> dict[str, str] | None:
    """W3C `traceparent` and `tracestate`. Baggage is left behind, as it may be private."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or trace.get_current_span() is trace.INVALID_SPAN:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier or None
