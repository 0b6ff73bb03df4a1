"""Reading a Retry-After header, in the forms that servers really send."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime

#: Longer than any policy obeys. It keeps a number of any length finite.
_LONGEST = 10 * 365 * 86400.0
# A header that was sent twice arrives joined: "90, 3".
_SECONDS = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*(?:,.*)?")


def parse_retry_after(value: str, now: float) -> float | None:
    """The seconds to wait from the Unix time `now`, or None if the value is of no use."""
    if match := _SECONDS.fullmatch(value.strip()):
        return min(float(match[1]), _LONGEST)
    try:
        date = parsedate_to_datetime(value)
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError, IndexError):
        return None
    return min(seconds, _LONGEST) if seconds > 0 else None
