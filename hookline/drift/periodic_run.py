"""One periodic run: python -m hookline.drift.periodic_run INDEX TOKEN"""

import os
import sys
import threading
import time

import msgspec

from hookline import settings
from hookline.drift.periodic import LOCK_TTL, Result, alert
from hookline.drift.report import Report
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.records import as_time
from hookline.settings.source import Source
from hookline.settings.values import format_duration


def main(index: str, token: str) -> None:
    limit = (settings.current().indexes[index].source or Source()).timeout
    threading.Thread(target=_renew_lock, args=(index, token, limit), daemon=True).start()
    try:
        # This import is slow, so it waits until the lock is being renewed.
        from hookline.drift.reconcile import reconcile

        # Trusting ids is safe here: the run deletes nothing, and a person reviews each orphan.
        report = reconcile(index, apply=True, orphans="review", trust_ids=True)
    except HooklineError as error:
        _finish(index, token, error=str(error))
    except Exception as error:
        # Only the error's type is reported, because its message may quote a document.
        _finish(index, token, error=f"it raised {type(error).__name__}")
    else:
        _finish(index, token, report)


def _renew_lock(index: str, token: str, limit: float) -> None:
    deadline = time.monotonic() + limit
    try:
        while current_ledger().indexes.renew_run_lock(index, token, LOCK_TTL):
            if time.monotonic() > deadline:
                _finish(index, token, error=f"it passed its `timeout` of {format_duration(limit)}")
                break
            time.sleep(1)
    except StoreUnavailable:
        pass
    # Exit at once: another worker may now start a run, and the main thread may be stuck reading the
    # source.
    os._exit(1)


def _finish(index: str, token: str, report: Report | None = None, error: str | None = None) -> None:
    result = Result(as_time(current_ledger().now()), report, error)
    # The page comes first: if this process dies in between, the run is made again.
    alert(index, result.trouble)
    current_ledger().indexes.finish_run(index, token, msgspec.json.encode(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
