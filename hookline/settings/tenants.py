"""[tenants]: the rules for the destinations of your own customers."""

from pydantic import ByteSize, Field

from hookline.settings.values import Network, Rate, Section

#: One script stores a message for all of a tenant's destinations, and Redis waits meanwhile.
MAX_DESTINATIONS = 1000


class Tenants(Section):
    """The rules for tenants, who are your own customers."""

    allow_networks: tuple[Network, ...] = Field(
        (), description="Private networks that tenants' destinations may reach, and read from."
    )
    max_destinations: int = Field(
        50,
        ge=0,
        le=MAX_DESTINATIONS,
        description="Destinations that a tenant may have, unless it has a limit of its own.",
    )
    max_slots: int = Field(
        200, ge=1, le=10**9, description="The same for its attempts in flight, across all workers."
    )
    max_bytes: ByteSize = Field(
        ByteSize(256 * 2**20), gt=0, description="The same for its waiting deliveries' memory."
    )
    rate_limit: Rate | None = Field(
        None, description='The same for attempts at all its destinations together: "50/s".'
    )
    svix_headers: bool = Field(
        False, description="Send the `svix-*` headers too, unless a destination says otherwise."
    )
