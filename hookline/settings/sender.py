"""[senders.NAME]: who sends us webhooks, and what becomes of them."""

from pydantic import Field

from hookline.settings.target import Target
from hookline.settings.values import Duration


class Sender(Target):
    handler: str | None = Field(None, description='A function for each event: "module:name".')
    index: str | None = Field(None, description="The index that its events are written to.")
    dedup_ttl: Duration = Field(604800, description="How long a delivery id is remembered.")
