"""`dead_letter`: takes each incident from the dead_letter queue to the terminal hook."""

import logging

from hookline.destinations.lookup import reread_settings
from hookline.ledger import current_ledger
from hookline.ledger.incidents import Notice
from hookline.paging.terminal import PageNotAccepted, terminal_hook
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.tasks.attempt import LedgerTask, ledger_task

logger = logging.getLogger("hookline.worker")

LONGEST_WAIT = 60


def _run(self: LedgerTask, *shown: object) -> str:
    """Sends one page. It is retried without limit, until every pager has accepted it."""
    reread_settings()
    record = self.lease.record
    notice = Notice.of(record)
    incident = current_ledger().incidents.get(notice.incident_id)
    try:
        if incident:
            terminal_hook(incident, resolve=notice.resolve)
    except PageNotAccepted as refusal:
        logger.warning("%s; it will be sent again", refusal)
        wait = min(max(2 ** min(record.used, 6), refusal.retry_after), LONGEST_WAIT)
        self.retry(countdown=wait, outcome=Outcome(StatusClass.SERVER, reason="pager"))
    return self.deliver()


dead_letter: LedgerTask = ledger_task("dead_letter")(_run)
