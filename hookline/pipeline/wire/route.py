"""How connections are made: what they trust, what they pass through and where they may go."""

import ssl
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from hookline.errors import SettingsError
from hookline.pipeline.addresses import Network
from hookline.pipeline.urls import Url


class Route(NamedTuple):
    """Requests share a connection only if their routes are equal."""

    ca_file: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    proxy: Url | None = None
    #: None: any address. Otherwise public addresses, and these.
    allow_networks: tuple[Network, ...] | None = None
    #: The same for the proxy's own address.
    proxy_networks: tuple[Network, ...] | None = None

    def tls_context(self) -> ssl.SSLContext:
        files = (self.ca_file, self.client_cert, self.client_key)
        try:
            return _tls_context(*files, tuple(f.stat().st_mtime_ns for f in files if f))
        except OSError as error:
            names = ", ".join(str(file) for file in files if file)
            raise SettingsError(
                f"cannot load {names} ({type(error).__name__}); ca_file, client_cert and "
                "client_key must be readable PEM files, and the key must have no password"
            ) from None


@lru_cache(maxsize=256)
def _tls_context(
    ca_file: Path | None, cert: Path | None, key: Path | None, _modified: tuple[int, ...]
) -> ssl.SSLContext:
    """Shared, as each holds a parsed CA bundle. A renewed certificate gets a new one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_verify_locations(ca_file or DEFAULT_CA_BUNDLE_PATH)
    if cert:
        context.load_cert_chain(cert, key, password="")  # With none, OpenSSL asks the terminal.
    return context
