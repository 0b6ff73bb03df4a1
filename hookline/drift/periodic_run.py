"""One periodic run: python -m hookline.drift.periodic_run INDEX TOKEN"""

import os
import sys
import threading
import time
from pathlib import Path

import msgspec

from hookline import settings
from hookline.drift.periodic import LOCK_LIFE, Result, lock_of
from hookline.drift.report import Report
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import reading
from hookline.ledger.journal import as_time
from hookline.ledger.keys import key
from hookline.ledger.script import Script
from hookline.settings.source import Source
from hookline.settings.values import format_duration

_SCRIPT = Script(Path(__file__).with_name("lock.lua"))


def main(index: str, token: str) -> None:
    limit = (settings.current().indexes[index].source or Source()).timeout
    threading.Thread(target=_keep_lock, args=(index, token, limit), daemon=True).start()
    try:
        from hookline.drift.reconcile import reconcile  # slow, so only once the lock is kept

        # It deletes nothing, and a person sees each orphan, so no id can do harm.
        report = reconcile(index, apply=True, orphans="review", trust_ids=True)
    except HooklineError as error:
        _finish(index, token, error=str(error))
    except Exception as error:  # whose message may quote a document
        _finish(index, token, error=f"it raised {type(error).__name__}")
    else:
        _finish(index, token, report)


def _keep_lock(index: str, token: str, limit: float) -> None:
    deadline = time.monotonic() + limit
    try:
        while _SCRIPT(lock_of(index), token, LOCK_LIFE, patience=LOCK_LIFE / 2000):
            if time.monotonic() > deadline:
                _finish(index, token, error=f"it passed its `timeout` of {format_duration(limit)}")
                break
            time.sleep(1)
    except StoreUnavailable:
        pass
    os._exit(1)  # another worker may start now, and the main thread may hang in the source


def _finish(index: str, token: str, report: Report | None = None, error: str | None = None) -> None:
    result = msgspec.json.encode(Result(as_time(reading.now()), report, error))
    _SCRIPT(lock_of(index), token, 0, key("drift", index), result)


if __name__ == "__main__":
    main(*sys.argv[1:])
