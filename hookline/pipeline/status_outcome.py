"""The Outcome of an HTTP status and its Retry-After."""

import time
from collections.abc import Callable, Mapping
from http.client import responses

from hookline.pipeline.excerpt import printable
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.pipeline.retry_after import parse_retry_after


def status_outcome(
    status: int, headers: Mapping[str, str], classify: Callable[..., StatusClass], duration_ms: int
) -> Outcome:
    hint = headers.get("retry-after")
    seconds = None if hint is None else parse_retry_after(hint, time.time())
    status_class = classify(status, has_retry_after=seconds is not None)
    if status_class is StatusClass.SUCCESS:
        return Outcome(status_class, status, duration_ms=duration_ms)
    return Outcome(
        status_class,
        status,
        error=f"HTTP {status} {responses.get(status, '')}".strip(),
        retry_after=None if hint is None else printable(hint[:64]),
        retry_after_seconds=seconds,
        duration_ms=duration_ms,
        no_effect=300 <= status < 500,
    )
