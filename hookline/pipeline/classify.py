"""Which class an HTTP status belongs to."""

from collections.abc import Container

from hookline.pipeline.outcome import StatusClass


def classify(
    status: int,
    *,
    has_retry_after: bool = False,
    success_statuses: Container[int] = (),
    retry_statuses: Container[int] = (),
    dead_statuses: Container[int] = (),
) -> StatusClass:
    """`has_retry_after` is for a usable one. The other options are a destination's overrides."""
    if status in success_statuses:
        return StatusClass.SUCCESS
    if status in dead_statuses:
        return StatusClass.AUTH if status in (401, 403) else StatusClass.CONTRACT
    usual = _usual_class(status, has_retry_after)
    return StatusClass.SERVER if status in retry_statuses and not usual.transient else usual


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
