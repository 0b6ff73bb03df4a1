"""Renders every branch of every template from a real ledger, and fails if one is never reached.

The review queue needs a search engine, so test_review.py covers its templates.
"""

import html
import re
from types import SimpleNamespace

import jinja2
import pytest
from msgspec.structs import replace
from starlette.testclient import TestClient

from hookline import dlq, operations, tenants
from hookline.archive.connect import close_archive
from hookline.inbound.refusals import unsaved
from hookline.ledger import current_ledger
from hookline.ledger.records import Queue
from hookline.operations import audit, overview
from hookline.operations.memory import NodeMemory
from hookline.paging.conditions import STALLED, set_condition
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.web.console import rendering
from hookline.web.console.app import create_app
from hookline.web.console.views import letters
from hookline.web.rendering import PAGE
from tests.support.archive import SQLITE, deliver_all, fail_all
from tests.support.console import DESTINATIONS, kill, send_pages
from tests.support.ledger import lane_id
from tests.support.ledger_states import SHOP, accept, end_attempts
from tests.support.waiting import eventually, free_port

BRANCH = re.compile(r"{%-? (?:if|elif|else|for)\b.*?%}", re.DOTALL)
OK, BUSY = Outcome(StatusClass.SUCCESS, 200), Outcome(StatusClass.SERVER, 503, excerpt="later")
ROUTED = """
[senders.hub]
scheme = "github"
secrets = ["not-a-real-secret"]
[[senders.hub.routes]]
name = "issues"
index = "products"
"""


@pytest.fixture
def unrendered(monkeypatch):
    """The branches of the templates that have yet to be rendered."""
    branches, templates, loader = set(), rendering._templates, rendering._templates.loader

    def instrumented(name):
        text = loader.get_source(templates, name)[0]

        def mark(tag):
            line = text.count("\n", 0, tag.start()) + 1
            branches.add(branch := f"{name}:{line}: {tag[0]} at {tag.start()}")
            return f"{tag[0]}{{% set _ = rendered({branch!r}) %}}"

        return text if name.startswith("review") else BRANCH.sub(mark, text)

    sources = {name: instrumented(name) for name in templates.list_templates()}
    marked = templates.overlay(loader=jinja2.DictLoader(sources))
    marked.globals = templates.globals | {"rendered": branches.discard}
    monkeypatch.setattr(rendering, "_templates", marked)
    return branches


@pytest.fixture
def console(unrendered):
    app = create_app()
    client = TestClient(app, "http://localhost", headers={"Origin": "http://localhost"})

    def crawl(*starts):
        """Follows every link, but opens only a few of the events that a long list leads to."""
        seen, ahead = set(), {"/", *starts}
        while ahead:
            seen.add(path := ahead.pop())
            answer = client.get(path)
            assert answer.status_code == 200, path
            found = map(html.unescape, re.findall(r'href="(/[^"]*)"', answer.text))
            ahead |= {p for p in found if not re.search(r"id=many|^/review|^/static", p)} - seen

    def bulk(action, **fields):
        start = "/resend" if action == "resend" else "/bulk"
        path = client.post(start, data={"action": action, "scope": "all"} | fields).url.path
        task = app._app.state.tasks.get(path.rpartition("/")[2])
        eventually(lambda: task.stage == "asking")
        assert client.get(path).status_code == 200
        return path, task

    return SimpleNamespace(get=client.get, post=client.post, crawl=crawl, bulk=bulk)


def many(count, stem=""):
    return [f"many{stem}{number}" for number in range(count)]


def deliveries_in_every_state(console):
    kill("billing", ["first", "second"], excerpt="expired", job="nightly", body=b"x" * 300_000)
    kill("crm", ["overtaken"], 404, ordering_key="k")
    accept("crm", ["later", "first"], ordering_key="k")
    end_attempts("delivered", OK)
    kill("sender:shop", ["inbound"], queue=Queue.INDEXES)
    accept("sender:shop", ["tie"], queue=Queue.INDEXES)
    end_attempts("dead", Outcome(StatusClass.CONTRACT, reason="tie"), cause="review")
    for claimed_id in ("turned-away", "inbound", None):
        unsaved.add("shop", "rejected", "the signature is wrong", claimed_id)
    unsaved.flush()
    accept("https://slow.example", ["throttled"])
    end_attempts("retry", Outcome(StatusClass.THROTTLED, 429), wait=60, hold=60)
    accept("billing", many(60), job="nightly")
    end_attempts("retry", BUSY, wait=60)
    accept("crm", ["head", "blocked"], ordering_key="line", eta=1000)
    console.crawl("/waiting?name=shop", "/destination?name=hub", "/waiting?name=billing&offset=99")
    console.post("/payload", data={"ref": "billing|first"})
    console.get("/event?id=first")
    operations.pause("crm")
    console.post("/try-again", data={"name": "crm"})
    operations.disable("billing")
    console.get("/destination?name=billing")
    console.post("/enable", data={"name": "billing"})
    accept("https://late.example", ["late"])
    eventually(lambda: operations.health_of("https://late.example").oldest_overdue_seconds >= 1)
    console.get("/destinations")


def incidents_in_every_state(console):
    dlq.replay(dlq.Filter(destination="billing"))
    console.crawl()
    operations.flush("billing", untried=True)
    for number in range(12):
        kill(f"https://{number}.example", [f"many-{number}"])
    subjects = {}, {"lane": lane_id("billing")}, {"index": "products"}
    for subject in subjects:
        set_condition(STALLED, "it is late", **subject)
    send_pages()
    console.crawl()
    set_condition(STALLED, None)


def filters_and_searches(console, monkeypatch):
    monkeypatch.setattr(letters, "COUNT_SCAN_LIMIT", 5)
    console.crawl("/dead-letters?destination=billing&job=nightly&status_class=server")
    kill("https://0.example", many(9, "x"), job="nightly")
    console.get("/dead-letters?destination=billing&job=nightly")
    console.get("/dead-letters?destination=biling")
    accept("billing", ["crm"], countdown=60_000)
    for text in ("crm", "FIRST", "nothing"):
        console.get("/search", params={"q": text})


def bulk_tasks_at_every_stage(console):
    console.bulk("discard", scope="ticked")
    console.bulk("replay", scope="ticked", ref="crm|overtaken")
    path, task = console.bulk("replay", scope="ticked", ref="billing|first")
    console.post(f"{path}/confirm")
    eventually(lambda: task.stage == "ended")
    console.get(path)
    console.bulk("discard")
    path, task = console.bulk("replay")
    # No request can be timed to meet these stages, so the task is put in each.
    for task.stage, task.error, task.report in (
        ("counting", None, dlq.Report()),
        ("ended", "Redis went away", dlq.Report()),
        ("ended", None, dlq.Report(interrupted=True, overtaken=1, overtaken_ids=["overtaken"])),
        ("running", None, dlq.Report(count=1)),
    ):
        assert console.get(path).status_code == 200
    console.get("/dead-letters")
    task.stage = "ended"


def the_archives_views(console, monkeypatch):
    assert "No deliveries match" in console.get("/log?job=none").text
    accept("billing", ["kept", *many(60, "-kept")], job="kept-job", event_type="invoice.paid")
    deliver_all()
    accept("https://flaky.example", ["failed"])
    fail_all("retry", wait=60_000)
    accept("crm", ["untried"], countdown=60_000)
    console.crawl("/log?job=kept-job", "/search?q=many-k", "/log?sender=shop")
    assert console.get("/log?destination=biling").status_code == 404
    [failed] = operations.show("failed").deliveries
    for _ in range(2):
        console.post("/retry", data={"ref": failed.ref, "destination": failed.destination})
    console.bulk("resend", ref=failed.ref)
    path, task = console.bulk("resend", job="kept-job")
    for task.stage, task.error, task.report in (
        ("counting", None, dlq.Report()),
        ("running", None, dlq.Report(count=1)),
        ("ended", "the backlog is full", dlq.Report()),
        ("ended", None, dlq.Report(interrupted=True)),
    ):
        assert console.get(path).status_code == console.get("/log").status_code == 200
    memory = replace(overview.memory_status(), refused=["billing"], limit=10**9, seconds_left=900)
    monkeypatch.setattr(overview, "memory_status", lambda: memory)
    assert "Full in about 15m" in console.get("/").text
    memory = replace(memory, nodes={"redis-1:6379": NodeMemory(10**6, 10**9)})
    assert "redis-1:6379: " in console.get("/").text
    monkeypatch.setattr(type(current_ledger().deliveries), "job_counts", lambda *_: {})
    assert "only the archive has them" in console.get("/search?q=kept-job").text


def tenants_views(console):
    acme = tenants.create("acme", name="<b>Acme</b>", max_destinations=100)
    for name in many(PAGE):
        tenants.create(name)
        acme.destinations.add(name, "https://hooks.example.com/private-path", events=[])
    acme.destinations.add("orders", "https://hooks.example.com/private-path")
    acme.publish("invoice.paid", {"n": 1}, event_id="theirs")
    fail_all()
    assert "&lt;b&gt;Acme" in console.get("/tenants").text
    assert "It has none" in console.get("/tenant?id=many0").text
    assert "private-path" not in console.get("/tenant?id=acme").text
    assert "theirs" not in console.get("/log").text
    assert "theirs" in console.get("/log?tenant=acme&destination=orders").text
    assert "theirs" in console.get("/destination?name=acme/orders").text
    [letter] = operations.show("theirs", tenant="acme").deliveries
    page = console.get("/event", params={"id": "theirs", "ref": letter.ref}).text
    assert ("Resend" in page, "Replay" in page) == (True, False)
    assert console.post("/payload", data={"ref": letter.ref}).status_code == 200
    assert console.bulk("resend", ref=letter.ref)[1].count == 1


def test_every_branch_of_every_template_renders(configure, console, unrendered, monkeypatch):
    configure()
    console.crawl()
    configure(DESTINATIONS + SHOP + ROUTED)
    deliveries_in_every_state(console)
    incidents_in_every_state(console)
    filters_and_searches(console, monkeypatch)
    bulk_tasks_at_every_stage(console)
    dlq.discard(dlq.Filter())
    for _ in range(PAGE):
        audit.record("pause", {"filter": {"destination": "crm"}, "unfinished": True})
    console.crawl()
    assert current_ledger().incidents.count_open() > 0
    with monkeypatch.context() as patch:
        patch.setattr(rendering, "whats_missing", lambda: "This leaves out 4 of 12 shards.")
        assert "leaves out 4 of 12" in console.get("/").text
    assert console.get("/nowhere").status_code == 404
    configure(DESTINATIONS + SHOP + SQLITE)
    the_archives_views(console, monkeypatch)
    tenants_views(console)
    close_archive()
    current_ledger().changes.bind("another", replace=True)
    assert console.get("/log").status_code == 503
    configure(f'redis_url = "redis://127.0.0.1:{free_port()}"')
    assert console.get("/").status_code == 503
    assert not unrendered, "\n".join(sorted(unrendered))
