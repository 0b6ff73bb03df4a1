"""Which requests Flower may answer."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from tornado.httputil import HTTPServerRequest


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def refusal(request: HTTPServerRequest, *, has_login: bool, prefix: str) -> str | None:
    # Another site's name that resolves to this machine would let its pages read the answers.
    if not has_login and not is_loopback(request.host_name):
        return "Without a login, Flower answers only as localhost."
    if request.method in ("GET", "HEAD"):
        return None
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site != "same-origin" if site else origin and urlsplit(origin).netloc != request.host:
        return "Another site may not act here."
    # The rest of Flower's API would send signed webhooks, or stop workers from serving queues.
    if not request.path.startswith((f"{prefix}/api/task/revoke/", f"{prefix}/tasks/datatable")):
        return "Here Flower can only look and revoke. Use `hookline pause`, `send` or `dlq`."
    return None
