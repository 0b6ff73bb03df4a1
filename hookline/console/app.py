"""The console as an ASGI app."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from hookline.console.guard import HEALTH_PATH, Guard
from hookline.console.login import Login
from hookline.metrics.scrape import CONTENT_TYPE, scrape


def metrics(_: Request) -> Response:
    return Response(scrape(), media_type=CONTENT_TYPE)


def create_app(login: Login | None = None) -> ASGIApp:
    routes = [Route("/metrics", metrics), Route(HEALTH_PATH, PlainTextResponse("ok\n"))]
    return Guard(Starlette(routes=routes), login)
