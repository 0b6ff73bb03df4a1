"""What Flower and the console may do with no login: serve this machine, and nobody else."""

from collections.abc import Container
from ipaddress import ip_address
from urllib.parse import urlsplit

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_local_request(host_header: str, headers: Container[str]) -> bool:
    """A site can point its own name at 127.0.0.1, and a proxy calls from there for anyone."""
    try:
        host = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    return is_loopback(host) and not any(name in headers for name in _PROXY_HEADERS)
