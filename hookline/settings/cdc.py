"""[cdc.INDEX]: the PostgreSQL tables whose changes are followed into an index."""

import re
from typing import Annotated

from msgspec import Meta, field

from hookline.settings.code import Expression
from hookline.settings.section import Section
from hookline.settings.values import Secret, Size

_LONGEST_NAME = 63  # PostgreSQL cuts a longer one short


class Joined(Section, frozen=True, kw_only=True):
    """[cdc.NAME.joined.TABLE]: a further table that the index's source query reads."""

    id_column: Annotated[
        str | None, Meta(min_length=1), "Its column that holds the id of a row's document."
    ] = None
    id_query: Annotated[
        str | None,
        Meta(min_length=1),
        "Or SQL for the ids that a row touches, with its columns as `%(name)s`.",
    ] = None

    def check(self) -> None:
        if (self.id_column is None) == (self.id_query is None):
            raise ValueError("set either `id_column` or `id_query`, to find a row's documents")


def _check_slot(name: str) -> str:
    if not re.fullmatch(rf"[a-z0-9_]{{1,{_LONGEST_NAME}}}", name):
        raise ValueError(f"a slot's name is up to {_LONGEST_NAME} of a-z, 0-9 and _")
    return name


class Cdc(Section, frozen=True, kw_only=True):
    """A PostgreSQL table to follow into the index that has this table's name."""

    url: Annotated[Secret, 'The database, as "postgresql://USER:PASSWORD@HOST/NAME".']
    table: Annotated[str, Meta(min_length=1), 'As SQL names it, such as "shop.products".']
    columns: Annotated[tuple[str, ...], "Those that make the document. Unset: all."] = ()
    deleted: Annotated[
        Expression | None, "JMESPath over a row: true if it is kept but counts as deleted."
    ] = None
    id_column: Annotated[
        str | None, "With a source query: the column of the document's id. Unset: derived."
    ] = None
    joined: Annotated[dict[str, Joined], "By name: the further tables to follow."] = field(
        default_factory=dict
    )
    slot: Annotated[
        str | None,
        _check_slot,
        "The name of the slot and of its publication. Unset: hookline_INDEX.",
    ] = None
    max_lag: Annotated[Size, Meta(gt=0), "Unconfirmed WAL past which `doctor` objects."] = (
        256 * 2**20
    )

    def slot_for(self, index: str) -> str:
        return self.slot or re.sub(r"[^a-z0-9]", "_", f"hookline_{index}".lower())[:_LONGEST_NAME]
