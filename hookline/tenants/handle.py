"""`Tenant`, which has every operation on one tenant and cannot reach another tenant's data."""

from collections.abc import Callable
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from typing import Any, Unpack

from msgspec.structs import replace

from hookline.errors import NotFound
from hookline.ledger.records import State
from hookline.ledger.tenants import Purge
from hookline.operations import tokens
from hookline.settings.values import parse_duration
from hookline.tenants import accounts, event_types, history, outbox, publishing, purging, recovery
from hookline.tenants.accounts import Account, TenantInfo
from hookline.tenants.attempts import attempts
from hookline.tenants.destinations import Destinations, enabled_name_in, name_in
from hookline.tenants.history import Listing, Message, TenantAttempt, TenantDelivery
from hookline.tenants.pages import Page
from hookline.tenants.publishing import Options, Published


class Tenant:
    def __init__(self, account: Account) -> None:
        self._account = account
        self.destinations = Destinations(account)

    def __repr__(self) -> str:
        return f"Tenant({self._account.name!r})"

    @property
    def id(self) -> str:
        return self._account.name if self._account.generation else self.info().id

    @property
    def generation(self) -> int:
        return self._account.generation or self.info().generation

    def acting_as(self, actor: str) -> "Tenant":
        """The same tenant, for changes that are audited under this name."""
        return Tenant(replace(self._account, actor=actor))

    def info(self) -> TenantInfo:
        return accounts.info_of(self._account.view().stored)

    def change(self, **keys: Any) -> TenantInfo:
        """Sets its `name`, `uid`, `metadata` or limits. None puts one back to its default."""
        return accounts.info_of(accounts.change(self._account, keys).stored)

    def delete(self) -> None:
        """It is gone at once. This call begins to erase its data, and workers finish that."""
        outbox.erase_messages(self._account.read())
        purging.step(Purge(accounts.delete(self._account), is_second=False))

    def portal_url(
        self, *, lifetime: float | str | timedelta = tokens.PORTAL_LIFETIME, read_only: bool = False
    ) -> str:
        """A new link to its portal. Whoever has it can act as this tenant until it expires."""
        seconds, stored = parse_duration(lifetime), self._account.read(to_write=True).stored
        secret = tokens.add_portal_token(
            stored.id,
            stored.generation,
            lifetime=seconds,
            read_only=read_only,
            actor=self._account.actor,
        )
        return tokens.portal_link(secret)

    def event_types(
        self, limit: int = 50, cursor: str | None = None
    ) -> Page[event_types.EventType]:
        return event_types.list_page(limit, cursor)

    def publish(self, event_type: str, payload: object, **options: Unpack[Options]) -> Published:
        """Stores a message, and queues it for each of this tenant's destinations that takes it."""
        return publishing.publish(publishing.draft(self._account, event_type, payload, options))

    async def apublish(
        self, event_type: str, payload: object, **options: Unpack[Options]
    ) -> Published:
        """`publish`, without blocking the event loop."""
        from hookline.tenants.async_publishing import publish_soon  # asyncio is slow to import

        draft = partial(publishing.draft, self._account, event_type, payload, options)
        return await publish_soon(partial(copy_context().run, draft))

    def publish_on_commit(
        self, event_type: str, payload: object, *, using: object = None, **options: Unpack[Options]
    ) -> str:
        """Checks the message now, and publishes it if the transaction commits. Returns its id.

        `using` is a SQLAlchemy session, or the alias of a Django database other than the default.
        """
        message = publishing.draft(self._account, event_type, payload, options)
        return outbox.publish_on_commit(message, using)

    def message(self, id: str) -> Message:
        return history.message(self._account.view(), id)

    def has_idempotency_key(self, id: str, key: str) -> bool:
        """Whether the message with this `event_id` was first published with this key."""
        state = self._account.view()
        envelope = history.envelope_of(state, history.message_record(state, id))
        return envelope is not None and envelope.request == publishing.digest_of_key(key)

    def messages(self, **listing: Unpack[Listing]) -> Page[Message]:
        """Newest first."""
        return history.messages(self._account.view(), listing)

    def deliveries(self, message_id: str) -> list[TenantDelivery]:
        state = self._account.view()
        return history.deliveries(state, message_id, state.lanes.values())

    def delivery(self, message_id: str, destination: str) -> TenantDelivery:
        state = self._account.view()
        name = name_in(state, destination)
        if not (found := history.deliveries(state, message_id, [state.lanes[name]])):
            raise NotFound(f"{message_id} has not been sent to {name}")
        return found[-1]

    def log(
        self,
        *,
        destination: str | None = None,
        state: State | str | None = None,
        **listing: Unpack[Listing],
    ) -> Page[TenantDelivery]:
        """The deliveries to the destinations that it has now, newest first."""
        its = self._account.view()
        names = its.lanes if destination is None else [name_in(its, destination)]
        return history.log(its, [its.lanes[name] for name in names], state, listing)

    def attempts(
        self,
        destination: str,
        *,
        where: Callable[[TenantAttempt], bool] = lambda _: True,
        **listing: Unpack[Listing],
    ) -> Page[tuple[TenantDelivery, TenantAttempt]]:
        """A destination's attempts, in the order of `log` and then the latest first."""
        state = self._account.view()
        return attempts(state, state.lanes[name_in(state, destination)], where, listing)

    def resend(self, message_id: str, destination: str) -> None:
        """Queues a message for a destination again. A retry that is waiting becomes due now."""
        state = self._account.read()
        recovery.resend(state, name := enabled_name_in(state, destination), message_id)
        self._account.audit("resend", state, destination=name, event_id=message_id)

    def erase(self, message_id: str) -> None:
        """Drops a message's payload and the answers to it. Deliveries that wait are discarded."""
        state = self._account.read()
        had_rows = outbox.waiting_message(state, message_id).erase()
        try:
            message = history.message_record(state, message_id)
        except NotFound:
            if not had_rows:
                raise
            message = None
        self._account.audit("erase", state, event_id=message_id)
        if message:
            recovery.erase(state, [message])

    def erase_all(self) -> None:
        """`erase`, for every message that it has."""
        state = self._account.read()
        self._account.audit("erase all", state)
        outbox.erase_messages(state)
        recovery.erase_all(state)


def tenant(id: str) -> Tenant:
    """The tenant with this id or uid. Its first destination, message, link or change creates it."""
    return Tenant(Account(id, creates=True))


def get(id: str, generation: int | None = None) -> Tenant:
    """The tenant that has this id or uid now. The handle never means a later one of that id."""
    stored = Account(id, generation).view().stored
    return Tenant(Account(stored.id, stored.generation))


def create(id: str, *, actor: str | None = None, **keys: Any) -> Tenant:
    """`keys` are those of `Tenant.change`. Raises AlreadyExists if the id or uid is taken."""
    return Tenant(Account(id, accounts.create(id, keys, actor).stored.generation, actor))


async def apublish(
    id: str, event_type: str, payload: object, **options: Unpack[Options]
) -> Published:
    """Publishes for a tenant that must exist, without first reading it as `get` does."""
    return await Tenant(Account(id)).apublish(event_type, payload, **options)
