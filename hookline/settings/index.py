"""[indexes.NAME]: a search index, and how events become its documents."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from hookline.settings.code import Expression, FunctionName
from hookline.settings.section import Section
from hookline.settings.source import Source
from hookline.settings.values import Duration, Secret


class Index(Section, frozen=True, kw_only=True):
    engine: Annotated[
        Literal["opensearch", "elasticsearch", "algolia"], "The kind of search engine."
    ] = "opensearch"
    url: Annotated[Secret | None, "The engine's address. Algolia needs none."] = None
    name: Annotated[
        str | None, Meta(min_length=1), "Its name or alias in the engine. Unset: this table's name."
    ] = None
    username: Annotated[Secret | None, "The user, for basic auth."] = None
    password: Annotated[Secret | None, "That user's password."] = None
    api_key: Annotated[Secret | None, "An Elasticsearch or Algolia API key."] = None
    app_id: Annotated[str | None, "The Algolia application id."] = None
    aws_region: Annotated[
        str | None,
        Meta(min_length=1),
        "Sign requests for Amazon OpenSearch Service in this region.",
    ] = None
    ca_file: Annotated[Path | None, "The CA bundle to trust in place of the usual."] = None
    timeout: Annotated[Duration, Meta(gt=0), "The limit of one request to the engine."] = 30

    id: Annotated[Expression, "JMESPath over the event: the document's id."] = "id"
    version: Annotated[
        Expression, "JMESPath over the event: an integer, timestamp or version vector."
    ] = "version"
    document: Annotated[Expression, "JMESPath over the event: the document to store."] = "@"
    deleted: Annotated[Expression | None, "JMESPath over the event: true for a delete."] = None
    filter: Annotated[Expression | None, "JMESPath over the event: false to leave it out."] = None
    refetch: Annotated[
        Expression | None, "JMESPath over the event, or `true`: read the document from its source."
    ] = None
    transform: Annotated[
        FunctionName | None, 'In place of the expressions: "module:name", from event to Change.'
    ] = None
    version_unit: Annotated[
        Literal["s", "ms", "us"] | None,
        "Set this if versions that are numbers count time since 1970.",
    ] = None
    version_timezone: Annotated[str, "The zone of timestamps that name none."] = "UTC"

    row_id: Annotated[
        Expression | None, "JMESPath over a source row: its id. Unset: derived from `id`."
    ] = None
    row_version: Annotated[
        Expression | None, "JMESPath over a source row: its version. Unset: derived from `version`."
    ] = None
    row_document: Annotated[
        Expression | None,
        "JMESPath over a source row: its document. Unset: derived from `document`.",
    ] = None
    row_filter: Annotated[
        Expression | None,
        "JMESPath over a source row: false to leave it out. Unset: from `filter`.",
    ] = None
    versioned: Annotated[
        bool, "False if the rows have no version. Only CDC and reconcile then feed it."
    ] = True
    fetch: Annotated[
        FunctionName | None, 'Settles ties: "module:name", from an id to the source\'s row or None.'
    ] = None
    ties: Annotated[
        Literal["review", "last"],
        "For a tie that no source settles: ask a person, or keep the later arrival.",
    ] = "review"
    merge: Annotated[
        FunctionName | None, '"module:name", from two concurrent documents to the one to store.'
    ] = None
    parent: Annotated[
        str | None, "Another index. Deleting a document there deletes its children in this one."
    ] = None
    parent_id: Annotated[
        Expression | None, "The field of a document that holds the id of its parent."
    ] = None

    source: Source | None = None
    recovery_time: Annotated[
        Duration, "The longest outage to plan for. `doctor` checks its senders against it."
    ] = 28800

    trail_length: Annotated[int, Meta(ge=0, le=1000), "Changes remembered per document."] = 20
    trail_ttl: Annotated[
        Duration, Meta(gt=0), "How long they are remembered after the last one."
    ] = 604800
    owner: Annotated[str | None, "Who its pages name."] = None

    @property
    def event_expressions(self) -> list[str | None]:
        return [self.id, self.version, self.document, self.deleted, self.filter, self.refetch]

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(always := table.get("refetch"), bool):
            return table | {"refetch": "`true`" if always else None}
        return table

    def check(self) -> None:
        self._check_refetch()
        self._check_access()
        if (self.parent is None) != (self.parent_id is None):
            raise ValueError("`parent` and `parent_id` go together; set both or neither")

    def _check_refetch(self) -> None:
        if self.refetch and not (self.fetch or (self.source and self.source.is_live)):
            raise ValueError("`refetch` needs somewhere to read from; set `fetch` or a live source")
        if self.refetch and self.transform:
            raise ValueError('in place of `refetch`, have `transform` return "refetch": True')

    def _check_access(self) -> None:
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
