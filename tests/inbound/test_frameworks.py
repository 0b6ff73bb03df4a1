"""The endpoint inside each framework, as the manual shows it, behind a real server."""

import sys

import pytest

from hookline.ledger import current_ledger
from tests.support.inbound import request, sender_toml, signed
from tests.support.waiting import eventually, free_port

SITES = {
    "fastapi": """
import uvicorn
from fastapi import FastAPI
app = FastAPI()
app.mount("/hooks", inbound.app)
uvicorn.run(app, port=PORT)
""",
    "starlette": """
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
uvicorn.run(Starlette(routes=[Mount("/hooks", inbound.app)]), port=PORT, loop="asyncio", http="h11")
""",
    "flask": """
from flask import Flask, request
app = Flask(__name__)
@app.post("/hooks/<sender>")
def hook(sender):
    return inbound.receive(sender, request.headers, request.stream)
app.run(port=PORT)
""",
    "django": """
from django.conf import settings
from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
settings.configure(
    ROOT_URLCONF=__name__, SECRET_KEY="k", ALLOWED_HOSTS=["*"],
    MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"],
)
@csrf_exempt
def hook(request, sender):
    reply = inbound.receive(sender, request.headers, request)
    return HttpResponse(reply.body, status=reply.status, headers=reply.headers)
urlpatterns = [path("hooks/<sender>", hook)]
run("127.0.0.1", PORT, get_wsgi_application(), threading=True)
""",
}


@pytest.mark.parametrize("framework", SITES)
def test_each_framework_gives_the_same_answers(configure, start_worker, framework):
    configure(sender_toml(extra='handler = "a:b"\nmax_backlog = 3\nmax_body = "4MB"'))
    port = free_port()
    script = f"from hookline import inbound\nPORT = {port}\n{SITES[framework]}"
    start_worker([sys.executable, "-c", script], wait=False)

    def is_up():
        try:
            return request(port, "/hooks/nope", *signed({})).status == 404
        except OSError:
            return False

    def post(*args, **options):
        return request(port, "/hooks/shop", *signed(*args, **options))

    eventually(is_up, 60)
    large = b'"%s"' % (b"x" * 3_000_000)  # past Django's own limit on `request.body`
    form = b"payload=%7B%22a%22%3A1%7D"
    assert post({"mood": "🎉"}, "d1").status == 202
    assert post({}, "d1").status == 200
    assert post({}, "d2", secret="wrong").status == 401
    assert post(large, "large").status == 202
    assert post(form, "form", Content_Type="application/x-www-form-urlencoded").status == 202
    full = post({}, "d3")
    assert (full.status, full.headers["Retry-After"]) == (503, "30")
    assert [
        current_ledger().deliveries.body(*current_ledger().deliveries.of_event(id))
        for id in ("large", "form")
    ] == [large, form]
