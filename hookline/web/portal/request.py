"""One request, as a view sees it: with its tenant's handle, and nothing of anyone else's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hookline import settings, tenants
from hookline.errors import NotFound
from hookline.operations import tokens
from hookline.tenants import Tenant, TenantDestination
from hookline.web.portal.presenting import version_of
from hookline.web.portal.rendering import render
from hookline.web.request import FormRequest, read_fields

#: Bytes.
MAX_FORM = 2**20
_EXPIRED = "Open the webhook settings from your account again, to get a new link."


@dataclass(frozen=True)
class PortalRequest(FormRequest):
    tenant: Tenant
    can_change: bool

    def render(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        info = self.tenant.info()
        return render(
            template,
            status_code,
            account=info.name or info.uid or info.id,
            can_change=self.can_change,
            done=self.fields.get("done"),
            **values,
        )

    def endpoint(self) -> TenantDestination:
        """The endpoint that the request names.

        A form is for the endpoint that its page showed, and not for a later one of that name.
        """
        endpoint = self.tenant.destinations.get(self.text("endpoint"))
        if self.http.method == "POST" and self.text("added") != endpoint.created_at.isoformat():
            raise NotFound("the endpoint was removed")
        return endpoint

    def unchanged_endpoint(self) -> TenantDestination:
        """The endpoint, unless it changed after the page was loaded. For irreversible actions."""
        endpoint = self.endpoint()
        if self.text("version") != version_of(endpoint):
            raise HTTPException(
                409,
                "This endpoint has changed since this page was loaded, so nothing was done. "
                "Go back to the endpoint, and check it first.",
            )
        return endpoint


View = Callable[[PortalRequest], Response]


def route(method: str, path: str, view: View, *, changes: bool = False) -> Route:
    """A read-only link can make no POST, and can open no page that `changes` marks as a form."""

    async def endpoint(request: Request) -> Response:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme != "Bearer":
            # A browser's own request has no token. This page's script asks again with it.
            if method == "GET":
                return render("start")
            raise HTTPException(401, _EXPIRED)
        token = await run_in_threadpool(tokens.find, secret)
        if token is None or token.tenant is None:
            raise HTTPException(401, _EXPIRED)
        if wait := request.app.state.rates.wait(token.tenant, settings.current().api.portal_rate):
            retry_after = {"Retry-After": str(math.ceil(wait))}
            raise HTTPException(429, "Wait a moment, and try again.", retry_after)
        if token.read_only and (changes or method != "GET"):
            raise HTTPException(403, "Your link lets you look, but not change anything.")
        fields = await read_fields(request, MAX_FORM)
        return await run_in_threadpool(run, request, fields, token, token.tenant)

    def run(request: Request, fields: QueryParams, token: tokens.Token, id: str) -> Response:
        try:
            tenant = tenants.get(id, token.generation).acting_as(token.actor)
        except NotFound:
            raise HTTPException(401, _EXPIRED) from None
        return view(PortalRequest(request, fields, tenant, not token.read_only))

    return Route(path, endpoint, methods=[method])
