"""A tenant's deliveries: reading them, and sending a test, one again, or all since a time."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hookline.errors import ArchiveUnavailable, NotFound
from hookline.tenants import TenantDelivery, TenantDestination
from hookline.web.payloads import download, preview
from hookline.web.portal import presenting
from hookline.web.portal.request import PortalRequest, route
from hookline.web.portal.views.event_types import choices
from hookline.web.rendering import PAGE
from hookline.web.request import redirect

_LEDGER_STATES = {shown: state for state, shown in presenting.STATES.items()}


def deliveries(request: PortalRequest) -> Response:
    tenant, cursor = request.tenant, request.fields.get("cursor")
    query = request.typed("id", "type", "state", "endpoint")
    only = request.endpoint() if query["endpoint"] else None
    found: list[TenantDelivery] = []
    older = None
    if query["id"]:
        with suppress(NotFound):
            found = tenant.deliveries(query["id"])
    else:
        page = tenant.log(
            destination=only.name if only else None,
            state=_LEDGER_STATES.get(query["state"]),
            event_types=[query["type"]] if query["type"] else None,
            limit=PAGE,
            cursor=cursor,
        )
        found, older = page.items, page.next_cursor
    names = {each.destination for each in found}
    labels = {
        name: presenting.label(it) for name, it in tenant.destinations.get_many(names).items()
    }
    rows = [presenting.delivery_row(it, labels.get(it.destination, "")) for it in found]
    return request.render(
        "deliveries", rows=rows, query=query, only=only, cursor=cursor, older=older
    )


def delivery(request: PortalRequest) -> Response:
    endpoint = request.endpoint()
    shown = request.tenant.delivery(request.text("id"), endpoint.name)
    message, due_at = shown.message, shown.next_attempt_at
    return request.render(
        "delivery",
        delivery=shown,
        message=message,
        endpoint=endpoint,
        payload=None if message.payload is None else preview(message.payload),
        due_in=(due_at - datetime.now(UTC)).total_seconds() if due_at else 0,
    )


def payload(request: PortalRequest) -> Response:
    if (body := request.tenant.message(request.text("id")).payload) is None:
        raise NotFound("the payload is gone")
    return download(body)


def retry(request: PortalRequest) -> Response:
    id, name = request.text("id"), _enabled(request).name
    now = request.tenant.delivery(id, name)
    # A page that showed a failure must not send again what has since been delivered.
    if (now.state, now.replays) != (request.text("state"), request.number("replays") or 0):
        return redirect("delivery", id=id, endpoint=name, done="changed")
    request.tenant.resend(id, name)
    return redirect("delivery", id=id, endpoint=name)


def test_form(request: PortalRequest) -> Response:
    endpoint = _enabled(request)
    types = choices(request.tenant)
    return request.render("test", endpoint=endpoint, choices=types)


def send_test(request: PortalRequest) -> Response:
    name = _enabled(request).name
    sent = request.tenant.destinations.send_test(name, request.fields.get("type") or None)
    return redirect("delivery", id=sent.id, endpoint=name)


def recover_form(request: PortalRequest) -> Response:
    endpoint = _enabled(request)
    # A failure is given up only after days of retries, so a shorter span would miss some.
    now = datetime.now(UTC)
    since = now - timedelta(days=7)
    with suppress(ArchiveUnavailable):
        succeeded_at = request.tenant.destinations.stats(endpoint.name, since=now).succeeded_at
        since = min(since, succeeded_at or endpoint.created_at)
    return request.render("recover", endpoint=endpoint, since=max(since, endpoint.created_at))


def recover(request: PortalRequest) -> Response:
    name, since = _enabled(request).name, request.time("since")
    failed, missed = "failed" in request.fields, "missed" in request.fields
    if since is None or not (failed or missed):
        raise HTTPException(400, "Choose a time, and at least one kind of event to send.")
    sent = request.tenant.destinations.recover(name, since, failed=failed, missed=missed)
    return redirect("endpoint", endpoint=name, done="recovered", queued=sent.failed + sent.missed)


def _enabled(request: PortalRequest) -> TenantDestination:
    if (endpoint := request.endpoint()).disabled:
        raise HTTPException(409, "This endpoint is disabled. Enable it first.")
    return endpoint


ROUTES = [
    route("GET", "/deliveries", deliveries),
    route("GET", "/delivery", delivery),
    route("GET", "/payload", payload),
    route("POST", "/retry", retry),
    route("GET", "/test", test_form, changes=True),
    route("POST", "/test", send_test),
    route("GET", "/recover", recover_form, changes=True),
    route("POST", "/recover", recover),
]
