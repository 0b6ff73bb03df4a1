"""The senders that stand for Hookline's own writers to an index: change capture and reconcile."""

import secrets

from hookline import settings
from hookline.settings import Sender, Settings

_WRITERS = ("cdc", "reconcile")
_made: tuple[Settings, dict[str, Sender]] | None = None


def internal_senders() -> dict[str, Sender]:
    """By name, such as "cdc:products". No sender in the settings has a colon in its name."""
    global _made
    now = settings.current()
    if _made is None or _made[0] is not now:
        # Nobody knows this secret, so no request can pass as one of theirs.
        common = {"scheme": "standard", "secrets": [secrets.token_hex()]}
        senders = {
            f"{writer}:{name}": Sender.model_validate(
                common | {"index": name, "owner": index.owner}
            )
            for name, index in now.indexes.items()
            for writer in _WRITERS
        }
        _made = now, senders
    return _made[1]
