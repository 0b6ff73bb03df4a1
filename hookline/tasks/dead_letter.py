"""`dead_letter`: takes each incident from the dead_letter queue to the terminal hook."""

import logging

from hookline.ledger import reading
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.targets.lookup import reread_settings
from hookline.tasks.base import LedgerTask, ledger_task
from hookline.tasks.terminal import PageNotAccepted, terminal_hook

logger = logging.getLogger("hookline.worker")

LONGEST_WAIT = 60


def _run(self: LedgerTask, *shown: object) -> str:
    """A page has no budget: it is sent again until every pager has accepted it."""
    reread_settings()
    notice = self.lease.record
    incident = reading.incident(notice.event_id.removeprefix("incident:"))
    try:
        if incident:
            terminal_hook(incident, resolve=notice.destination == "hookline:resolve")
    except PageNotAccepted as refusal:
        logger.warning("%s; it will be sent again", refusal)
        wait = min(max(2 ** min(notice.used, 6), refusal.retry_after), LONGEST_WAIT)
        self.retry(countdown=wait, outcome=Outcome(StatusClass.SERVER, reason="pager"))
    return self.deliver()


dead_letter: LedgerTask = ledger_task("dead_letter")(_run)
