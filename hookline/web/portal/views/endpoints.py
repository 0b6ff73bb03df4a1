"""A tenant's endpoints: their health, and adding, editing, disabling and removing them."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from hookline.errors import AlreadyExists, ArchiveUnavailable, InvalidDestination, LimitReached
from hookline.tenants import Stats, TenantDestination
from hookline.web.portal import advice, presenting
from hookline.web.portal.endpoint_form import EndpointForm
from hookline.web.portal.request import PortalRequest, route
from hookline.web.portal.views.event_types import choices
from hookline.web.request import redirect

_ENDPOINTS, _DELIVERIES = 20, 10
_RECENT = timedelta(days=7)


def endpoints(request: PortalRequest) -> Response:
    cursor = request.fields.get("cursor")
    page = request.tenant.destinations.list_page(_ENDPOINTS, cursor)
    stats: dict[str, Stats] = {}
    # The list needs only the times of the latest attempts, so ask for counts over an empty period.
    now = datetime.now(UTC)
    with suppress(ArchiveUnavailable):
        stats = {d.name: request.tenant.destinations.stats(d.name, since=now) for d in page.items}
    return request.render("endpoints", page=page, cursor=cursor, stats=stats)


def endpoint(request: PortalRequest) -> Response:
    shown = request.endpoint()
    # Without the history, the endpoint can still be edited.
    stats, latest = None, []
    with suppress(ArchiveUnavailable):
        latest = request.tenant.log(destination=shown.name, limit=_DELIVERIES).items
        stats = request.tenant.destinations.stats(shown.name, since=datetime.now(UTC) - _RECENT)
    health = presenting.health(shown, stats)
    troubled = [d for d in latest if d.attempts and advice.for_delivery(d)]
    is_well = health not in ("failing", "disabled")
    return request.render(
        "endpoint",
        endpoint=shown,
        stats=stats,
        health=health,
        trouble=None if is_well else max(troubled, key=lambda d: d.attempts[-1].at, default=None),
        rows=list(map(presenting.delivery_row, latest)),
        queued=request.number("queued") or 0,
    )


def new(request: PortalRequest) -> Response:
    # The page carries the name, so a form that is sent twice adds one endpoint.
    return _form(request, EndpointForm(), {"name": f"ep_{secrets.token_hex(8)}"})


def add(request: PortalRequest) -> Response:
    form, name = EndpointForm.read(request.fields), request.text("name")
    try:
        request.tenant.destinations.add(name, **form.keys())
    except AlreadyExists:
        return redirect("endpoint", endpoint=name, done="added before")
    except (InvalidDestination, LimitReached) as error:
        return _form(request, form, {"name": name}, error=str(error))
    return redirect("endpoint", endpoint=name, done="added")


def edit(request: PortalRequest) -> Response:
    shown = request.endpoint()
    form = EndpointForm.of(shown)
    return _form(request, form, _as_hidden(form.fingerprints()), shown)


def save(request: PortalRequest) -> Response:
    stored, form = request.endpoint(), EndpointForm.read(request.fields)
    typed, now = form.fingerprints(), EndpointForm.of(stored).fingerprints()
    loaded = {name: request.text(f"loaded_{name}") for name in typed}
    edited = [name for name in typed if typed[name] not in (loaded[name], now[name])]
    if clashes := [name for name in edited if now[name] != loaded[name]]:
        error = (
            f"someone else has changed the {' and '.join(clashes).replace('_', ' ')} since this "
            "page was loaded. Save again to replace their change with yours"
        )
        loaded |= {name: now[name] for name in clashes}
        return _form(request, form, _as_hidden(loaded), stored, error)
    try:
        keys = form.keys()
        request.tenant.destinations.change(stored.name, **{name: keys[name] for name in edited})
    except InvalidDestination as refusal:
        return _form(request, form, _as_hidden(loaded), stored, str(refusal))
    return redirect("endpoint", endpoint=stored.name, done="saved")


def _as_hidden(fingerprints: dict[str, str]) -> dict[str, str]:
    return {f"loaded_{name}": value for name, value in fingerprints.items()}


def _form(
    request: PortalRequest,
    form: EndpointForm,
    hidden: dict[str, str],
    endpoint: TenantDestination | None = None,
    error: str | None = None,
) -> Response:
    return request.render(
        "endpoint_form",
        422 if error else 200,
        form=form,
        hidden=hidden,
        endpoint=endpoint,
        error=error and error.replace("destination", "endpoint"),
        choices=choices(request.tenant),
    )


def disable(request: PortalRequest) -> Response:
    name = request.unchanged_endpoint().name
    request.tenant.destinations.disable(name)
    return redirect("endpoint", endpoint=name)


def enable(request: PortalRequest) -> Response:
    name = request.endpoint().name
    request.tenant.destinations.enable(name)
    return redirect("recover", endpoint=name, done="enabled")


def confirm_stop(request: PortalRequest) -> Response:
    return request.render("remove", endpoint=request.endpoint())


def remove(request: PortalRequest) -> Response:
    request.tenant.destinations.remove(request.unchanged_endpoint().name)
    return redirect("./", done="removed")


ROUTES = [
    route("GET", "/", endpoints),
    route("GET", "/endpoint", endpoint),
    route("GET", "/new", new, changes=True),
    route("POST", "/new", add),
    route("GET", "/edit", edit, changes=True),
    route("POST", "/edit", save),
    route("GET", "/remove", confirm_stop, changes=True),
    route("POST", "/remove", remove),
    route("POST", "/disable", disable),
    route("POST", "/enable", enable),
]
