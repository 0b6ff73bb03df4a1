"""The usual inbound handler: verify, `SET NX`, then stock Celery's `delay()`.

Its calls to Redis block the event loop, which over loopback is quicker than a thread would be.
"""

import hmac
import os
import time

import msgspec
import redis
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.contenders import calm_collector
from benchmarks.contenders.with_celery import index
from benchmarks.harness.events import signature

seen = redis.Redis.from_url(os.environ["BENCH_REDIS"])


async def receive(request: Request) -> Response:
    body, headers = await request.body(), request.headers
    event_id, timestamp = headers["webhook-id"], headers["webhook-timestamp"]
    signed = hmac.compare_digest(signature(event_id, timestamp, body), headers["webhook-signature"])
    if not signed or abs(time.time() - int(timestamp)) > 300:
        return Response(status_code=401)
    if seen.set(f"seen:{event_id}", 1, nx=True, ex=604800):
        index.delay(msgspec.json.decode(body))
    return Response(status_code=202)


app = Starlette(routes=[Route("/hooks/shop", receive, methods=["POST"])])
calm_collector()
