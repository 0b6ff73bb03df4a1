"""What is worked out once for an endpoint, so that an attempt only has to sign and send."""

import sys
from collections import OrderedDict
from collections.abc import Sequence

from hookline.errors import InvalidEvent, SettingsError
from hookline.pipeline.addresses import Network
from hookline.pipeline.classify import classify
from hookline.pipeline.headers import check_headers, header_lines
from hookline.pipeline.http import proxy_url
from hookline.pipeline.oauth2 import Tokens, tokens_for
from hookline.pipeline.outcome import StatusClass
from hookline.pipeline.sign import signing_key
from hookline.pipeline.wire.adapter import DEFAULT_HEADERS, adapter_for
from hookline.pipeline.wire.route import Route
from hookline.settings.destination import Destination, Endpoint

#: A longer body is left unread, at the price of its connection.
MAX_RESPONSE_BYTES = 65536
_MAX_PREPARED = 20_000


class Prepared:
    __slots__ = (
        "adapter", "allow_networks", "endpoint", "headers", "keys", "lines", "secrets", "tokens",
    )  # fmt: skip

    def __init__(self, endpoint: Endpoint, allow_networks: tuple[Network, ...] | None) -> None:
        self.endpoint = endpoint  # While it is held here, no other object can take its id.
        self.allow_networks = allow_networks
        secrets = [secret.reveal() for secret in endpoint.secrets]
        self.keys = [signing_key(secret) for secret in secrets]
        try:
            self.headers = check_headers({k: v.reveal() for k, v in endpoint.headers.items()})
        except InvalidEvent as error:
            raise SettingsError(f"headers: {error}") from None
        self.lines = sys.intern(header_lines(DEFAULT_HEADERS, self.headers))
        self.secrets = [*secrets, *self.headers.values()]
        route = _route(endpoint, allow_networks)
        self.adapter = adapter_for(route, MAX_RESPONSE_BYTES)
        self.tokens: Tokens | None = None
        if isinstance(endpoint, Destination) and (client := endpoint.oauth2):
            login = client.client_id.reveal(), client.client_secret.reveal()
            self.tokens = tokens_for(route, client.token_url.reveal(), *login, client.scope)

    def classify(self, status: int, *, has_retry_after: bool = False) -> StatusClass:
        return classify(
            status,
            has_retry_after=has_retry_after,
            success_statuses=self.endpoint.success_statuses,
            retry_statuses=self.endpoint.retry_statuses,
            dead_statuses=self.endpoint.dead_statuses,
        )


def _route(endpoint: Endpoint, allow_networks: tuple[Network, ...] | None) -> Route:
    return Route(
        endpoint.ca_file,
        endpoint.client_cert,
        endpoint.client_key,
        proxy_url(endpoint.proxy.reveal()) if endpoint.proxy else None,
        allow_networks,
        # The proxy of `[urls]` is the operator's. A guarded destination's is as foreign as its URL.
        proxy_networks=allow_networks if isinstance(endpoint, Destination) else None,
    )


_prepared: OrderedDict[tuple[int, bool], Prepared] = OrderedDict()


def prepare(endpoint: Endpoint, allow_networks: Sequence[Network] | None) -> Prepared:
    """Cached by identity: endpoints cannot be hashed, and a reload replaces them."""
    networks = None if allow_networks is None else tuple(allow_networks)
    key = id(endpoint), networks is None
    prepared = _prepared.get(key)
    if prepared is None or prepared.allow_networks != networks:
        prepared = _prepared[key] = Prepared(endpoint, networks)
        if len(_prepared) > _MAX_PREPARED:
            _prepared.popitem(last=False)
    return prepared
