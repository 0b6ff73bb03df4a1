"""Processes whose standard output is a pipe that nobody reads."""

import json
import os
import re
import select
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from hookline import send_many, send_webhook
from hookline.ledger.transitions import Transition
from hookline.telemetry import logs, output
from hookline.worker.launch import gevent_command
from tests.support.inbound import request, sender_toml, signed
from tests.support.ledger import lane_state
from tests.support.waiting import eventually, free_port


@pytest.fixture
def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    with open(reading, "rb") as reader:
        yield reader, writing
    os.close(writing)


@pytest.fixture
def start(full_pipe):
    with ExitStack() as stack:

        def start(argv):
            process = subprocess.Popen(argv, stdout=full_pipe[1], stderr=full_pipe[1])
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def test_a_worker_delivers_and_stops(deploy, start):
    deploy()
    worker = start(gevent_command())
    send_many({"destination": "shop", "payload": n} for n in range(50))
    eventually(lambda: lane_state("shop").delivered == 50, 60)
    assert send_webhook.delay("shop", "later").get(30)
    worker.terminate()
    assert worker.wait(30) == 0


def test_a_receiver_receives_and_stops(configure, start):
    configure(sender_toml())
    port = free_port()
    server = start([sys.executable, "-m", "hookline", "receive", "--port", str(port)])

    def post(id):
        with suppress(ConnectionError):
            return request(port, "/hooks/shop", *signed({}, id)).status

    assert eventually(lambda: post("first"), 60) == post("second") == 202
    server.terminate()
    assert server.wait(30) == 0


def test_every_line_is_either_written_in_order_or_counted(full_pipe, monkeypatch):
    monkeypatch.setattr(output, "MAX_WAITING", 1000)
    reader, writing = full_pipe
    log = output.Output(writing, lambda count: b"dropped %d\n" % count)
    for n in range(1000):
        log.write(b"%9d\n" % n)
    lines = filter(bytes.strip, reader)
    text = b"".join(next(lines) for _ in range(101)).decode()
    assert re.findall(r"(?m)^ +(\d+)$", text) == [str(n) for n in range(100)]
    assert "dropped 900\n" in text


def test_a_reader_that_reads_gets_every_line_up_to_the_exit(deploy):
    deploy()
    ids = send_many({"destination": "shop", "payload": n} for n in range(50))
    with subprocess.Popen(gevent_command(), stdout=subprocess.PIPE) as worker:
        try:
            eventually(lambda: lane_state("shop").delivered == 50, 60)
        finally:
            worker.terminate()
        lines = [json.loads(line) for line in worker.stdout]
    assert {line["event_id"] for line in lines if "transition" in line} == set(ids)


def test_leaving_the_fast_path_is_logged_once(deploy, start_worker):
    deploy()
    script = (
        "from gevent import monkey; monkey.patch_all()\n"
        "from celery import signals; from hookline.worker.process import run\n"
        "signals.task_prerun.connect(lambda **_: None, weak=False)\n"
        "run('gevent', 10, ['webhooks'])"
    )
    worker = start_worker([sys.executable, "-c", script])
    for n in range(3):
        send_webhook.delay("shop", n).get(30)
    assert worker.output.count("task_prerun signal has a listener") == 1


def test_transitions_are_written_in_whole_lines_that_no_other_process_can_split(monkeypatch):
    writes, due = [], []
    reading, writing = os.pipe()
    monkeypatch.setattr(logs, "stdout", output.Output(writing, lambda count: b""))
    monkeypatch.setattr(output, "_write", lambda _, data: writes.append(data) or len(data))
    writer = logs.TransitionWriter(due.append)
    ids = [*map(str, range(50)), "long" * select.PIPE_BUF, *map(str, range(50))]
    for id in ids:
        writer(Transition("accepted", id, "billing", None, "pending"))
    [flush] = due
    flush()
    eventually(lambda: b"".join(writes).count(b"\n") == len(ids))
    os.close(reading)
    os.close(writing)
    assert [json.loads(line)["event_id"] for each in writes for line in each.splitlines()] == ids
    assert all(each.endswith(b"\n") for each in writes)
    assert all(len(each) <= select.PIPE_BUF or each.count(b"\n") == 1 for each in writes)
    assert len(writes) < len(ids) / 2
