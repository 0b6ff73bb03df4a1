"""One request, as a view sees it."""

from collections.abc import Callable
from contextlib import nullcontext

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hookline.destinations.lookup import reread_settings
from hookline.operations import partial_view
from hookline.web.request import FormRequest, read_fields

#: Bytes. The largest form is a document that is being edited.
MAX_FORM = 8 * 2**20


class ConsoleRequest(FormRequest):
    @property
    def actor(self) -> str:
        """For the audit trail."""
        address = self.http.client.host if self.http.client else "unknown"
        return f"{self.http.user or 'someone'} in the console, from {address}"


View = Callable[[ConsoleRequest], Response]


def route(method: str, path: str, view: View) -> Route:
    def run(request: ConsoleRequest) -> Response:
        reread_settings()
        with partial_view() if method == "GET" else nullcontext():
            return view(request)

    async def endpoint(request: Request) -> Response:
        fields = await read_fields(request, MAX_FORM)
        return await run_in_threadpool(run, ConsoleRequest(request, fields))

    return Route(path, endpoint, methods=[method])
