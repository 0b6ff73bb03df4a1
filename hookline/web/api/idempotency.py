"""A POST that is sent again with the same idempotency key gets the first answer.

An answer may hold a signing secret or a portal token, so it is stored encrypted, under a key that
comes from the caller's token. Redis does not have that token.
"""

import hashlib
import hmac
import os
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.operations.tokens import Token
from hookline.web.api.errors import Answer, refuse

#: Milliseconds that an answer is kept. Svix's clients make up a key that starts with "auto_" for
#: each call, and use it only for that call's own retries. A portal token's answers go soonest, so
#: that a customer cannot fill Redis with them.
KEPT, AUTOMATIC_KEPT, PORTAL_KEPT = 12 * 3600_000, 600_000, 60_000
#: Milliseconds after which a request that has not answered is taken to have died.
_CLAIM = 120_000
#: Seconds that a repeat waits for the first request to end.
_MAX_WAIT = 2.0
_RUNNING, _ANSWERED, _NONCE = b"r", b"a", 12


def once(
    token: Token, secret: str, key: str, path: str, request: bytes, work: Callable[[], Answer]
) -> Answer:
    """Only a success is kept, so a request that was refused can be corrected and sent again."""
    derived = hmac.digest(secret.encode(), f"{path}\n{key}".encode(), "sha512")
    name, cipher = derived[:16].hex(), AESGCM(derived[32:])
    fingerprint = hashlib.sha256(request).digest()
    store, claim = current_ledger().idempotency, _RUNNING + os.urandom(16)
    kept = PORTAL_KEPT if token.tenant else AUTOMATIC_KEPT if key.startswith("auto_") else KEPT

    give_up = time.monotonic() + _MAX_WAIT
    while (stored := store.swap(name, b"", claim, _CLAIM)) != claim:
        if stored.startswith(_ANSWERED):
            plain = cipher.decrypt(stored[1 : 1 + _NONCE], stored[1 + _NONCE :], None)
            first_request, status, body = msgspec.msgpack.decode(plain)
            if first_request != fingerprint:
                raise refuse(409, "conflict", "this idempotency key was used for another request")
            return Answer(status, body)
        if time.monotonic() > give_up:
            detail = "a request with this idempotency key is still running"
            raise refuse(423, "locked", detail, retry_after="1")
        time.sleep(0.05)

    sealed = b""
    try:
        answer = work()
        nonce, plain = os.urandom(_NONCE), msgspec.msgpack.encode((fingerprint, *answer[:2]))
        sealed = _ANSWERED + nonce + cipher.encrypt(nonce, plain, None)
        return answer
    finally:
        # The caller must hear what happened, even if that cannot be stored.
        with suppress(StoreUnavailable):
            store.swap(name, claim, sealed, kept)
