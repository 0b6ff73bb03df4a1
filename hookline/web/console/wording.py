"""Template filters that only the console uses."""

import re

from markupsafe import Markup

from hookline.operations.incidents import IncidentSummary
from hookline.operations.memory import format_bytes

_WORDS = re.compile(r"\w+|\W")
_CAUSES = {
    "auth": "Credentials refused",
    "budget": "Out of retries",
    "review": "Needs review",
    "flushed": "Flushed by an operator",
    "disabled": "Destination disabled",
    "fault": "Fault in Hookline",
    "storm": "Many incidents at once",
}


def cause(stored: str) -> str:
    return _CAUSES.get(stored) or f"Rejected ({stored.removeprefix('contract:')})"


def headline(incident: IncidentSummary) -> str:
    return incident.headline or cause(incident.cause)


def marked(text: str, other: str | None) -> Markup:
    """Marks the words between where the two texts first and last differ."""
    ours, theirs = _WORDS.findall(text), _WORDS.findall(other or "")
    start = _shared_length(ours, theirs)
    end = len(ours) - _shared_length(ours[start:][::-1], theirs[start:][::-1])
    parts = ours[:start], ours[start:end], ours[end:]
    return Markup("{}<mark>{}</mark>{}").format(*map("".join, parts))


def _shared_length(ours: list[str], theirs: list[str]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return next(differences, min(len(ours), len(theirs)))


_FILTERS = cause, headline, marked
FILTERS = {function.__name__: function for function in _FILTERS} | {"bytes": format_bytes}
