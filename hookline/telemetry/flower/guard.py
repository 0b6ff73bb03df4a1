"""Which requests Flower may answer."""

from urllib.parse import urlsplit

from tornado.httputil import HTTPServerRequest

from hookline.http.addresses import is_local_request


def refusal(request: HTTPServerRequest, *, has_login: bool, prefix: str) -> str | None:
    if not has_login and not is_local_request(request.host, request.headers):
        return "Without a login, Flower answers only as localhost, and through no proxy."
    if request.method in ("GET", "HEAD"):
        return None
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site != "same-origin" if site else origin and urlsplit(origin).netloc != request.host:
        return "Another site may not act here."
    # The rest of Flower's API would send signed webhooks, or stop workers from serving queues.
    if not request.path.startswith((f"{prefix}/api/task/revoke/", f"{prefix}/tasks/datatable")):
        return "Here Flower can only show and revoke tasks. Use `hookline pause`, `send` or `dlq`."
    return None
