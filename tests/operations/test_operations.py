import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookline import NotFound, dlq, operations, send_many, settings
from hookline.inbound.refusals import unsaved
from hookline.ledger import current_ledger
from hookline.ledger.records import as_time
from hookline.operations import Counts, audit
from hookline.pipeline.decide import Retry, decide
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.settings import Settings
from hookline.testing.receiver import Reply
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


@pytest.fixture
def toml(receiver):
    return f"""
        [paging]
        group_wait = "50ms"
        [destinations.good]
        url = "{receiver.script("/good", 200)}"
        [destinations.locked]
        url = "{receiver.script("/locked", Reply(401, body="ann@example.com is unknown"))}"
        owner = "payments"
        [destinations.broken]
        url = "{receiver.script("/broken", 503)}"
        [senders.shop]
        scheme = "github"
        secrets = ["a-secret-that-is-long-enough"]
        handler = "json:dumps"
    """


@pytest.fixture(autouse=True)
def _configured(configure, toml):
    configure(toml)


def send(destination, *ids, payload=1, **options):
    send_many(
        {"destination": destination, "payload": payload, "event_id": i} | options for i in ids
    )


def delivery(event_id):
    return operations.show(event_id).deliveries[0]


def test_status_adds_up_and_puts_trouble_first(start_worker):
    start_worker()
    send("good", "a", "b")
    send("locked", "c")
    send("broken", "d")
    operations.wait(event_ids=["a", "b", "c"], timeout=30)
    eventually(lambda: delivery("d").attempts and operations.list_incidents()[0].paged)
    status = operations.status()
    assert (status.accepted, status.delivered, status.pending, status.dead) == (4, 2, 1, 1)
    assert [(d.name, d.health) for d in status.destinations] == [
        ("locked", "failing"),
        ("broken", "failing"),
        ("good", "ok"),
    ]
    assert (len(status.workers), status.open_incidents, status.oldest_overdue_seconds) == (1, 1, 0)
    [incident] = status.incidents
    assert (incident.destination, incident.owner, incident.paged) == ("locked", "payments", ["log"])
    assert delivery("d").next_retry_at > status.at
    assert (delivery("c").whose, delivery("c").incident) == ("ours", incident.id)


def test_status_lists_only_the_worst_of_many_destinations():
    send_many({"destination": f"https://h{n}.example/x", "payload": n} for n in range(300))
    operations.pause("https://h77.example/any/path")
    status = operations.status(limit=5)
    assert (status.destination_count, len(status.destinations)) == (303, 5)
    assert status.destinations[0].name == "https://h77.example"
    assert status.workers == [] and not any(queue.served for queue in status.queues)
    assert eventually(lambda: operations.status().oldest_overdue_seconds) > 0


def test_nothing_shown_holds_a_payload_header_or_url_path():
    url = "https://user:CANARY@hooks.example/CANARY?key=CANARY"
    send(url, "e", payload="CANARY", headers={"X-Key": "CANARY"})
    operations.flush(url, untried=True)
    dlq.export(dlq.Filter(destination=url), "letters.jsonl")
    shown = [operations.show("e"), operations.status(), dlq.list_letters(), audit.entries()]
    assert b"https://hooks.example" in msgspec.json.encode(shown)
    assert b"CANARY" not in msgspec.json.encode(shown)
    assert operations.payload(delivery("e").ref) == b'"CANARY"'


def test_show_tells_an_event_that_never_came_from_one_that_was_turned_away():
    unsaved.add("shop", "rejected", "the signature is wrong", "d-1")
    unsaved.flush()
    history = operations.show("d-1")
    assert history.deliveries == []
    assert [(r.sender, r.reason) for r in history.refusals] == [("shop", "the signature is wrong")]
    [shop] = operations.status().senders
    assert (shop.name, shop.health, shop.rejected, shop.accepted) == ("shop", "refused", 1, 0)
    with pytest.raises(NotFound, match="never came"):
        operations.show("d-2")


def test_paused_events_wait_visibly_until_they_are_resumed(start_worker, receiver):
    assert operations.pause("good").changed
    assert not operations.pause("good").changed
    start_worker()
    send("good", "a", "b", source_job="held")
    send("locked", "marker")
    operations.wait(event_ids=["marker"], timeout=30)
    assert operations.wait("held", timeout=0.1) == Counts(accepted=2, pending=2)
    assert "hookline resume good" in delivery("a").next_action
    assert operations.resume("good").pending == 2
    assert operations.wait("held", timeout=30) == Counts(accepted=2, delivered=2)
    assert [entry.action for entry in audit.entries()] == ["resume", "pause", "pause"]


def test_a_sender_is_paused_by_its_name_and_a_misspelt_one_is_not():
    assert operations.pause("shop").destination == "sender:shop"
    for name, hint in ("shpo", "nearest is 'shop'"), ("hookline:pages", "status` lists them"):
        with pytest.raises(NotFound, match=hint):
            operations.pause(name)
    with pytest.raises(NotFound, match="nearest is 'locked'"):
        operations.resume("Locket")


def test_flush_takes_retries_and_leaves_untried_events_unless_asked(start_worker):
    start_worker()
    send("broken", "tried")
    eventually(lambda: delivery("tried").attempts)
    operations.pause("broken")
    send("broken", "untried")
    assert operations.flush("broken", dry_run=True).count == 1
    assert dlq.count() == 0
    assert operations.flush("broken").count == 1
    assert (delivery("tried").cause, delivery("untried").state) == ("flushed", "pending")
    assert operations.flush("broken", untried=True).count == 1


def test_erase_leaves_the_history_and_no_trace_of_payload_or_answer(start_worker):
    start_worker()
    send("locked", "e", payload={"email": "ann@example.com"})
    operations.wait(event_ids=["e"], timeout=30)
    assert "ann@" in delivery("e").attempts[0].excerpt
    [erased] = operations.erase("e")
    assert (erased.state, erased.erased, erased.attempts[0].status) == ("discarded", True, 401)
    assert operations.payload(erased.ref) is None
    assert b"ann@" not in msgspec.json.encode([operations.show("e"), audit.entries()])


def test_waiting_for_a_job_that_does_not_exist_is_an_error():
    with pytest.raises(NotFound, match="nightly"):
        operations.wait("nightly", timeout=0)


def test_since_keeps_an_earlier_runs_dead_letters_out_of_the_result(start_worker):
    send("good", "last-night", source_job="nightly")
    [letter] = current_ledger().deliveries.mark_dead(["good|last-night"], "flushed")
    start_worker()
    tonight = as_time(letter.ended_at + 1)
    with pytest.raises(NotFound, match="no events since"):
        operations.wait("nightly", since=tonight)
    send("good", "tonight", source_job="nightly")
    assert operations.wait("nightly", since=tonight, timeout=30) == Counts(accepted=1, delivered=1)
    assert operations.job_counts("nightly") == Counts(accepted=2, delivered=1, dead=1)
    assert [e.event_id for e in operations.job_events("nightly")] == ["tonight", "last-night"]


def test_operators_can_still_work_and_are_audited_when_redis_is_full(configure, toml, tmp_path):
    with RedisServer(tmp_path) as server:
        configure(f'redis_url = "{server.url}"\n{toml}')
        send("good", "a", "b")
        server.client().config_set("maxmemory", 1)
        operations.pause("good")
        operations.flush("good", untried=True)
        assert dlq.list_letters().total == operations.status().dead == 2
        assert dlq.discard(dlq.Filter()).count == 2
        assert [entry.action for entry in audit.entries()] == ["discard", "flush", "pause"]
        assert current_ledger().stats.totals()["webhooks"]["discarded"] == 2


def test_the_default_policy_pages_within_its_deadline_a_timeout_and_the_group_wait():
    preview = operations.preview_policy("good", deadline=2700)
    assert [step.wait for step in preview.schedule[1:]] == [
        (120, 150),
        (240, 300),
        (480, 600),
        (960, 1200),
    ]
    assert (preview.worst_case, preview.fits) == (2700 + 15 + 0.05, False)
    assert operations.preview_policy(deadline=2716).fits


@given(
    policy=st.fixed_dictionaries(
        {"max_attempts": st.integers(1, 12)}
        | dict.fromkeys(["max_elapsed", "base_delay", "max_retry_after"], st.integers(1, 4000))
    ),
    breaker=st.booleans(),
    chance=st.randoms(),
)
def test_no_run_of_failures_outlasts_the_previewed_worst_case(policy, breaker, chance):
    destination = {"url": "https://a.example", "policy": "p", "breaker": breaker}
    settings.use(Settings.parse(policies={"p": policy}, destinations={"d": destination}))
    preview, elapsed = operations.preview_policy("d"), 0.0
    for attempt in range(1, 100):
        elapsed += preview.timeout * chance.random()
        outcome = Outcome(StatusClass.SERVER, retry_after_seconds=chance.choice([None, 1, 1e9]))
        rule = settings.current().policies["p"]
        decision = decide(outcome, rule, attempt=attempt, elapsed=elapsed, chance=chance.random())
        if not isinstance(decision, Retry):
            break
        elapsed += decision.wait
    assert elapsed + preview.group_wait <= preview.worst_case + 1e-6
