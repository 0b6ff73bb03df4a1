"""The fault run: `python -m tests.faults --events 100000`. Exits with 1 if a promise is broken."""

import argparse
import json
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from hookline.ledger import current_ledger
from hookline.ledger.leases import LEASE_TIME
from hookline.ledger.records import Queue
from hookline.testing.receiver import ScriptedReceiver
from tests.faults import archive_faults, cluster_faults, faults, launcher, load
from tests.faults.archive_verdict import ArchiveVerdict
from tests.faults.link import Link
from tests.faults.verdict import Verdict
from tests.support.pager_standins import PagerDutyStandIn, SentryStandIn
from tests.support.postgres_server import PostgresServer
from tests.support.redis_cluster import RedisCluster
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

KINDS = faults.KINDS | archive_faults.KINDS | cluster_faults.KINDS
SAFEGUARDS = ["fencing", "recovery", "commit-first"]


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    add = parser.add_argument
    add("--events", type=int, default=100_000)
    add("--seed", type=int, default=random.randrange(10**6), help="fixes the events and faults")
    add("--rounds", type=int, default=3, help="how often each kind of fault strikes")
    add("--lease", type=float, default=LEASE_TIME / 1000, help="in seconds")
    add("--faults", nargs="+", choices=KINDS, help="all that apply, by default")
    add("--archive", choices=["sqlite", "postgresql", "none"], default="sqlite")
    add("--cluster", action="store_true", help="run on three primaries, each with a replica")
    add("--small-disk", type=Path, help="an empty folder for SQLite, whose disk will be filled")
    add("--without", choices=SAFEGUARDS, help="take it out, to see the run fail")
    options = parser.parse_args()
    possible = faults.KINDS | (archive_faults.KINDS if options.archive != "none" else {})
    possible |= cluster_faults.KINDS if options.cluster else {}
    if impossible := set(options.faults or ()) - set(possible):
        parser.error(f"{min(impossible)} needs an archive, or --cluster")
    if options.small_disk and shutil.disk_usage(options.small_disk).total > 2**30:
        parser.error("--small-disk must be on a file system of its own, of at most 1 GiB")
    options.faults = {kind: KINDS[kind] for kind in options.faults or possible}
    return options


def wait_until_drained(queue, patience):
    """Gives up when nothing has ended for `patience` seconds."""
    least, moved_at = float("inf"), time.monotonic()
    while (pending := current_ledger().stats.totals()[queue]["pending"]) > 0:
        if pending < least:
            least, moved_at = pending, time.monotonic()
        if time.monotonic() - moved_at > patience:
            return
        time.sleep(0.1)


def start_redis(options, folder, enter):
    """Returns its settings, and what can go wrong with it."""
    durable = "--appendfsync", "always"
    if options.cluster:
        timeout = round(max(options.lease * 1000 / 3, 1500))
        cluster = enter(RedisCluster(folder / "redis", *durable, replicas=1, node_timeout=timeout))
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in cluster.nodes[:3])
        settings = f'redis_url = "redis://{hosts}"\nwait_for_replicas = 1\n'
        return settings, cluster_faults.ClusterTrouble(cluster, options.seed)
    redis = enter(RedisServer(folder / "redis", *durable))
    link = enter(Link(redis.port))
    return f'redis_url = "{link.url}"\n', faults.ServerTrouble(redis, link)


def run(options, folder, stack):
    enter = stack.enter_context
    redis_settings, trouble = start_redis(options, folder, enter)
    receiver = enter(ScriptedReceiver())
    sentry, pagerduty = pagers = enter(SentryStandIn()), enter(PagerDutyStandIn())
    for n, pager in enumerate(pagers):
        pager.fail_next()
        pager.fail_at_random(0.3, options.seed + n)
    has_archive = options.archive != "none"
    postgres = enter(PostgresServer()) if options.archive == "postgresql" else None
    sqlite = f"sqlite:///{(options.small_disk or folder).absolute()}/archive.sqlite"
    archive = f'[archive]\nurl = "{postgres.create_database() if postgres else sqlite}"\n'
    (folder / "hookline.toml").write_text(
        f'{redis_settings}[paging]\ngroup_wait = 1\nsentry_dsn = "{sentry.dsn}"\n'
        f'pagerduty_key = "{pagerduty.key}"\npagerduty_url = "{pagerduty.url}"\n'
        + (archive if has_archive else "")
        + load.settings_for(receiver)
    )
    for name in [name for name in os.environ if name.upper().startswith("HOOKLINE_")]:
        del os.environ[name]  # the run must never reach a real deployment
    os.environ["HOOKLINE_CONFIG"] = str(folder / "hookline.toml")

    # Half of the tries at a page fail, so in most long runs one would reach a wait of a minute.
    hurry = {"FOLLOW_UP_AFTER": 3000, "LONGEST_WAIT": 4}
    argv = launcher.command(lease=options.lease, without=options.without, **hurry)
    parts = folder, trouble, argv
    if has_archive:
        site = enter(archive_faults.ArchivedSite(*parts, options=options, postgres=postgres))
    else:
        site = enter(faults.Site(*parts))
    site.add_worker()
    site.add_worker()
    events = load.make_events(options.events, options.seed)
    plan = faults.plan(options.faults, options.rounds, options.lease, options.seed)
    for worker in site.workers:
        worker.wait_until_ready()

    began = time.monotonic()

    def announce(step):
        print(f"{time.monotonic() - began:6.1f} s: next, {step}", file=sys.stderr)

    with ThreadPoolExecutor() as background:
        sending = background.submit(load.send, events, 1 + sum(f.calm + f.length for f in plan))
        for fault in plan:
            announce(fault.kind)
            site.suffer(fault)
        announce("the last deliveries")
        sending.result()
    for pager in pagers:
        pager.fail_at_random(0)
    wait_until_drained(Queue.WEBHOOKS, patience=options.lease * 2 + 6)
    seconds = time.monotonic() - began
    announce("the last pages")
    wait_until_drained(Queue.DEAD_LETTER, patience=0 if options.without else 90)
    if has_archive:
        announce("the archive's last copies")
        with suppress(AssertionError):  # the verdict reports what is left
            eventually(lambda: not current_ledger().changes.backlog().count, timeout=60)
    exit_codes = [worker.stop() for worker in site.workers]

    announce("the verdict")
    judge = ArchiveVerdict if has_archive else Verdict
    verdict = judge(events + site.extra, receiver.requests, site, sentry, pagerduty)
    if any(exit_codes):
        verdict.problems["a worker failed"] = exit_codes
    return {
        "seed": options.seed,
        "seconds": round(seconds),
        **current_ledger().stats.totals()[Queue.WEBHOOKS],
        "faults": Counter(kind for kind, *_ in site.history),
        "damaged": len(site.damaged),
        "extra": len(site.extra),
        "actions": site.actions,
        "trimmed": verdict.trimmed if has_archive else 0,
        "requests": len(receiver.requests),
        "lost_attempts": verdict.lost_attempts,
        "forgotten_attempts": verdict.forgotten,
        "repeats": verdict.repeats,
        "pages": len(pagerduty.alerts),
        "pager_calls": sentry.calls + pagerduty.calls,
        "problems": {
            problem: {"count": len(examples), "examples": examples[:3]}
            for problem, examples in verdict.problems.items()
        },
    }


def main():
    options, folder = parse_options(), Path(tempfile.mkdtemp(prefix="hookline-faults-"))
    with ExitStack() as stack:
        report = run(options, folder, stack)
    print(json.dumps(report, indent=2))
    if report["problems"]:
        sys.exit(f"The run failed. Its logs and data are in {folder}")
    shutil.rmtree(folder)


main()
