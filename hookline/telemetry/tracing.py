"""OpenTelemetry tracing. Nothing of it is imported unless the host or an OTEL_* variable asks."""

import logging
import os
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hookline.telemetry.spans import Spans

logger = logging.getLogger("hookline.tracing")


def current_trace() -> dict[str, str] | None:
    """W3C `traceparent` and `tracestate`. Baggage is left behind, as it may be private."""
    context = sys.modules.get("opentelemetry.context")
    if context is None or not context.get_current():
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier or None


@cache
def spans() -> "Spans | None":
    if _variable("SDK_DISABLED") == "true":
        return None
    host_traces = _host_has_provider()
    if not (host_traces or _export_is_asked_for()):
        return None
    try:
        from hookline.telemetry.spans import Spans

        if host_traces:
            return Spans(None)
        from hookline.telemetry.otlp import otlp_provider

        return Spans(otlp_provider())
    except ImportError:
        logger.warning("not tracing: OTEL_* asks for it, so install hookline[otel]")
    except Exception as error:  # a bad variable must not stop deliveries; its text may be a key
        logger.warning("not tracing: check the OTEL_* variables (%s)", type(error).__name__)
    return None


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _host_has_provider() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    return bool(trace and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider))


def _export_is_asked_for() -> bool:
    if exporters := _variable("TRACES_EXPORTER"):
        asked = "otlp" in exporters
    else:
        asked = bool(
            _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
        )
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if asked and protocol not in ("", "http/protobuf"):
        logger.warning("not tracing: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf")
        return False
    return asked
