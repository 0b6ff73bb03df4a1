"""Creates, clones and drops whole indexes of OpenSearch or Elasticsearch, and moves aliases."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import msgspec

from hookline.search.content import encode
from hookline.search.engines.base import EngineFailure, IncompleteScan, unreadable_reply
from hookline.search.engines.opensearch_client import OpenSearchClient
from hookline.settings import Index

_BLOCK = "index.blocks.write"


class Description(msgspec.Struct):
    aliases: dict[str, Any]
    mappings: dict[str, Any]
    #: With flat keys, such as "index.uuid".
    settings: dict[str, Any]

    @property
    def uuid(self) -> str:
        return str(self.settings.get("index.uuid", ""))

    @property
    def blocks_writes(self) -> bool:
        return self.settings.get(_BLOCK) == "true"


class Admin:
    """Its methods raise EngineFailure."""

    def __init__(self, name: str, index: Index) -> None:
        self.name, self._client = index.name or name, OpenSearchClient(name, index)

    def behind_alias(self) -> dict[str, Description]:
        """Returns the indexes that the settings' name stands for."""
        return self.describe(self.name)

    def describe(self, name: str) -> dict[str, Description]:
        reply = self._call("GET", name, "?flat_settings=true&ignore_unavailable=true")
        try:
            return msgspec.convert(reply, dict[str, Description])
        except msgspec.ValidationError:
            raise unreadable_reply() from None

    def count(self, name: str, having: str | None = None) -> int:
        self._refresh(name)
        body = {"query": {"exists": {"field": having}}} if having else None
        return int(self._call("POST", name, "/_count", body)["count"])

    def checkpoints(self) -> dict[int, int]:
        """For each shard, a `_seq_no` up to which every write is final and seen by searches."""
        reached = {
            int(shard): max(copy["seq_no"]["global_checkpoint"] for copy in copies)
            for shard, copies in self._shards(self.name).items()
        }
        self._refresh(self.name)
        for index in self.behind_alias().values():
            if len(reached) < (shards := int(index.settings["index.number_of_shards"])):
                raise IncompleteScan(f"{len(reached)} of {shards} shards answered")
        return reached

    def _refresh(self, name: str) -> None:
        if failed := self._call("POST", name, "/_refresh").get("_shards", {}).get("failed"):
            raise IncompleteScan(f"{failed} shards were not refreshed")

    def create(self, name: str, mappings: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        self._call("PUT", name, body={"mappings": mappings, "settings": settings})

    def raise_terms(self, name: str, above: str) -> None:
        """Closes and opens an index until its primary terms are higher than those of `above`."""
        highest, reached = max(self._terms(above), default=1), 0
        while reached <= highest:
            self._call("POST", name, "/_close")
            self._call("POST", name, "/_open")
            reached = max(reached + 1, min(self._terms(name), default=0))

    def _terms(self, name: str) -> list[int]:
        return [
            copy["retention_leases"]["primary_term"]
            for copies in self._shards(name).values()
            for copy in copies
            if "retention_leases" in copy
        ]

    def _shards(self, name: str) -> dict[str, list[dict[str, Any]]]:
        """The statistics of each shard's copies."""
        indexes = self._call("GET", name, "/_stats/docs?level=shards").get("indices", {})
        return {n: its for index in indexes.values() for n, its in index.get("shards", {}).items()}

    def drop(self, name: str) -> None:
        with _unless_gone():
            self._call("DELETE", name)

    def block_writes(self, name: str) -> bool:
        """Returns True once writes are refused, and those that were in flight have ended."""
        reply = self._call("PUT", name, "/_block/write")
        return any(index.get("blocked") for index in reply.get("indices", ()))

    def unblock_writes(self, name: str) -> None:
        with _unless_gone():
            self._call("PUT", name, "/_settings", {_BLOCK: None})

    def clone(self, name: str, to: str) -> bool:
        """Returns True once the clone has started. The index's writes must be blocked."""
        reply = self._call(
            "POST", name, f"/_clone/{quote(to, safe='')}", {"settings": {_BLOCK: None}}
        )
        return bool(reply.get("shards_acknowledged"))

    def remove_aliases(self, name: str, aliases: Iterable[str]) -> None:
        if actions := [{"remove": {"index": name, "alias": alias}} for alias in aliases]:
            self._call("POST", "_aliases", body={"actions": actions})

    def swap(
        self, old: str, old_aliases: Iterable[str], new: str, aliases: Mapping[str, Any]
    ) -> None:
        """Moves the aliases in one step. An index whose own name is to be an alias is deleted."""
        actions: list[Any] = [{"remove": {"index": old, "alias": alias}} for alias in old_aliases]
        if old in aliases:
            actions = [{"remove_index": {"index": old}}]
        actions += [{"add": its | {"index": new, "alias": alias}} for alias, its in aliases.items()]
        self._call("POST", "_aliases", body={"actions": actions})

    def _call(self, method: str, name: str, rest: str = "", body: object = None) -> dict[str, Any]:
        path = f"/{quote(name, safe='')}{rest}"
        return self._client.call(method, path, None if body is None else encode(body))


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except EngineFailure as error:
        if error.outcome.reason != "no index":
            raise
