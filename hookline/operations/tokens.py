"""Tokens: the operator's, for the HTTP API, and short-lived ones for one tenant's portal."""

import hashlib
import secrets
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from hookline import settings
from hookline.errors import HooklineError, NotFound, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.audit import PORTAL_TOKEN_ADDED, this_user
from hookline.ledger.records import as_time
from hookline.ledger.tokens import Token as Token
from hookline.operations import audit
from hookline.settings.paths import api_url_file
from hookline.settings.values import NAME

#: The default and the maximum lifetime of a portal token, in seconds.
PORTAL_LIFETIME, LONGEST_PORTAL_LIFETIME = 3600, 7 * 86400


class InvalidToken(HooklineError, ValueError):
    """A token cannot be issued with that name or lifetime."""


class TokenSummary(msgspec.Struct, frozen=True):
    name: str
    created_at: datetime
    created_by: str
    #: To within a minute.
    last_used_at: datetime | None


def digest_of(secret: str) -> str:
    """A token has 256 random bits, so a fast hash with no salt hides it."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add(name: str, actor: str | None = None) -> str:
    """Issues an operator's token. This is the only time that it can be seen."""
    if not NAME.fullmatch(name):
        raise InvalidToken(
            "a token's name is up to 100 letters, digits and _ . -, and starts with a letter or "
            "digit"
        )
    secret, token = _new("hl_", actor, name=name)
    if not current_ledger().tokens.add(token):
        raise InvalidToken(f"there is already a token {name!r}; choose another name, or revoke it")
    audit.record("add token", {"token": name}, actor)
    return secret


def list_all() -> list[TokenSummary]:
    """The operator's tokens, by name."""
    tokens = current_ledger().tokens
    used = {name: as_time(at) for name, at in tokens.last_used().items()}
    named = {token.name or "": token for token in tokens.named()}
    return [
        TokenSummary(name, as_time(token.created_at), token.created_by, used.get(name))
        for name, token in sorted(named.items())
    ]


def revoke(name: str, actor: str | None = None) -> None:
    """Every API process refuses the token within a second."""
    if not current_ledger().tokens.revoke(name, actor or this_user()):
        raise NotFound(f"there is no token {name[:100]!r}; see `hookline tokens list`")


def find(secret: str) -> Token | None:
    """None if the token is unknown, expired or revoked."""
    [found] = current_ledger().tokens.check([digest_of(secret)])
    if isinstance(found, StoreUnavailable):
        raise found
    return found


def add_portal_token(
    tenant: str,
    generation: int,
    *,
    lifetime: float = PORTAL_LIFETIME,
    read_only: bool = False,
    session: str | None = None,
    actor: str | None = None,
) -> str:
    """Issues a token for one tenant, which lasts `lifetime` seconds."""
    if not 1 <= lifetime <= LONGEST_PORTAL_LIFETIME:
        raise InvalidToken("a portal token lasts from 1 second to 7 days")
    secret, token = _new(
        "hlp_", actor, tenant=tenant, generation=generation, read_only=read_only, session=session
    )
    expires_at = token.created_at + round(lifetime * 1000)
    current_ledger().tokens.add(msgspec.structs.replace(token, expires_at=expires_at))
    audit.record(PORTAL_TOKEN_ADDED, {"tenant": tenant, "seconds": round(lifetime)}, actor)
    return secret


def portal_link(secret: str, base: str | None = None) -> str:
    """The token is in the fragment, which a browser sends to no server, log or other site."""
    return f"{base or _api_url()}/portal/#key={secret}"


def _api_url() -> str:
    """`hookline up` takes another port when the usual one is another program's."""
    now = settings.current()
    if now.redis_url is None and "url" not in now.api.given:
        with suppress(FileNotFoundError):
            return api_url_file().read_text("utf-8")
    return now.api.url


def log_out(token: Token) -> None:
    """Revokes a portal token for its holder."""
    current_ledger().tokens.expire([token], 0)
    audit.record("revoke portal tokens", {"tenant": token.tenant, "count": 1}, token.actor)


def expire_portal_tokens(
    tenant: str,
    *,
    within: float = 0,
    sessions: Collection[str] | None = None,
    actor: str | None = None,
) -> int:
    """Ends a tenant's tokens, or those of some sessions, within that many seconds."""
    tokens = current_ledger().tokens
    chosen = [t for t in tokens.of_tenant(tenant) if sessions is None or t.session in sessions]
    tokens.expire(chosen, round(within * 1000))
    audit.record("revoke portal tokens", {"tenant": tenant, "count": len(chosen)}, actor)
    return len(chosen)


def _new(prefix: str, actor: str | None, **fields: Any) -> tuple[str, Token]:
    secret = prefix + secrets.token_hex(32)
    now, issuer = current_ledger().now(), actor or this_user()
    return secret, Token(digest=digest_of(secret), created_at=now, created_by=issuer, **fields)
