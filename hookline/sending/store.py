"""The one door into the ledger, for outbound and inbound events. It notices what no worker can."""

from collections.abc import Sequence
from typing import Any

from hookline.errors import StoreUnavailable
from hookline.ledger import journal
from hookline.ledger.accepting import Answer, Entry, accept
from hookline.tasks import alarms


def store(events: Sequence[tuple[Entry, bytes]], **options: Any) -> list[Answer]:
    """`options` are those of `accept`."""
    try:
        answers, unattended = accept(events, **options)
    except StoreUnavailable as error:
        alarms.cannot_store(error)
        raise
    alarms.can_store()
    if unattended:
        alarms.in_background(alarms.watch_for_stall)
    if journal.is_heard():
        for (entry, _), answer in zip(events, answers, strict=False):
            if answer is Answer.STORED:
                journal.announce_accepted(entry)
    return answers
