"""[indexes.NAME.source]: the source of truth that the index is compared with."""

from typing import Annotated, Literal

from msgspec import Meta, field

from hookline.settings.code import FunctionName
from hookline.settings.section import Section
from hookline.settings.values import Duration, Secret

ColumnType = Literal["text", "number", "boolean", "timestamp", "json"]


class Source(Section, frozen=True, kw_only=True):
    """[indexes.NAME.source]: the source of truth, which `hookline reconcile` compares it with."""

    url: Annotated[Secret | None, '"postgresql://..." or "sqlite:///PATH".'] = None
    query: Annotated[
        str | None, Meta(min_length=1), "SQL that returns each document as one row."
    ] = None
    function: Annotated[
        FunctionName | None, 'In place of SQL: "module:name", which yields every document.'
    ] = None
    types: Annotated[
        dict[str, ColumnType], "By column: what its CSV cells or SQL values become in a document."
    ] = field(default_factory=dict)
    lag: Annotated[Duration, "How far the source may be behind, if it is a replica."] = 0
    max_deletes: Annotated[
        int | None, Meta(ge=0), "The deletion ceiling. Unset: a tenth of the index, 10 to 1,000."
    ] = None
    every: Annotated[
        Duration | None, Meta(ge=1), "How often workers reconcile the index. Unset: never."
    ] = None
    timeout: Annotated[Duration, Meta(gt=0), "The limit of one periodic run."] = 21600

    @property
    def is_live(self) -> bool:
        """False if the table only says how to treat exports."""
        return bool(self.query or self.function)

    def check(self) -> None:
        if (self.url is None) != (self.query is None):
            raise ValueError("`url` and `query` go together; set both or neither")
        if self.query and self.function:
            raise ValueError("set either `function` or `url` and `query`, not both")
        if self.every and not self.is_live:
            raise ValueError(
                "`every` needs something to read; set `function`, or `url` and `query`"
            )
