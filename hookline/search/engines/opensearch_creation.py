"""Creates an index behind an alias of its name, so that a reindex only has to move the alias.

An alias cannot take the name of an index without deleting it, and the engine then fails the queries
that it has routed there.
"""

from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import quote

from hookline.search.content import encode
from hookline.search.engines.base import EngineFailure
from hookline.search.engines.opensearch_client import OpenSearchClient


def first_name(alias: str) -> str:
    return f"{alias}-initial"


def create(client: OpenSearchClient, name: str) -> None:
    """Gives no mapping, so that templates decide it. Raises only failures that may pass."""
    try:
        if _have_same_templates(client, name, first_name(name)):
            body = encode({"aliases": {name: {}}})
            client.call("PUT", f"/{quote(first_name(name), safe='')}", body)
            return
    except EngineFailure as error:
        if error.outcome.status_class.transient:
            raise
    # Another worker may be first. If we may not create it, the first write still can.
    with suppress(EngineFailure):
        client.call("PUT", client.path)


def _have_same_templates(client: OpenSearchClient, name: str, other: str) -> bool:
    legacy = client.call("GET", "/_template?filter_path=*.index_patterns")
    composable = client.call("GET", "/_index_template?filter_path=*.index_template.index_patterns")
    templates = [
        *legacy.values(),
        *(each["index_template"] for each in composable.get("index_templates", ())),
    ]
    return all(
        _matches(name, each["index_patterns"]) == _matches(other, each["index_patterns"])
        for each in templates
    )


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
