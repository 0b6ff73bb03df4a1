"""Requests to Algolia through its official client's transport, with failures as outcomes."""

import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from algoliasearch.http.exceptions import AlgoliaException, RequestException
from algoliasearch.http.hosts import Host, HostsCollection
from algoliasearch.http.request_options import RequestOptions
from algoliasearch.http.transporter_sync import TransporterSync
from algoliasearch.http.verb import Verb
from algoliasearch.search.config import SearchConfig

from hookline.errors import SettingsError
from hookline.pipeline.classify import classify
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import InvalidChange
from hookline.search.content import decode_stored
from hookline.search.engines.base import EngineFailure, unreadable_reply
from hookline.settings import Index

# Nothing is wrong with the write, and sending it again at once would only lengthen the queue.
_STILL_QUEUED = Outcome(
    StatusClass.TRANSPORT,
    reason="timeout",
    error="Algolia queued the write but did not publish it within `timeout`",
    outage=True,
)


class AlgoliaClient:
    """Calls Algolia without the client's typed methods, which turn each Decimal into a float."""

    def __init__(self, name: str, index: Index) -> None:
        self._index = index
        self.index_name = index.name or name
        self.path = f"/1/indexes/{quote(self.index_name, safe='')}"
        self._key = index.api_key.reveal() if index.api_key else ""
        if not self._key:
            raise SettingsError(f"indexes.{name}.api_key is empty")
        self._hosts = hosts_of(name, index)
        #: The position of the host that answered last.
        self._preferred = 0
        # A transporter keeps the state of its current request, so each has one user at a time.
        self._idle: list[TransporterSync] = []

    def call(self, path: str, body: bytes | None = None) -> dict[str, Any]:
        """POST `body`, or GET without one."""
        # The official client gives up on a refusal or a reset, so it gets one host at a time.
        first, count = self._preferred, len(self._hosts)
        for position in (step % count for step in range(first, first + count)):
            try:
                reply = self._call_at(self._hosts[position], path, body)
            except (AlgoliaException, requests.RequestException) as error:
                summary = f"no Algolia host could answer ({type(error).__name__})"
            else:
                self._preferred = position
                return reply
        raise EngineFailure(
            Outcome(StatusClass.TRANSPORT, reason="unreachable", error=summary, outage=True)
        )

    def _call_at(self, host: Host, path: str, body: bytes | None) -> dict[str, Any]:
        try:
            transporter = self._idle.pop()
        except IndexError:
            transporter = TransporterSync(self._config())
        transporter.config.hosts = HostsCollection([Host(host.url, host.scheme)])
        options = RequestOptions(transporter.config).merge()
        options.data = body
        try:
            response = transporter.request(Verb.POST if body else Verb.GET, path, options, False)
            reply = decode_stored(response.raw_data or "")
        except RequestException as error:
            status = error.status_code
            outcome = Outcome(
                classify(status),
                status,
                error=f"Algolia answered {status}",
                excerpt=str(error.message)[:500],
                no_effect=True,
            )
            raise EngineFailure(outcome) from None
        except requests.RequestException:
            raise  # some of these are ValueErrors too
        except (InvalidChange, ValueError, LookupError, TypeError):
            raise unreadable_reply() from None
        finally:
            self._idle.append(transporter)
        if not isinstance(reply, dict):
            raise unreadable_reply()
        return reply

    def queue(self, action: str, body: bytes) -> int:
        task = self.call(f"{self.path}/{action}", body).get("taskID")
        if not isinstance(task, int):
            raise unreadable_reply()
        return task

    def wait(self, tasks: Sequence[int]) -> None:
        deadline, pause = time.monotonic() + self._index.timeout, 0.01
        for task in tasks:
            while self.call(f"{self.path}/task/{task}").get("status") != "published":
                if time.monotonic() > deadline:
                    raise EngineFailure(_STILL_QUEUED)
                time.sleep(pause)
                pause = min(pause * 2, 1)

    def _config(self) -> SearchConfig:
        config = SearchConfig(self._index.app_id, self._key)
        config.read_timeout = config.write_timeout = int(self._index.timeout * 1000)
        config.max_rate_limit_retries = 0  # waiting is the retry policy's job
        return config


def hosts_of(name: str, index: Index) -> list[Host]:
    """Returns the hosts that take writes. Read replicas lag, and a guard needs the latest."""
    if index.url:
        url = urlsplit(index.url.reveal())
        if url.scheme not in ("http", "https") or not url.hostname:
            raise SettingsError(f"indexes.{name}.url must look like https://host")
        return [Host(url.netloc, url.scheme)]
    config = SearchConfig(index.app_id, "unused")
    config.set_default_hosts()  # type: ignore[no-untyped-call]
    assert config.hosts is not None
    return config.hosts.write()
