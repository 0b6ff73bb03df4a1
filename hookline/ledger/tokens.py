"""The tokens of the HTTP API and the portal. Redis holds only a digest of each."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Sequence

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger.audit import CUSTOMER, Audit
from hookline.ledger.database import FORMAT, RETRY_FOR, Database, Script
from hookline.ledger.replicas import for_revocations
from hookline.ledger.server import time_of
from hookline.ledger.shards import Shards, Subject

_ADD = Script("add_token")
_PAGE = 500
#: Seconds for which a process may go on accepting a token that the first shard last showed it.
REMEMBERED_FOR = 900
_MOST_REMEMBERED = 20_000


class Token(msgspec.Struct, frozen=True, kw_only=True):
    v: int = FORMAT
    #: SHA-256, in hexadecimal.
    digest: str
    #: An operator's token has a name, and a portal token has a tenant.
    name: str | None = None
    tenant: str | None = None
    #: The tenant's generation, so that a later tenant with the same id is another's.
    generation: int = 0
    read_only: bool = False
    #: The caller's own label for a portal token, by which it can be expired.
    session: str | None = None
    created_at: int
    created_by: str
    #: As it was issued. It may since have been made to expire sooner.
    expires_at: int | None = None

    @property
    def actor(self) -> str:
        """Its holder, as the audit trail names them."""
        return f"token:{self.name}" if self.tenant is None else CUSTOMER + self.tenant


_decode = msgspec.msgpack.Decoder(Token).decode


class Tokens(Subject):
    def __init__(self, shards: Shards, audit: Audit) -> None:
        super().__init__(shards)
        self._audit = audit
        #: When the latest check that the first shard answered began, on the monotonic clock.
        self._checked_at = -math.inf
        #: By digest, oldest first: each token that was found valid, and until when that counts.
        self._remembered: OrderedDict[str, tuple[Token, float]] = OrderedDict()
        self._remembering = threading.Lock()

    def add(self, token: Token) -> bool:
        """Works even in a full Redis. False if an operator's token has the name already."""
        args = {"digest": token.digest}
        if token.tenant is None:
            assert token.name
            if not self._first.run(_ADD, args | {"name": token.name}, _encode(token)):
                return False
            self._tell_others("HSET", "tokens", token.name, token.digest)
            return True
        assert token.expires_at
        portal = {"tenant": token.tenant, "lifetime": token.expires_at - token.created_at}
        return bool(self._first.run(_ADD, args | portal, _encode(token)))

    def get_many(self, digests: Sequence[str]) -> list[Token | None]:
        if not digests:
            return []
        [found] = self._first.transaction(("MGET", *map(self._key, digests)))
        return [_decode(packed) if packed else None for packed in found]

    def check(self, digests: Sequence[str]) -> Sequence[Token | StoreUnavailable | None]:
        """As `get_many`. While the first shard is down, remembered tokens are checked on the rest.

        Any other token then gets the error, since nothing shows that it is not valid.
        """
        began = time.monotonic()
        try:
            # `revoke` does without the first shard only once that has been away for RETRY_FOR. So
            # a busy process need not ask the others, and a node that hangs does not hold it up.
            if began - self._checked_at > RETRY_FOR / 2:
                self.finish_revoking()
            found = self.get_many(digests)
        except StoreUnavailable as error:
            if not self._remembered:
                raise
            valid = self._check_remembered(digests)
            return [valid.get(digest) or type(error)(*error.args) for digest in digests]
        with self._remembering:
            self._checked_at = began
            for digest, token in zip(digests, found, strict=True):
                self._remembered.pop(digest, None)
                if token and self._shards.are_several:
                    self._remembered[digest] = token, began + REMEMBERED_FOR
            while len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.popitem(last=False)
        return found

    def _check_remembered(self, digests: Sequence[str]) -> dict[str, Token]:
        known = filter(None, map(self._remembered.get, digests))
        if not (tokens := [token for token, until in known if time.monotonic() < until]):
            return {}

        def endings_in(db: Database) -> list[bytes | None]:
            keys = (db.key("token_ending", token.digest) for token in tokens)
            found: list[bytes | None] = db.transaction(("MGET", *keys))[0]
            return found

        endings = self._shards.each_up(endings_in, self._shards.all[1:])
        now = self._shards.any(time_of)
        return {
            token.digest: token
            for token, *ends in zip(tokens, *endings, strict=True)
            if not any(ends) and (token.expires_at is None or now < token.expires_at)
        }

    def _announce_ending(self, digests: Collection[str], milliseconds: int) -> None:
        """The other shards hear first, and keep the word until no process remembers the tokens."""
        life = milliseconds + 2 * REMEMBERED_FOR * 1000

        def announce_in(db: Database) -> None:
            keys = (db.key("token_ending", digest) for digest in digests)
            db.transaction(*(("SET", key, 1, "PX", life) for key in keys))

        self._shards.try_each(announce_in, self._shards.all[1:])

    def named(self) -> list[Token]:
        """The operator's tokens."""
        self.finish_revoking()
        return self._present(self._first.transaction(("HVALS", self._first.key("tokens")))[0])

    def note_use(self, name: str, at: int) -> None:
        self._first.transaction(("HSET", self._first.key("token_use"), name, at))

    def last_used(self) -> dict[str, int]:
        return self._first.counters(self._first.key("token_use"))

    def of_tenant(self, tenant: str) -> list[Token]:
        return self._present(
            self._first.command("ZRANGE", self._first.key("portal_tokens", tenant), 0, -1)
        )

    def revoke(self, name: str, actor: str) -> bool:
        """Ends an operator's token, and audits that. False if none has the name.

        While the first shard is down, the others keep the revocation for `finish_revoking`.
        """
        try:
            token = next((each for each in self.named() if each.name == name), None)
        except StoreUnavailable:
            if self._shards.are_several and self._revoke_without_first(name, actor):
                return True
            raise
        if token:
            self._remove(token, actor)
        return bool(token)

    def _revoke_without_first(self, name: str, actor: str) -> bool:
        others = self._shards.all[1:]
        # A shard that was down at some time may have an earlier token of this name.
        copies = self._shards.each_up(lambda db: db.command("HGET", db.key("tokens"), name), others)
        if not (digests := {digest.decode() for digest in copies if digest}):
            return False

        def keep_in(db: Database) -> None:
            notes = (("HSET", db.key("revoking"), digest, actor) for digest in digests)
            db.transaction(*notes, replicas=for_revocations())

        self._announce_ending(digests, 0)
        self._shards.each_up(keep_in, others)
        return True

    def finish_revoking(self) -> None:
        """Carries out in the first shard the revocations that were made while it was down."""
        replies = self._shards.try_each(
            lambda db: db.command("HGETALL", db.key("revoking")), self._shards.all[1:]
        )
        kept = (reply for reply in replies if not isinstance(reply, StoreUnavailable))
        for digest, actor in dict(pair for own in kept for pair in own.items()).items():
            if token := self.get_many([digest.decode()])[0]:
                self._remove(token, actor.decode())
            self._tell_others("HDEL", "revoking", digest.decode())

    def _remove(self, token: Token, actor: str) -> None:
        assert token.name
        self._announce_ending([token.digest], 0)
        self._first.transaction(
            ("DEL", self._key(token.digest)),
            ("HDEL", self._first.key("tokens"), token.name),
            ("HDEL", self._first.key("token_use"), token.name),
            replicas=for_revocations(),
        )
        self._tell_others("HDEL", "tokens", token.name)
        self._audit.add("revoke token", {"token": token.name}, actor)

    def copy_names(self) -> None:
        """Gives the other shards those that they lack. A copy that they have may be the newer."""
        names = self._first.command("HGETALL", self._first.key("tokens"))
        pairs = [(name.decode(), digest.decode()) for name, digest in names.items()]
        self._shards.try_each(
            lambda db: db.transaction(*(("HSETNX", db.key("tokens"), *pair) for pair in pairs)),
            self._shards.all[1:] if pairs else (),
        )

    def _tell_others(self, command: str, key: str, *arguments: str) -> None:
        self._shards.try_each(
            lambda db: db.transaction((command, db.key(key), *arguments)), self._shards.all[1:]
        )

    def expire(self, tokens: Sequence[Token], milliseconds: int) -> None:
        """Makes portal tokens end within that time. None is made to last longer."""
        for start in range(0, len(tokens), _PAGE):
            digests = [token.digest for token in tokens[start : start + _PAGE]]
            self._announce_ending(digests, milliseconds)
            commands = (("PEXPIRE", self._key(digest), milliseconds, "LT") for digest in digests)
            self._first.transaction(*commands, replicas=for_revocations())

    def _present(self, digests: list[bytes]) -> list[Token]:
        texts = [digest.decode() for digest in digests]
        pages = (texts[start : start + _PAGE] for start in range(0, len(texts), _PAGE))
        return [token for page in pages for token in self.get_many(page) if token]

    def _key(self, digest: str) -> str:
        return self._first.key("token", digest)


def _encode(token: Token) -> bytes:
    return msgspec.msgpack.encode(token)
