"""Retry policies by name.

Run-time destinations and events name a policy, and outlive the settings that defined it. So Redis
remembers each policy's latest definition, which they use if it is renamed or removed.
"""

import json
import logging
from functools import lru_cache

from hookline import settings
from hookline.ledger import current_ledger
from hookline.settings import Policy, Settings

logger = logging.getLogger("hookline.settings")


def policy_named(name: str) -> Policy | None:
    """Redis is read only for a name that the settings lack, and may raise StoreUnavailable."""
    now = settings.current()
    return now.policies.get(name) or _remembered(now, name)


@lru_cache(maxsize=256)
def _remembered(now: Settings, name: str) -> Policy | None:
    text = current_ledger().deployment.policy(name)
    if text:
        logger.warning("the settings no longer have the policy %r; using its last definition", name)
    return Policy.parse(json.loads(text)) if text else None


def remember_policy(name: str) -> None:
    policy = settings.current().policies[name]
    text = json.dumps(policy.as_dict() | {"jitter": str(policy.jitter)})
    current_ledger().deployment.set_policy(name, text)
