"""Remembers when reconciliations first saw the orphans that another indexer wrote.

Engines do not record when a document was written. Its version does not show that either, since a
row can be imported, published or committed long after its timestamp. So the only proof that such a
document is older than an export is that an earlier run saw it, just as it is now.
"""

from hashlib import blake2b

import msgspec

from hookline.ledger import current_ledger
from hookline.search import content
from hookline.search.engines.base import Stored


class Sightings:
    """Keeps at most `limit` of them, each in 33 bytes of Redis."""

    def __init__(self, index: str, limit: int) -> None:
        self._index, self._limit, self._now = index, limit, current_ledger().now()
        stored = current_ledger().indexes.sightings(index)
        self._earlier = msgspec.json.decode(stored, type=dict[str, int]) if stored else {}
        self._seen: dict[str, int] = {}

    def first_seen(self, stored: Stored) -> float:
        """Records the document, and returns when it was first seen in this state.

        The time is in seconds since 1970, by Redis's clock.
        """
        # On Algolia, another indexer's write leaves the revision as it was.
        state = content.encode([stored.id, stored.revision, content.digest(stored.document)])
        key = blake2b(state, digest_size=8).hexdigest()
        seen_at = self._earlier.get(key, self._now)
        if len(self._seen) < self._limit:
            self._seen[key] = seen_at
        return seen_at / 1000

    def save(self) -> None:
        """Replaces the earlier runs' sightings with this one's."""
        if self._seen != self._earlier:
            current_ledger().indexes.set_sightings(
                self._index, msgspec.json.encode(self._seen).decode()
            )
