"""Template filters that the console and the portal share."""

from datetime import UTC, datetime

import msgspec
from markupsafe import Markup

from hookline.paging.wording import counted
from hookline.search import content
from hookline.settings.values import format_duration


def number(value: int) -> str:
    return f"{value:,}"


def duration(seconds: float) -> str:
    return format_duration(seconds if seconds < 1 else round(seconds))


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def ago(time: datetime | None) -> Markup:
    if time is None:
        return Markup('<span class="quiet">never</span>')
    seconds = (datetime.now(UTC) - time).total_seconds()
    span = duration(abs(seconds))
    words = "just now" if abs(seconds) < 1 else f"{span} ago" if seconds > 0 else f"in {span}"
    return Markup('<time title="{}">{}</time>').format(moment(time), words)


def prose(text: str) -> Markup:
    """Shows the text between backticks as code."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else p for i, p in parts)


def as_json(value: object, indent: int = 0) -> str:
    return msgspec.json.format(content.encode(value), indent=indent).decode()


_FILTERS = number, counted, duration, moment, ago, prose, as_json
FILTERS = {function.__name__: function for function in _FILTERS}
