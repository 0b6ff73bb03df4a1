import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PATCH = "from gevent import monkey; monkey.patch_all()\n"

THOUSAND = """
import collections, resource, gevent
from hookline.http.post import post
from hookline.settings import Endpoint
from hookline.testing import ScriptedReceiver

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
endpoint = Endpoint.parse(concurrency=1000, timeout=60)

def send(n):
    return post(endpoint, url, event_id=str(n), body=b"{}", content_type="a/b", headers={},
                allow_networks=None).status

def once_all_are_here(request):
    arrived.append(request)
    while len(arrived) < 1000:
        gevent.sleep(0.2)
    return 200

with ScriptedReceiver() as receiver:
    arrived, url = [], receiver.script("/a", once_all_are_here)
    done = gevent.joinall([gevent.spawn(send, n) for n in range(1000)])
    print(dict(collections.Counter(each.get() for each in done)), len(receiver.effects))
"""


def run_patched(code):
    command = [sys.executable, "-c", PATCH + code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=HERE.parent.parent)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wire_behaves_the_same_under_gevent():
    # Left out: a child forked under gevent would run the in-process receiver too.
    args = [str(HERE / "test_post.py"), str(HERE / "test_routes.py"), "-q", "-k", "not forked"]
    code = f"import pytest; raise SystemExit(pytest.main({[*args, '-p', 'no:cacheprovider']}))"
    assert " passed" in run_patched(code)


def test_a_thousand_greenlets_are_in_flight_at_once():
    assert run_patched(THOUSAND).strip() == "{200: 1000} 1000"


GIVEN_UP = """
import gevent, gevent.event
from hookline.http.post import post
from hookline.settings import Endpoint
from hookline.testing import ScriptedReceiver

endpoint, arrived, answer = Endpoint(), gevent.event.Event(), gevent.event.Event()

def send(id):
    return post(endpoint, url, event_id=id, body=b"{}", content_type="a/b", headers={},
                allow_networks=None).status

def hold_one(request):
    if request.event_id != "waiting":
        return 200
    arrived.set()
    answer.wait()
    return 500

with ScriptedReceiver() as receiver:
    url = receiver.script("/a", hold_one)
    print(send("first"))
    waiting = gevent.spawn(send, "waiting")
    arrived.wait()
    waiting.kill()
    answer.set()
    print(send("last"))
"""


def test_the_answer_to_an_attempt_that_was_killed_goes_to_no_other():
    assert run_patched(GIVEN_UP).split() == ["200", "200"]
