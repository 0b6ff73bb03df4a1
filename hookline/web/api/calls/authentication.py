"""Portal access: issuing a tenant's tokens, and ending them."""

from typing import Annotated

from msgspec import Meta

from hookline.operations import tokens
from hookline.web.api.calls.applications import ApplicationIn, get_or_create
from hookline.web.api.errors import refuse
from hookline.web.api.routing import Access, Call, Operations
from hookline.web.api.tenancy import tenant_of
from hookline.web.api.values import Nothing, RequestBody, ResponseBody

operation = Operations()

_Session = Annotated[str, Meta(max_length=256)]


class AppPortalAccessIn(RequestBody, kw_only=True):
    application: ApplicationIn | None = None
    read_only: bool | None = None
    expiry: Annotated[int, Meta(ge=1, le=tokens.LONGEST_PORTAL_LIFETIME)] | None = None
    session_id: _Session | None = None
    capabilities: None = None
    feature_flags: Nothing = None


class AppPortalAccessOut(ResponseBody, kw_only=True):
    url: str
    token: str


class ApplicationTokenExpireIn(RequestBody, kw_only=True):
    expiry: Annotated[int, Meta(ge=0, le=28 * 86400)] | None = None
    session_ids: list[_Session] | None = None


@operation("POST /auth/app-portal-access/{app_id}")
def app_portal_access(call: Call, body: AppPortalAccessIn) -> AppPortalAccessOut:
    """Issues a token for one application, with a link to its portal. By default it lasts 1 hour."""
    tenant = get_or_create(call, body.application)[0] if body.application else tenant_of(call)
    secret = tokens.add_portal_token(
        tenant.id,
        tenant.generation,
        lifetime=body.expiry or tokens.PORTAL_LIFETIME,
        read_only=bool(body.read_only),
        session=body.session_id,
        actor=call.token.actor,
    )
    return AppPortalAccessOut(url=tokens.portal_link(secret), token=secret)


@operation("POST /auth/app/{app_id}/expire-all", status=204)
def expire_portal_tokens(call: Call, body: ApplicationTokenExpireIn) -> None:
    """Ends an application's portal tokens, or those of some sessions, within `expiry` seconds."""
    tokens.expire_portal_tokens(
        tenant_of(call).id,
        within=body.expiry or 0,
        sessions=set(body.session_ids) if body.session_ids else None,
        actor=call.token.actor,
    )


@operation("POST /auth/logout", Access.READ, status=204)
def log_out(call: Call) -> None:
    """Ends the portal token that makes the call."""
    if call.token.tenant is None:
        detail = "only a portal token can log out; revoke this one with `hookline tokens revoke`"
        raise refuse(400, "bad_request", detail)
    tokens.log_out(call.token)
