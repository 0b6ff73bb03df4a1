"""Tenants themselves: finding, creating, changing, listing and deleting them."""

import secrets
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from hookline import settings
from hookline.archive.connect import HOW_TO_GET_ONE
from hookline.destinations.limits import publish_tenant_limits
from hookline.destinations.lookup import reread_settings
from hookline.destinations.stored import FORMAT, encode
from hookline.destinations.tenants import (
    StoredTenant,
    StoredTenantDestination,
    TenantLimits,
    TenantState,
    decode_tenant,
    tenant_cache,
)
from hookline.errors import (
    AlreadyExists,
    ArchiveUnavailable,
    InvalidTenant,
    NotFound,
    StoreUnavailable,
)
from hookline.ledger import current_ledger
from hookline.ledger.records import as_time, new_token
from hookline.ledger.tenants import TenantHash
from hookline.settings.values import NAME
from hookline.tenants.pages import Page, check_page
from hookline.tenants.rules import UID, TenantKeys, checked


class TenantInfo(msgspec.Struct, frozen=True):
    id: str
    #: Distinguishes this tenant from earlier ones with the same id.
    generation: int
    name: str
    uid: str | None
    metadata: dict[str, str]
    limits: TenantLimits
    created_at: datetime
    updated_at: datetime


class Account(msgspec.Struct, frozen=True):
    """Which tenant a handle means, and who is acting."""

    #: An id or a uid.
    name: str
    #: If it is set, the handle never refers to a later tenant with this id, and creates none.
    generation: int | None = None
    actor: str | None = None
    #: Whether a write creates the tenant.
    creates: bool = False

    def read(self, *, to_write: bool = False) -> TenantState:
        reread_settings()
        found = tenant_cache.latest(self.name) if is_name(self.name) else None
        return self.accept(found, to_write=to_write)

    def view(self) -> TenantState:
        """Like `read`, for a caller that changes nothing. It can do without the first shard."""
        try:
            return self.read()
        except StoreUnavailable:
            if (known := tenant_cache.verified(self.name)) is None:
                raise
            return self.accept(known, to_write=False)

    def accept(self, found: TenantState | None, *, to_write: bool) -> TenantState:
        """Like `read`, for a caller that has already looked the name up and got `found`."""
        if found is None and to_write and self.creates:
            try:
                return create(self.name, {}, self.actor)
            except AlreadyExists:
                return self.read()
        if found is None or self.generation not in (None, found.stored.generation):
            raise NotFound(f"there is no tenant {str(self.name)[:100]!r}")
        return found

    def audit(self, action: str, state: TenantState, **details: Any) -> None:
        current_ledger().audit.add(action, {"tenant": state.stored.id} | details, self.actor)


def is_name(name: object) -> bool:
    """Whether a tenant could have it as its id or uid."""
    return isinstance(name, str) and bool(UID.fullmatch(name))


def require_archive() -> None:
    """Raises unless an archive is configured. It does not check that the archive is up."""
    if not settings.current().has_archive:
        raise ArchiveUnavailable(
            f"tenants need an archive, and the settings name none. {HOW_TO_GET_ONE}"
        )


def create(id: str, keys: Mapping[str, Any], actor: str | None) -> TenantState:
    if not isinstance(id, str) or not NAME.fullmatch(id):
        raise InvalidTenant(
            "a tenant's id is up to 100 letters, digits and _ . -, "
            "and starts with a letter or digit"
        )
    require_archive()
    now = current_ledger().now()
    blank = StoredTenant(FORMAT, id, secrets.randbelow(10**10 - 1) + 1, now, now, id)
    if (state := save(None, _with_keys(blank, keys))) is None:
        raise AlreadyExists(f"there is already a tenant {id!r}")
    publish_tenant_limits(state.stored)
    Account(id, actor=actor).audit("tenants create", state)
    return state


def change(account: Account, keys: Mapping[str, Any]) -> TenantState:
    while True:  # compare and swap: start again if another process changed it first
        old = account.read(to_write=True)
        stored = replace(_with_keys(old.stored, keys), updated_at=current_ledger().now())
        if state := save(old, stored):
            publish_tenant_limits(stored)
            account.audit("tenants change", state, keys=", ".join(sorted(keys)))
            return state


def delete(account: Account) -> str:
    """Returns its scope, which is then due to be purged."""
    while True:
        state = account.read()
        if current_ledger().tenants.swap(state.scope, state.packed.version, "") == "done":
            tenant_cache.keep(state.stored.id, None, 0)
            account.audit("tenants delete", state)
            return state.scope


def save(
    old: TenantState | None,
    stored: StoredTenant,
    destinations: Mapping[str, StoredTenantDestination | None] | None = None,
) -> TenantState | None:
    """Writes the tenant and these of its destinations. None if someone else changed it first."""
    if stored.v > FORMAT:  # rewriting it would drop the fields that this version does not know
        raise StoreUnavailable("a newer Hookline wrote this tenant; upgrade this process")
    changed = {name: encode(it) if it else None for name, it in (destinations or {}).items()}
    version, account, began = new_token(), encode(stored), time.monotonic()
    answer = current_ledger().tenants.swap(
        stored.scope,
        old.packed.version if old else "",
        version,
        uid=stored.uid,
        account=account,
        destinations=changed,
    )
    if answer == "taken":
        names = " or ".join(map(repr, filter(None, (None if old else stored.id, stored.uid))))
        raise AlreadyExists(f"another tenant has {names} as its id or uid")
    if answer == "stale":
        return None
    merged = {**(old.packed.destinations if old else {}), **changed}
    kept = {name: text for name, text in merged.items() if text}
    state = TenantState(TenantHash(version, account, kept), old)
    tenant_cache.keep(stored.id, state, began)
    return state


def list_page(
    limit: int = 50, cursor: str | None = None, descending: bool = False
) -> Page[TenantInfo]:
    """Tenants in the order of their ids."""
    check_page(limit, cursor)
    ids = current_ledger().tenants.ids(cursor, limit + 1, descending)
    found = [info_of(decode_tenant(it)) for it in current_ledger().tenants.accounts(ids[:limit])]
    return Page(found, ids[limit - 1] if len(ids) > limit else None, [it.id for it in found])


def info_of(it: StoredTenant) -> TenantInfo:
    times = as_time(it.created_at), as_time(it.updated_at)
    return TenantInfo(it.id, it.generation, it.name, it.uid, dict(it.metadata), it.limits, *times)


def _with_keys(stored: StoredTenant, keys: Mapping[str, Any]) -> StoredTenant:
    old = {"name": stored.name, "uid": stored.uid, "metadata": stored.metadata}
    new = checked(TenantKeys, {**old, **asdict(stored.limits), **keys}, InvalidTenant)
    max_bytes = None if new.max_bytes is None else int(new.max_bytes)
    limits = TenantLimits(new.rate_limit, new.max_destinations, new.max_slots, max_bytes)
    name = new.name or stored.id
    return replace(stored, name=name, uid=new.uid, metadata=new.metadata, limits=limits)
