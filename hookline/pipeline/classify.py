"""Classifying a response: its status class, and the wait that it asks for."""

from collections.abc import Callable, Container, Mapping
from functools import lru_cache, partial
from http.client import responses

from hookline.pipeline.hints import longest_hint
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.pipeline.text import printable


def classify(
    status: int,
    *,
    has_retry_after: bool = False,
    success_statuses: Container[int] = (),
    retry_statuses: Container[int] = (),
    dead_statuses: Container[int] = (),
) -> StatusClass:
    """The class of a status.

    `has_retry_after` is true if any header asks for a wait. The lists of statuses are a
    destination's overrides.
    """
    if status in success_statuses:
        return StatusClass.SUCCESS
    if status in dead_statuses:
        return StatusClass.AUTH if status in (401, 403) else StatusClass.CONTRACT
    usual = _usual_class(status, has_retry_after)
    return StatusClass.SERVER if status in retry_statuses and not usual.transient else usual


@lru_cache(maxsize=256)
def successes(
    success: frozenset[int], retry: frozenset[int], dead: frozenset[int]
) -> frozenset[int]:
    """Every status that is a success under a destination's overrides."""
    class_of = partial(classify, success_statuses=success, retry_statuses=retry, dead_statuses=dead)
    return frozenset(n for n in range(1000) if class_of(n) is StatusClass.SUCCESS)


def _usual_class(status: int, has_retry_after: bool) -> StatusClass:
    if 200 <= status < 300:
        return StatusClass.SUCCESS
    if status in (408, 425):
        return StatusClass.TRANSPORT
    if status == 429 or (status == 403 and has_retry_after):
        return StatusClass.THROTTLED
    if status in (401, 403):
        return StatusClass.AUTH
    return StatusClass.CONTRACT if 300 <= status < 500 else StatusClass.SERVER


def status_outcome(
    status: int,
    headers: Mapping[str, str],
    now: float,
    duration_ms: int,
    classify: Callable[..., StatusClass] = classify,
) -> Outcome:
    """The outcome of a response that came at the Unix time `now`."""
    hint = longest_hint(status, headers, now)
    status_class = classify(status, has_retry_after=hint is not None and hint.is_request)
    if status_class is StatusClass.SUCCESS:
        return Outcome(status_class, status, duration_ms=duration_ms)
    return Outcome(
        status_class,
        status,
        error=f"HTTP {status} {responses.get(status, '')}".strip(),
        retry_after=None if hint is None else printable(hint.text[:64]),
        retry_after_seconds=None if hint is None else hint.seconds,
        duration_ms=duration_ms,
        no_effect=300 <= status < 500,
    )
