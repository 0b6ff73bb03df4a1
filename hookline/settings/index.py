"""[indexes.NAME]: a search index, and how events become its documents."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from hookline.settings.code import Expression, FunctionName
from hookline.settings.source import Source
from hookline.settings.values import Duration, Secret, Section


class Index(Section):
    engine: Literal["opensearch", "elasticsearch", "algolia"] = Field(
        "opensearch", description="The kind of search engine."
    )
    url: Secret | None = Field(None, description="The engine's address. Algolia needs none.")
    name: str | None = Field(
        None, min_length=1, description="Its name or alias in the engine. Unset: this table's name."
    )
    username: Secret | None = Field(None, description="The user, for basic auth.")
    password: Secret | None = Field(None, description="That user's password.")
    api_key: Secret | None = Field(None, description="An Elasticsearch or Algolia API key.")
    app_id: str | None = Field(None, description="The Algolia application id.")
    aws_region: str | None = Field(
        None,
        min_length=1,
        description="Sign requests for Amazon OpenSearch Service in this region.",
    )
    ca_file: Path | None = Field(None, description="The CA bundle to trust in place of the usual.")
    timeout: Duration = Field(30, gt=0, description="The limit of one request to the engine.")

    id: Expression = Field("id", description="JMESPath over the event: the document's id.")
    version: Expression = Field(
        "version", description="JMESPath over the event: an integer, timestamp or version vector."
    )
    document: Expression = Field("@", description="JMESPath over the event: the document to store.")
    deleted: Expression | None = Field(
        None, description="JMESPath over the event: true for a delete."
    )
    filter: Expression | None = Field(
        None, description="JMESPath over the event: false to leave it out."
    )
    refetch: Expression | None = Field(
        None,
        description="JMESPath over the event, or `true`: read the document from its source.",
    )
    transform: FunctionName | None = Field(
        None, description='In place of the expressions: "module:name", from event to Change.'
    )
    version_unit: Literal["s", "ms", "us"] | None = Field(
        None, description="Set this if versions that are numbers count time since 1970."
    )
    version_timezone: str = Field("UTC", description="The zone of timestamps that name none.")

    row_id: Expression | None = Field(
        None, description="JMESPath over a source row: its id. Unset: derived from `id`."
    )
    row_version: Expression | None = Field(
        None, description="JMESPath over a source row: its version. Unset: derived from `version`."
    )
    row_document: Expression | None = Field(
        None,
        description="JMESPath over a source row: its document. Unset: derived from `document`.",
    )
    row_filter: Expression | None = Field(
        None, description="JMESPath over a source row: false to leave it out. Unset: from `filter`."
    )
    versioned: bool = Field(
        True, description="False if the rows have no version. Only CDC and reconcile then feed it."
    )
    fetch: FunctionName | None = Field(
        None, description='Settles ties: "module:name", from an id to the source\'s row or None.'
    )
    ties: Literal["review", "last"] = Field(
        "review",
        description="For a tie that no source settles: ask a person, or keep the later arrival.",
    )
    merge: FunctionName | None = Field(
        None, description='"module:name", from two concurrent documents to the one to store.'
    )

    source: Source | None = None
    recovery_time: Duration = Field(
        28800, description="The longest outage to plan for. `doctor` checks its senders against it."
    )

    trail_length: int = Field(20, ge=0, le=1000, description="Changes remembered per document.")
    trail_ttl: Duration = Field(
        604800, gt=0, description="How long they are remembered after the last one."
    )
    owner: str | None = Field(None, description="Who its pages name.")

    @property
    def event_expressions(self) -> list[str | None]:
        return [self.id, self.version, self.document, self.deleted, self.filter, self.refetch]

    @field_validator("refetch", mode="before")
    @classmethod
    def _always_or_never(cls, refetch: object) -> object:
        return ("`true`" if refetch else None) if isinstance(refetch, bool) else refetch

    @model_validator(mode="after")
    def _check_refetch(self) -> Self:
        if self.refetch and not (self.fetch or (self.source and self.source.is_live)):
            raise ValueError("`refetch` needs somewhere to read from; set `fetch` or a live source")
        if self.refetch and self.transform:
            raise ValueError('in place of `refetch`, have `transform` return "refetch": True')
        return self

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.engine == "algolia":
            if not (self.app_id and self.api_key):
                raise ValueError("an Algolia index needs `app_id` and `api_key`")
            if self.username or self.ca_file:
                raise ValueError("`username` and `ca_file` do not apply to Algolia; remove them")
        elif self.url is None:
            raise ValueError(
                '`url` is missing; write the engine\'s, such as "http://localhost:9200"'
            )
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together; set both or neither")
        if self.aws_region and (self.username or self.api_key):
            raise ValueError("`aws_region` signs each request; remove `username` or `api_key`")
        if self.username and self.api_key:
            raise ValueError("set either `api_key` or `username` and `password`, not both")
        return self
