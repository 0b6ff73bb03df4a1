"""Keeping a new process from acting on a settings file that is only partly written."""

import logging
import time
from collections.abc import Callable

from hookline import settings
from hookline.destinations.lookup import reread_settings
from hookline.ledger import current_ledger
from hookline.settings.load import time_until_steady
from hookline.settings.outline import KeyPath, outline, sign_of_truncation

logger = logging.getLogger("hookline.settings")


def wait_for_whole_file(matters: Callable[[KeyPath], bool], *, sends: bool = False) -> None:
    """Waits while the settings file looks truncated.

    A new process has no earlier settings to compare the file with, so it uses the outline in the
    ledger. It compares only the keys for which `matters` is true, and reads Redis only if the file
    has just changed.
    """
    path, began, logged = settings.settings_path(), time.monotonic(), False
    while time_until_steady(path, began) and (earlier := current_ledger().deployment.outline()):
        before, after = (set(filter(matters, it)) for it in (earlier, outline(settings.current())))
        sign = sign_of_truncation(before, after, sends=sends)
        if not (sign and time_until_steady(path, began, sign)):
            return
        if not logged:
            logger.warning("%s %s; waiting in case it is only partly written", path, sign.why)
            logged = True
        time.sleep(0.2)
        reread_settings(older_than=0)
