"""Whether all workers have the same destinations and senders in their settings.

While they differ, as in a rolling deployment, one that a worker lacks is not taken for removed.
"""

import hashlib
from functools import lru_cache

from hookline import settings
from hookline.ledger import reading
from hookline.settings import Settings


@lru_cache(maxsize=1)
def _edition_of(now: Settings) -> str:
    names = [sorted(section) for section in (now.destinations, now.senders, now.indexes)]
    return hashlib.sha256(repr(names).encode()).hexdigest()[:16]


def edition() -> str:
    return _edition_of(settings.current())


def workers_agree() -> bool:
    return reading.editions() <= {edition()}
