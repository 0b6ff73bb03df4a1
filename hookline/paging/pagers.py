"""Which pagers an owner's pages go to."""

from hookline.paging.base import Pager, PagerError
from hookline.paging.log import LogPager
from hookline.settings.paging import Paging

__all__ = ["Pager", "PagerError", "pagers_for"]


def pagers_for(paging: Paging, owner: str) -> list[Pager]:
    return [LogPager()]
