"""Requests to OpenSearch or Elasticsearch, and what their errors mean."""

import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from hookline.errors import InvalidDestination, SettingsError
from hookline.http.client import request
from hookline.pipeline.classify import classify
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.pipeline.text import printable
from hookline.pipeline.urls import basic_auth, parse_url
from hookline.search.change import InvalidChange
from hookline.search.content import decode_stored
from hookline.search.engines.base import EngineFailure, refused, unreadable_reply
from hookline.settings import Index

MAX_REPLY_BYTES = 256 * 2**20
#: Seconds for which 401s count as an outage. While Elasticsearch starts, it answers valid
#: credentials exactly as it does wrong ones.
LOGIN_GRACE = 300.0
#: Seconds until an engine that did not know of `_source_exclude_vectors` is asked again.
_UPGRADE_CHECK = 600

_TYPE = re.compile(r"[a-z_]{1,60}")
#: Errors that affect the whole index, and last until an operator or a restart clears them.
_BLOCKS = frozenset(
    {
        "cluster_block_exception",
        "cluster_manager_not_discovered_exception",
        "index_closed_exception",
        "index_create_block_exception",
        "master_not_discovered_exception",
    }
)


class OpenSearchClient:
    def __init__(self, name: str, index: Index) -> None:
        self._index = index
        self.path = "/" + quote(index.name or name, safe="")
        self._url = index.url.reveal().rstrip("/") if index.url else ""
        try:
            parse_url(self._url)
        except InvalidDestination as error:
            raise SettingsError(f"indexes.{name}.url: {error}") from None
        if urlsplit(self._url).query or urlsplit(self._url).fragment:
            raise SettingsError(f"indexes.{name}.url must end with its host or path, not ? or #")
        self._sign = _aws_signer(name, index.aws_region) if index.aws_region else None
        #: When the present run of 401s began, and when the latest of them came.
        self._refused: tuple[float, float] | None = None
        self._ask_for_vectors_at = 0.0 if index.engine == "elasticsearch" else float("inf")
        self._login = {}
        if index.api_key:
            self._login["Authorization"] = f"ApiKey {index.api_key.reveal()}"
        elif index.username and index.password:
            login = f"{index.username.reveal()}:{index.password.reveal()}"
            self._login["Authorization"] = basic_auth(login.encode())

    def call(
        self, method: str, path: str, body: bytes | None = None, kind: str = "json"
    ) -> dict[str, Any]:
        """The reply to a request that succeeded as a whole."""
        return reply_in(self.fetch(method, path, body, kind))

    def fetch_whole(self, path: str, body: bytes) -> bytes:
        """Reads documents with their vectors, which Elasticsearch omits from 9.2 unless asked."""
        if time.monotonic() >= self._ask_for_vectors_at:
            try:
                joint = "&" if "?" in path else "?"
                return self.fetch("POST", f"{path}{joint}_source_exclude_vectors=false", body)
            except EngineFailure as error:
                if "[_source_exclude_vectors]" not in (error.outcome.excerpt or ""):
                    raise
                self._ask_for_vectors_at = time.monotonic() + _UPGRADE_CHECK
        return self.fetch("POST", path, body)

    def fetch(self, method: str, path: str, body: bytes | None = None, kind: str = "json") -> bytes:
        """As `call`, for a caller that decodes the reply itself."""
        try:
            login = self._sign(method, self._url + path, body) if self._sign else self._login
            response = request(
                method,
                self._url + path,
                body=body,
                headers=login | {"Content-Type": f"application/{kind}"},
                timeout=self._index.timeout,
                ca_file=self._index.ca_file,
                max_response_bytes=MAX_REPLY_BYTES,
            )
        except SettingsError as unusable:  # such as a missing CA file: events wait for the fix
            response = Outcome(
                StatusClass.TRANSPORT, None, "settings", str(unusable), no_effect=True
            )
        if self._may_be_starting(response.status):
            summary = "the engine answered 401: it is starting, or the credentials are wrong"
            raise EngineFailure(
                Outcome(StatusClass.SERVER, 401, "login", summary, no_effect=True, outage=True)
            )
        if isinstance(response, Outcome):
            # Without a connection, no document can be at fault. That holds too if the request was
            # first written to a pooled connection that had closed, and so may have had an effect.
            is_down = response.no_effect or response.reason in ("refused", "dns", "unreachable")
            raise EngineFailure(replace(response, outage=is_down))
        if response.status >= 300:
            error = (_object_in(response.body) or {}).get("error")
            outcome, usual = failure(response.status, error), response.outcome()
            raise EngineFailure(
                replace(
                    outcome,
                    status_class=outcome.status_class if outcome.outage else usual.status_class,
                    retry_after=usual.retry_after,
                    retry_after_seconds=usual.retry_after_seconds,
                    outage=outcome.outage or response.status in (502, 503),
                )
            )
        return response.body

    def _may_be_starting(self, status: int | None) -> bool:
        """Notes each answer, and returns True for a 401 that is early in a run of them."""
        if status != 401:
            self._refused = None
            return False
        now = time.monotonic()
        first, latest = self._refused or (now, now)
        self._refused = (first if now - latest < LOGIN_GRACE else now), now
        return now - self._refused[0] < LOGIN_GRACE


def _aws_signer(name: str, region: str) -> Callable[[str, str, bytes | None], dict[str, str]]:
    try:
        from hookline.search.engines.aws import AwsSigner
    except ModuleNotFoundError:
        raise SettingsError(
            f"indexes.{name}.aws_region needs botocore: pip install 'hookline[aws]'"
        ) from None
    return AwsSigner(region).headers


def reply_in(body: bytes) -> dict[str, Any]:
    if (reply := _object_in(body)) is None:
        raise unreadable_reply()
    return reply


def _object_in(body: bytes) -> dict[str, Any] | None:
    try:
        reply = decode_stored(body)
    except InvalidChange:
        return None
    return reply if isinstance(reply, dict) else None


def failure(status: int, error: object) -> Outcome:
    """Only the error's types go into the summary. Its reasons can quote field values."""
    types, excerpt = _causes(error)
    summary = f"the engine answered {status}" + (f": {' < '.join(types)}" if types else "")
    blocked = not _BLOCKS.isdisjoint(types)
    return Outcome(
        StatusClass.SERVER if blocked else classify(status),
        status,
        "blocked" if blocked else "no index" if "index_not_found_exception" in types else None,
        summary,
        excerpt,
        no_effect=blocked or status < 500,
        outage=blocked,
    )


def item_failure(status: int, error: object) -> Outcome:
    outcome = failure(status, error)
    types, excerpt = _causes(error)
    if status == 400 and not outcome.outage and "invalid_index_name_exception" not in types:
        return refused(" < ".join(types) or "the engine answered 400", excerpt, status)
    return outcome


def _causes(error: object) -> tuple[list[str], str | None]:
    types, reasons = [], []
    while isinstance(error, dict):
        if isinstance(kind := error.get("type"), str) and _TYPE.fullmatch(kind):
            types.append(kind)
        if reason := error.get("reason"):
            reasons.append(str(reason)[:300])
        error = error.get("caused_by")
    return types[:5], printable("; caused by: ".join(reasons[:5])) or None
