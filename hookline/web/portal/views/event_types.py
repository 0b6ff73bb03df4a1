"""The catalogue of event types."""

from itertools import islice

from starlette.responses import Response

from hookline.tenants import EventType, Tenant
from hookline.tenants.pages import every_item
from hookline.web.portal.request import PortalRequest, route
from hookline.web.rendering import PAGE

#: How many a form lists. Any other can be typed in.
_CHOICES = 1000


def choices(tenant: Tenant) -> list[EventType]:
    return list(islice(every_item(tenant.event_types), _CHOICES))


def event_types(request: PortalRequest) -> Response:
    cursor = request.fields.get("cursor")
    page = request.tenant.event_types(PAGE, cursor)
    return request.render("event_types", page=page, cursor=cursor)


ROUTES = [route("GET", "/event-types", event_types)]
