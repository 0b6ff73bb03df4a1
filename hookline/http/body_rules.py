"""Finding a failure that a receiver reports in the body of its answer, and not in the status."""

from hookline.http.response import RawResponse
from hookline.pipeline.decode import Undecodable, decode
from hookline.settings.destination import Endpoint
from hookline.settings.expressions import Expression, ExpressionFailed

#: How much of an answer's body the rules look at.
MAX_JUDGED_BYTES = 1 << 20
#: How much must be read from the wire for that, with the framing of a chunked body.
MAX_READ_BYTES = 2 * MAX_JUDGED_BYTES


class BodyRules:
    """An endpoint's `success_if` and `retry_if_body`."""

    def __init__(self, endpoint: Endpoint) -> None:
        text, condition = endpoint.retry_if_body, endpoint.success_if
        self._text = text.encode() if text else None
        self._condition = Expression(condition, "success_if") if condition else None

    def objection(self, response: RawResponse) -> str | None:
        """Why the attempt must be repeated, if it must. It quotes nothing from the answer."""
        body = response.body(MAX_JUDGED_BYTES + 1)
        if self._text and self._text in body:
            return "its body holds the text of retry_if_body"
        if not 200 <= response.status < 300:
            return None
        if len(body) > MAX_JUDGED_BYTES:
            return f"its body is over {MAX_JUDGED_BYTES:,} bytes" if self._condition else None
        if not response.complete:
            return "its body was cut short, so it may have reported a failure"
        if self._condition is None:
            return None
        try:
            answer = decode(None, body) if body.strip() else None
            return None if self._condition.holds(answer) else "success_if does not hold"
        except Undecodable:
            return "its body is not JSON, so success_if does not hold"
        except ExpressionFailed:
            return "success_if fails on its body"
