"""Bearer tokens from the OAuth2 client credentials grant (RFC 6749, section 4.4)."""

import math
import os
import threading
import time
from functools import lru_cache
from typing import Annotated
from urllib.parse import quote_plus, urlencode

import msgspec

from hookline.http.client import Response, request_with_options
from hookline.http.connect import ConnectOptions
from hookline.pipeline.outcome import SHORTAGE, Outcome, StatusClass
from hookline.pipeline.urls import basic_auth

_MAX_BYTES = 65536


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[\x21-\x7e]+\Z")]
    expires_in: float | None = None


class Tokens:
    """One OAuth2 client's current token. Attempts that need a new one share a single fetch."""

    def __init__(
        self,
        options: ConnectOptions,
        url: str,
        client_id: str,
        secret: str,
        form: tuple[tuple[str, str], ...],
    ) -> None:
        """`form` has the further fields of the request, such as its scope."""
        self._options, self._url = options, url
        self._login = {"client_id": client_id, "client_secret": secret}
        self._form = {"grant_type": "client_credentials"} | dict(form)
        self._token, self._expiry = "", 0.0
        self._lock, self._pid = threading.Lock(), os.getpid()

    def get(self, deadline: float, *, refused: str | None = None) -> str | Outcome:
        """A token, or why there is none. `refused` is one that the receiver no longer takes."""
        if self._is_good(refused):
            return self._token
        if self._pid != os.getpid():  # Whoever held the lock at the fork is not in this process.
            self._lock, self._pid = threading.Lock(), os.getpid()
        if not self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            return _no_token(Outcome(StatusClass.TRANSPORT, error="timed out"))
        try:
            return self._token if self._is_good(refused) else self._fetch(deadline)
        finally:
            self._lock.release()

    def _is_good(self, refused: str | None) -> bool:
        return self._token != refused and time.monotonic() < self._expiry

    def _fetch(self, deadline: float) -> str | Outcome:
        login = basic_auth(":".join(map(quote_plus, self._login.values())).encode())
        response = self._post(self._form, {"Authorization": login}, deadline)
        if isinstance(response, Response) and response.status in (400, 401):
            # Servers must take basic auth, yet some only read the form.
            response = self._post(self._form | self._login, {}, deadline)
        if isinstance(response, Outcome):
            return _no_token(response)
        outcome = response.outcome()
        if outcome.status_class is not StatusClass.SUCCESS:
            return _no_token(outcome)
        try:
            grant = msgspec.json.decode(response.body, type=_Grant, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return _no_token(Outcome(StatusClass.SERVER, error="no access_token in the answer"))
        self._token = grant.access_token
        self._expiry = time.monotonic() + (grant.expires_in or math.inf) * 0.9
        return self._token

    def _post(
        self, form: dict[str, str], headers: dict[str, str], deadline: float
    ) -> Response | Outcome:
        headers = {"Content-Type": "application/x-www-form-urlencoded", **headers}
        body, timeout = urlencode(form).encode(), deadline - time.monotonic()
        return request_with_options(
            self._options, "POST", self._url, body, headers, timeout, max_bytes=_MAX_BYTES
        )


def _no_token(outcome: Outcome) -> Outcome:
    """The token server's status is left out of `status`, which is always the receiver's."""
    refused = outcome.status is not None and not outcome.status_class.transient
    return msgspec.structs.replace(
        outcome,
        status_class=StatusClass.AUTH if refused else outcome.status_class,
        status=None,
        reason=outcome.reason if outcome.reason in ("address", SHORTAGE) else "oauth2",
        error=f"OAuth2 token request: {outcome.error}",
        no_effect=True,
    )


#: A token outlives a reload of the settings, unless its client changed.
tokens_for = lru_cache(maxsize=4096)(Tokens)
