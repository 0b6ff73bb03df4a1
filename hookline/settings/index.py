"""[indexes.NAME]: a search index, and how events become its documents."""

from pydantic import Field

from hookline.settings.values import Section


class Index(Section):
    owner: str | None = Field(None, description="Who its pages name.")
