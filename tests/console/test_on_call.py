"""The console in a real browser, through an incident's ordinary turns."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from hookline import operations
from hookline.inbound.refusals import unsaved
from hookline.ledger import current_ledger
from hookline.operations import audit
from hookline.pipeline.outcome import Outcome, StatusClass
from tests.support.console import DESTINATIONS, Console, click, kill
from tests.support.ledger import lane_state
from tests.support.ledger_states import SHOP, accept, end_attempts
from tests.support.waiting import eventually

OK, BUSY = Outcome(StatusClass.SUCCESS, 200), Outcome(StatusClass.SERVER, 503, excerpt="later")


def ids(count, stem="e"):
    return [f"{stem}{number}" for number in range(count)]


def follow(page, name):
    page.get_by_role("link", name=name).click()


def open_incident(console, page):
    page.goto(f"{console.url}/incidents/{operations.list_incidents()[0].id}")
    return page.locator("main")


def test_an_incident_stays_true_from_trying_one_to_dying_another_way(console, page):
    kill("billing", [])
    accept("billing", ids(3))
    end_attempts("dead", BUSY, cause="budget")
    main = open_incident(console, page)
    click(page, "Try one first")
    click(page, "Replay 1")
    end_attempts("delivered", OK)
    follow(page, "Back to the incident")
    expect(main).to_contain_text("The receiver kept failing")
    expect(main).to_contain_text(re.compile(r"503.*Latest answer[^:]*: success", re.S))

    click(page, "Replay 2")
    click(page, "Replay 2")
    follow(page, "Back to the incident")
    expect(main).to_contain_text("2 replayed events are still on the way")
    end_attempts("retry", Outcome(StatusClass.SERVER, 502), wait=6930)
    page.reload()
    expect(main).to_contain_text(re.compile(r"billing now: failing.*Latest answer.*502", re.S))
    follow(page, "See what waits")
    expect(main).to_contain_text("in 1h 55m")

    page.go_back()
    operations.flush("billing")
    page.reload()
    expect(page.locator("h1")).to_have_text("Out of retries at billing moved")
    follow(page, "Go on to the incident")
    expect(page.locator("h1")).to_have_text("Flushed by an operator at billing open")


def test_overtaken_letters_are_not_told_to_replay(console, page):
    kill("billing", ["first"], ordering_key="k")
    accept("billing", ["second"], ordering_key="k")
    end_attempts("delivered", OK)
    main = open_incident(console, page)
    for _ in ("incident", "event"):
        expect(main).to_contain_text("so a replay skips it")
        expect(page.get_by_role("button", name="Replay")).to_have_count(0)
        page.goto(f"{console.url}/event?id=first")
    kill("billing", ["free"])
    page.goto(f"{console.url}/dead-letters")
    click(page, "Replay all 2")
    expect(page.locator("h1")).to_have_text("Replay 1 dead letter?")
    expect(main).to_contain_text("1 letter stays dead")


def test_a_replay_says_why_it_leaves_out_the_letters_of_a_disabled_destination(console, page):
    kill("billing", ids(2))
    operations.disable("billing")
    main = open_incident(console, page)
    click(page, "Replay 2")
    expect(main).to_contain_text("That leaves out 2 for a destination that is disabled")
    expect(main).not_to_contain_text("dealt with meanwhile")

    kill("crm", ["other"])
    page.goto(f"{console.url}/dead-letters")
    click(page, "Replay all 3")
    click(page, "Replay 1")
    expect(main).to_contain_text("Skipped 2 for a destination that is disabled")


def test_every_way_back_from_a_bulk_screen_keeps_the_whole_filter(console, page):
    kill("billing", ids(5, "early"), job="nightly")
    since = datetime.now(UTC).replace(tzinfo=None, microsecond=0) + timedelta(seconds=1)
    eventually(lambda: current_ledger().now() > since.replace(tzinfo=UTC).timestamp() * 1000)
    kill("billing", ids(60), job="nightly")
    kill("billing", ids(9, "other"), 404)
    kill("crm", ids(70, "crm"), job="nightly")
    incident = operations.show("e0").deliveries[0].incident
    query = f"job=nightly&incident={incident}&since={since.isoformat()}&until=2999-01-01T00:00"
    page.goto(f"{console.url}/dead-letters?{query}")

    click(page, "Replay all 60")
    follow(page, "Cancel")
    page.get_by_label("Select e59").check()
    click(page, "Discard selected")
    click(page, "Discard 1")
    follow(page, "Back to dead letters")
    click(page, "Replay all 59")
    click(page, "Replay 59")
    follow(page, "Back to dead letters")
    expect(page.locator("main")).to_contain_text("No dead letters match")
    assert lane_state("billing").dead == 14


@pytest.mark.parametrize("button", ["Try again now", "Resume"])
def test_a_page_that_was_loaded_earlier_undoes_nobodys_pause(console, page, button):
    kill("billing", [])
    accept("billing", ids(30))
    end_attempts("retry", BUSY, wait=60)
    if button == "Resume":
        operations.pause("billing")
    page.goto(f"{console.url}/destination?name=billing")
    operations.resume("billing")
    operations.pause("billing", actor="a colleague")

    click(page, button)
    expect(page.locator("main")).to_contain_text("has been left in place")
    assert lane_state("billing").paused and audit.entries()[0].actor == "a colleague"


def test_a_disabled_destination_can_be_enabled(console, page):
    kill("billing", [])
    operations.disable("billing")
    page.goto(f"{console.url}/destination?name=billing")
    expect(page.locator("main")).to_contain_text("takes no events")
    click(page, "Enable")
    expect(page.locator("main")).not_to_contain_text("takes no events")
    assert not lane_state("billing").disabled and audit.entries()[0].action == "enable"


def test_try_again_now_closes_the_breaker(console, page):
    kill("billing", [])
    accept("billing", ids(30))
    end_attempts("retry", BUSY, wait=60)
    page.goto(f"{console.url}/destination?name=billing")
    click(page, "Try again now")
    expect(page.locator("h1")).not_to_contain_text("down")
    assert lane_state("billing").open_until is None


def test_the_overview_refreshes_under_the_readers_hands_and_says_when_it_cannot(console, page):
    page.goto(console.url)
    page.get_by_role("searchbox").fill("half an i")
    kill("billing", ids(3))
    expect(page.locator("main")).to_contain_text("Credentials refused")
    page.keyboard.type("d")
    expect(page.get_by_role("searchbox")).to_have_value("half an id")
    console.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date")


@pytest.fixture
def slow_console(configure, tmp_path):
    """A console that replays 20 letters a second, so that a test can act half-way."""
    configure(DESTINATIONS)
    program = (
        "import functools, runpy; from hookline.web.console.bulk import ACTIONS;"
        "ACTIONS['replay'] = functools.partial(ACTIONS['replay'], rate=20);"
        "runpy.run_module('hookline', run_name='__main__')"
    )
    console = Console(tmp_path / "console.log", python=["-c", program])
    yield console.wait_until_ready()
    console.kill()


def start_replay(console, page):
    kill("billing", ids(2000))
    page.goto(f"{console.url}/dead-letters")
    click(page, "Replay all 2,000")
    click(page, "Replay 2,000")


def test_stop_keeps_the_keyboards_focus_while_the_count_moves(slow_console, page):
    start_replay(slow_console, page)
    page.get_by_role("button", name="Stop").focus()
    for _ in range(2):
        expect(page.locator("h1")).not_to_have_text(page.locator("h1").inner_text())
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("It was stopped")


def test_a_killed_console_leaves_its_count_in_the_audit_trail(slow_console, start_console, page):
    start_replay(slow_console, page)
    eventually(lambda: lane_state("billing").pending > 10)
    slow_console.kill()
    [entry] = audit.entries()
    assert 0 <= lane_state("billing").pending - entry.detail["count"] <= 2
    page.goto(f"{start_console().url}/audit")
    expect(page.locator("main")).to_contain_text(f"at least {entry.detail['count']}")


def test_on_a_phone_a_jobs_events_show_their_state(console, page):
    kill("billing", ["e1"], job="nightly")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{console.url}/job?name=nightly")
    expect(page.locator("td .pill", has_text="dead")).to_be_in_viewport(ratio=1)


def test_search_forgives_case_and_knows_senders_as_our_tables_print_them(
    configure, start_console, page
):
    configure(DESTINATIONS + SHOP)
    accept("billing", ["Held-007"])
    unsaved.add("shop", "rejected", "the signature is wrong", "d-9")
    unsaved.flush()
    page.goto(start_console().url)

    def search(text):
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")

    search("held-007")
    follow(page, "Held-007")
    expect(page.locator("h1")).to_have_text("Held-007")
    search("held-00")
    expect(page.locator("main")).to_contain_text("Check the spelling")
    search("sender:shop")
    expect(page.locator("h1")).to_have_text("shop refused")


def test_every_event_that_waits_at_a_paused_destination_can_be_reached(console, page):
    kill("billing", [])
    accept("billing", ids(3, "retry"))
    end_attempts("retry", BUSY, wait=60)
    operations.pause("billing")
    accept("billing", ids(54))
    accept("billing", ids(4, "keyed"), ordering_key="k")
    page.goto(f"{console.url}/destination?name=billing")
    seen = []
    for name in ("All 61 waiting", "Next →", "and 3 behind it"):
        follow(page, name)
        page.wait_for_load_state()
        seen += page.locator("td a.id").all_inner_texts()
    assert sorted(seen) == sorted([*ids(3, "retry"), *ids(54), *ids(4, "keyed")])
