"""Who is calling, whether they may make the call, and whether they call too often."""

import math
import time
from contextlib import suppress

from hookline import settings
from hookline.batching import AsyncBatcher
from hookline.errors import StoreUnavailable
from hookline.ledger import Ledger, current_ledger
from hookline.operations.tokens import Token, digest_of
from hookline.web.api.errors import Refusal, refuse
from hookline.web.api.routing import Access
from hookline.web.rates import Rates

#: Seconds for which an operator's token is trusted without asking Redis again.
TRUST_FOR = 0.5
#: Seconds between two notes of when a token was last used.
_NOTE_USE_EVERY = 60


class Gate:
    """A portal token is looked up for every request, so logging out takes effect at once."""

    def __init__(self) -> None:
        self._trusted: dict[str, tuple[Token, Ledger, float]] = {}
        self._noted: dict[str, float] = {}
        self._look_up = AsyncBatcher(self._look_up_all, most=500, timeout=10)
        self._rates = Rates()

    async def admit(self, secret: str) -> Token:
        """Raises a Refusal unless the token is valid and within its rate."""
        if not secret:
            raise _unauthorized("send a token in the header Authorization: Bearer TOKEN")
        digest = digest_of(secret)
        trusted = self._trusted.get(digest)
        if trusted and time.monotonic() < trusted[2] and trusted[1] is current_ledger():
            token = trusted[0]
        elif found := await self._look_up(digest):
            token = found
        else:
            raise _unauthorized("the token is unknown, expired or revoked")
        limits = settings.current().api
        rate = limits.rate if token.tenant is None else limits.portal_rate
        if wait := self._rates.wait((token.name, token.tenant), rate):
            detail = f"this token may make {rate:g} requests a second"
            raise refuse(429, "rate_limit_exceeded", detail, retry_after=str(math.ceil(wait)))
        return token

    def _look_up_all(self, digests: list[str]) -> list[Token | StoreUnavailable | None]:
        ledger, now, distinct = current_ledger(), time.monotonic(), list(set(digests))
        found = dict(zip(distinct, ledger.tokens.check(distinct), strict=True))
        for digest, token in found.items():
            if not isinstance(token, Token):
                self._trusted.pop(digest, None)
            elif token.name:
                self._trusted[digest] = token, ledger, now + TRUST_FOR
                if now >= self._noted.get(digest, now):
                    self._noted[digest] = now + _NOTE_USE_EVERY
                    with suppress(StoreUnavailable):
                        ledger.tokens.note_use(token.name, ledger.now())
        return [found[digest] for digest in digests]


def check_access(token: Token, needed: Access) -> None:
    if token.tenant is None or needed is Access.READ:
        return
    if needed is Access.OPERATOR or token.read_only:
        raise refuse(403, "insufficient_access", f"this call needs {needed.value}")


def _unauthorized(detail: str) -> Refusal:
    return refuse(401, "authentication_failed", detail, www_authenticate="Bearer")
