"""The pager of last resort: a line in the log."""

import logging

from hookline.paging.page import Page

logger = logging.getLogger("hookline.page")


class LogPager:
    name = "log"

    def trigger(self, page: Page) -> None:
        logger.critical("%s", page.text())

    def resolve(self, page: Page) -> None:
        logger.info("Resolved: %s", page.title())
