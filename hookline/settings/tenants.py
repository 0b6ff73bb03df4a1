"""[tenants]: the rules for the destinations of your own customers."""

from typing import Annotated

from msgspec import Meta

from hookline.settings.section import Section
from hookline.settings.values import Network, Rate, Size

#: One script stores a message for all of a tenant's destinations, and Redis waits meanwhile.
MAX_DESTINATIONS = 1000


class Tenants(Section, frozen=True, kw_only=True):
    """The rules for tenants, who are your own customers."""

    allow_networks: Annotated[
        tuple[Network, ...], "Private networks that tenants' destinations may reach, and read from."
    ] = ()
    max_destinations: Annotated[
        int,
        Meta(ge=0, le=MAX_DESTINATIONS),
        "Destinations that a tenant may have, unless it has a limit of its own.",
    ] = 50
    max_slots: Annotated[
        int, Meta(ge=1, le=10**9), "The same for its attempts in flight, across all workers."
    ] = 200
    max_bytes: Annotated[Size, Meta(gt=0), "The same for its waiting deliveries' memory."] = (
        256 * 2**20
    )
    rate_limit: Annotated[
        Rate | None, 'The same for attempts at all its destinations together: "50/s".'
    ] = None
    svix_headers: Annotated[
        bool, "Send the `svix-*` headers too, unless a destination says otherwise."
    ] = False
