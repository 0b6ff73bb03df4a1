"""[paging]: who is paged, and how."""

from pydantic import Field

from hookline.settings.values import Duration, Secret, Section


class Pagers(Section):
    sentry_dsn: Secret | None = Field(None, description="Page through this Sentry project.")


class Paging(Pagers):
    owner: str = Field("on-call", description="The owner of whatever names none.")
    group_wait: Duration = Field(10, description="How long an incident gathers before its page.")
    console_url: str | None = Field(None, description="The console's address, for links in pages.")
    heartbeat_url: Secret | None = Field(None, description="A URL that healthy workers GET.")
