import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookline import dlq, operations, send_many
from hookline.cli import COMMANDS, main
from hookline.cli.layout import Column, lay_out
from hookline.testing.receiver import Reply
from tests.support.waiting import eventually

HOOKLINE = [sys.executable, "-m", "hookline"]


def run(*args, code=0, input=None):
    result = CliRunner().invoke(main, args, input=input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(*args, **options):
    return json.loads(run(*args, "--json", **options).stdout)


@pytest.fixture(autouse=True)
def _destinations(configure, receiver):
    hostile = Reply(401, body="[bold red]no[/] :smile: \x1b[2J")
    configure(f"""
        max_payload = "300KB"
        [destinations.good]
        url = "{receiver.script("/good", 200)}"
        [destinations.locked]
        url = "{receiver.script("/locked", hostile)}"
    """)


def kill(count):
    send_many({"destination": "good", "payload": n, "event_id": f"e{n}"} for n in range(count))
    run("flush", "good", "--untried", "--yes")


def imported_by(*args):
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", *HOOKLINE[1:], *args], capture_output=True, text=True
    )
    assert trace.returncode == 0, trace.stderr[-2000:]
    return {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}


def test_help_and_status_import_only_what_they_need():
    heavy = {"celery", "kombu", "requests", "urllib3", "rich", "sentry_sdk", "starlette", "gevent"}
    heavy.add("jmespath")
    assert imported_by("--help") & (heavy | {"click", "redis", "pydantic"}) == {"click"}
    assert imported_by("status") & (heavy | {"redis"}) == {"redis"}


@pytest.mark.parametrize("name", [name for group in COMMANDS.values() for name in group])
def test_every_listed_command_has_help(name):
    assert f"hookline {name}" in run(name, "--help").stdout


def test_bad_settings_exit_with_78_and_other_errors_with_1(configure):
    assert "did you mean 'good'" in run("send", "goood", "1", code=1).stderr
    assert "'status'" in run("stats", code=2).stderr
    Path("hookline.toml").write_text("retension = 1")
    ended = subprocess.run([*HOOKLINE, "status"], capture_output=True, text=True)
    assert ended.returncode == 78
    assert "retention" in ended.stderr and "Traceback" not in ended.stderr


def test_an_event_is_sent_followed_replayed_and_audited(start_worker, receiver):
    start_worker()
    assert run("send", "locked", '{"a": 1}', "--id", "e", "--job", "nightly").stdout == "e\n"
    assert "dlq list --job nightly" in run("wait", "nightly", "--timeout", "30", code=3).stderr
    [letter] = as_json("show", "e")
    assert {"event_id", "destination", "source_job", "next_retry_at"} <= letter.keys()
    assert [(a["attempt"], a["status"], a["status_class"]) for a in letter["attempts"]] == [
        (1, 401, "auth")
    ]
    assert as_json("dlq", "list", "--class", "auth", "--since", "1h") == [letter]
    shown = run("show", "e").stdout
    assert "[bold red]no[/] :smile:" in shown and letter["next_action"] in shown

    receiver.script("/locked", 200)
    assert as_json("dlq", "replay", "--incident", letter["incident"], "--yes")["count"] == 1
    assert as_json("wait", "--id", "e", "--timeout", "30s")["delivered"] == 1
    totals = {"accepted": 1, "delivered": 1, "pending": 0, "dead": 0, "discarded": 0}
    assert totals.items() <= as_json("status").items()
    assert as_json("status", "--job", "nightly") == totals | {"filtered": 0}
    assert f"incident={letter['incident']}" in run("audit").stdout


def test_wait_has_a_code_for_a_timeout_and_for_an_unknown_job():
    assert "no worker is running" in run("send", "good", "1", "--job", "nightly").stderr
    run("wait", "--job", "nightly", "--timeout", "50ms", code=4)
    run("wait", "nightyl", code=1)


TYPED = (
    '{\r\n  "city": "Київ",\r\n  "id": 123456789012345678901234567890, "n": [7.10, 1E400]\r\n}\r\n'
)
SENT = '{"city":"Київ","id":123456789012345678901234567890,"n":[7.10,1E400]}'.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_payload_is_the_same_however_it_was_saved_or_passed(encoding):
    Path("p.json").write_bytes(saved := TYPED.encode(encoding))
    for way in (["--file", "p.json"], ["p.json"], [], ["-"], [TYPED]):
        id = run("send", "good", *way, input=saved).stdout.strip()
        assert run("show", id, "--payload").stdout_bytes == SENT


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n  "a": 1,\n  "b" 2\n}', "line 3, column 7"),
        (b'{"a": 1}\n{"a": 2}', "line 2, column 1"),
        (b"", "empty"),
        (b'{"a": NaN}', "NaN"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'"\\ud800"', "surrogate"),
        (b'{\n"a": "caf\xe9"}', "not UTF-8 at line 2"),
        (b"[" * 101 + b"]" * 101, "100"),
        (b"[" * 100_000 + b"]" * 100_000, "100"),
        (b" " * 300_001, "max_payload"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_payload_is_refused_with_its_cause(data, message):
    assert message in run("send", "good", input=data, code=1).stderr
    assert operations.status().accepted == 0


def test_raw_bytes_headers_and_content_type_arrive_as_they_were_given(start_worker, receiver):
    start_worker()
    run("send", "good", "--raw", "-H", "X-Run: a:b", input=b"\xff {")
    run("send", "good", "a,b", "--content-type", "text/csv")
    requests = {request.body: request.headers for request in receiver.wait_for(2)}
    assert requests[b"\xff {"]["X-Run"] == "a:b"
    assert requests[b"a,b"]["Content-Type"] == "text/csv"


@pytest.mark.parametrize(
    "args",
    [("dlq", "replay"), ("dlq", "discard"), ("erase", "e0"), ("flush", "locked", "--untried")],
)
def test_with_no_terminal_and_no_yes_nothing_changes(args):
    kill(2)
    run("send", "locked", "1")
    assert "--yes" in run(*args, input="y\n", code=2).stderr
    assert (operations.status().dead, operations.status().pending) == (2, 1)


@pytest.mark.parametrize(("answer", "left"), [(b"y\n", 0), (b"\n", 2)])
def test_a_terminal_is_asked_first(answer, left):
    kill(2)
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    ended = subprocess.run([*HOOKLINE, "dlq", "discard"], stdin=theirs, capture_output=True)
    os.close(ours)
    os.close(theirs)
    assert b"Discard 2 dead letters?" in ended.stderr
    assert dlq.count() == left


def test_ctrl_c_stops_a_replay_with_an_exact_count():
    kill(500)
    argv = [*HOOKLINE, "dlq", "replay", "--rate", "5/s", "--yes", "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        eventually(lambda: dlq.count() < 500, timeout=60)
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate()[0])
    assert (process.returncode, report["interrupted"]) == (130, True)
    assert report["count"] == operations.status().pending == 500 - dlq.count()


def test_a_cut_list_says_how_to_get_the_rest():
    kill(3)
    first = run("dlq", "list", "--limit", "2")
    assert "2 of 3" in first.stderr and len(first.stdout.splitlines()) == 3
    [last] = as_json("dlq", "list", "--cursor", first.stderr.split()[-1])
    assert last["event_id"] not in first.stdout.split()
    assert run("dlq", "list", "--count").stdout == "3\n"
    assert len(run("dlq", "export").stdout.splitlines()) == 3
    assert as_json("dlq", "export", "e1", "-o", "one.jsonl")["count"] == 1


def test_no_text_reaches_the_terminal_as_an_escape_code():
    operations.audit.record("\x1b[2J\x9b2J\nforged", {})
    for args in (["audit"], ["audit", "--json"]):
        result = CliRunner().invoke(main, args, color=True)
        assert "\x1b[2J" not in result.stdout and "\x9b" not in result.stdout
        assert "\\nforged" in result.stdout
    assert as_json("audit")[0]["action"] == "\x1b[2J\x9b2J\nforged"


def test_a_narrow_terminal_wraps_prose_and_cuts_no_id_or_number():
    def column(text, numeric=False, is_prose=False, is_spare=False):
        return Column([text], [""], numeric, is_prose, is_spare)

    columns = [column("id-" * 9), column("job", is_spare=True), column("1,234,567", numeric=True)]
    lines = lay_out([*columns, column("word " * 9 + "end", is_prose=True)], max_width=40)
    assert lines[0].startswith("id-" * 9 + "  1,234,567  word")
    assert len(lines) == 2 and lines[1].endswith("word end")


def test_pause_resume_erase_policy_and_doctor_report_in_words_and_json():
    run("send", "good", "1", "--id", "e")
    assert "good is paused, with 1 event pending" in run("pause", "good").stdout
    assert "paused" in run("status").stdout
    assert as_json("resume", "good")["changed"]
    assert as_json("erase", "e", "--yes")[0]["state"] == "discarded"
    assert "gone" in run("show", "e", "--payload", code=1).stderr
    assert "fits a deadline of 1h" in run("policy", "good", "--deadline", "1h").stdout
    assert as_json("policy", "--deadline", "45m", code=3)["fits"] is False
    assert "hookline worker" in run("doctor", code=1).stdout
    assert [f["check"] for f in as_json("doctor", code=1) if f["level"] == "problem"] == ["workers"]


@pytest.mark.parametrize("options", [["--content-type", "text/csv"], ["--raw"], []])
def test_a_mistyped_file_name_is_not_sent_as_the_payload(options):
    assert "no file out/rows.csv" in run("send", "good", "out/rows.csv", *options, code=1).stderr
    assert operations.status().accepted == 0
    run("send", "good", "1.5e3", *options)


def test_an_empty_or_garbled_name_is_refused_and_chooses_nothing():
    kill(1)
    run("erase", "e0", "--destination", "", "--yes", code=1)
    assert "not UTF-8" in run("dlq", "discard", "--job", "\udcff", "--yes", code=2).stderr
    assert dlq.count() == 1


def test_pausing_a_destination_by_its_url_says_to_use_its_name(configure):
    configure('[destinations.billing]\nurl = "https://billing.example/hooks"')
    assert "instead: billing" in run("pause", "https://billing.example/hooks", code=1).stderr


def test_wait_points_at_the_event_that_died_whichever_it_is():
    kill(2)
    run("dlq", "discard", "e0", "--yes")
    hint = run("wait", "--id", "e0", "--id", "e1", code=3).stderr.split("`")[1]
    assert [letter["event_id"] for letter in as_json(*hint.split()[1:])] == ["e1"]


def test_policy_uses_the_timeout_of_a_url_and_of_a_destination_named_like_its_policy(configure):
    configure("""
        [urls]
        timeout = "7s"
        [policies.billing]
        max_elapsed = "10m"
        [destinations.billing]
        url = "https://billing.example/hooks"
        policy = "billing"
        timeout = "2m"
    """)
    assert as_json("policy", "billing", "--deadline", "11m", code=3)["timeout"] == 120
    assert as_json("policy", "https://hooks.example/x")["timeout"] == 7
