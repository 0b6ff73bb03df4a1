"""From a call to its tenant's handle. No call reaches a tenant's data in any other way."""

import os
import time

from hookline import tenants
from hookline.errors import NotFound
from hookline.web.api.errors import refuse
from hookline.web.api.routing import Call


def tenant_of(call: Call) -> tenants.Tenant:
    """The tenant in the path. To a portal token, another tenant looks like one that is missing."""
    token, asked = call.token, call.path["app_id"]
    if token.tenant is None:
        return tenants.get(asked).acting_as(token.actor)
    own = own_tenant(call)
    if asked != own.id and asked != own.info().uid:
        raise refuse(404, "not_found", "this token is not for that application")
    return own.acting_as(token.actor)


def own_tenant(call: Call) -> tenants.Tenant:
    """A portal token's tenant. Deleting the tenant ends the token, even if its id is used again."""
    assert call.token.tenant
    try:
        return tenants.get(call.token.tenant, call.token.generation)
    except NotFound:
        detail = "the token's application was deleted"
        raise refuse(401, "authentication_failed", detail, www_authenticate="Bearer") from None


def new_id(prefix: str) -> str:
    """Ids sort by when they were made, and so do the lists that are ordered by id."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{os.urandom(6).hex()}"
