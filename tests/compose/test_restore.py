"""The procedure in docs/how-to/backup.md, on the kit's Redis."""

import json

from tests.support.waiting import eventually


def hookline(stack, *words):
    return stack.output("worker", "hookline", *words)


def accepted(stack):
    return json.loads(hookline(stack, "status", "--json"))["accepted"]


def back_up(stack):
    return hookline(stack, "backup", "-")


def test_a_restore_repeats_what_was_pending_and_forgets_what_came_later(stack, receiver):
    with (stack.kit / "config/hookline.toml").open("a") as file:
        file.write(f'[destinations.billing]\nurl = "{receiver.url()}"\n')
    stack.up("redis", "worker")
    hookline(stack, "send", "billing", "{}", "--id", "done", "--job", "run")
    hookline(stack, "wait", "run", "--timeout", "60s")
    hookline(stack, "pause", "billing")
    hookline(stack, "send", "billing", '{"n": 1}', "--id", "pending", "--job", "run")
    snapshot = back_up(stack)
    hookline(stack, "resume", "billing")
    hookline(stack, "send", "billing", "{}", "--id", "later", "--job", "run")
    hookline(stack, "wait", "run", "--timeout", "60s")

    eventually(lambda: b"later" in hookline(stack, "log", "--state", "delivered"), 60)
    restore = "worker", "hookline", "restore", "-", "--no-copy", "--yes"
    assert b"stop them all first" in stack.run(*restore, input=snapshot).stderr
    assert stack.stop("worker") == 0
    eventually(lambda: not json.loads(hookline(stack, "status", "--json"))["workers"], 60)
    stack.output(*restore, input=snapshot)
    stack.up("worker")
    assert accepted(stack) == 2
    assert b"later" not in hookline(stack, "log")
    assert hookline(stack, "show", "done", "--payload") == b"{}"
    hookline(stack, "resume", "billing")
    hookline(stack, "wait", "run", "--timeout", "60s")

    arrived = sorted((request.event_id, request.body) for request in receiver.requests)
    assert arrived == [("done", b"{}"), ("later", b"{}"), *[("pending", b'{"n":1}')] * 2]

    # What is written after a restore lasts too.
    hookline(stack, "send", "billing", "{}", "--id", "later")
    stack.running["redis"].kill()
    stack.up("redis")
    assert accepted(stack) == 3
