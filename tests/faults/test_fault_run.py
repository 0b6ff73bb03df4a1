"""A short fault run, and proof that it notices when a safeguard is missing."""

import json
import os
import subprocess
import sys

import pytest

from tests.faults.archive_faults import KINDS


@pytest.fixture
def fault_run(request, tmp_path, redis_server):
    def run(options):
        argv = [sys.executable, "-m", "tests.faults", "--seed=1", "--lease=2", *options.split()]
        env = os.environ | {"TMPDIR": str(tmp_path)}
        ended = subprocess.run(argv, cwd=request.config.rootpath, env=env, stdout=subprocess.PIPE)
        print(ended.stdout.decode())  # shown in full if the test fails
        assert ended.stdout, "the run crashed; its traceback is in the captured stderr"
        report = json.loads(ended.stdout)
        assert ended.returncode == bool(report["problems"])
        return report

    return run


def test_every_promise_holds_through_every_kind_of_fault(fault_run):
    report = fault_run("--events=3000 --rounds=1 --archive=none")
    assert report["problems"] == {}
    assert report["delivered"] + report["dead"] == 3000 + report["damaged"]
    assert report["lost_attempts"] > 0 and report["pages"] >= 2


def test_the_archive_ends_equal_to_the_receivers_log(fault_run):
    report = fault_run(f"--events=1500 --rounds=1 --faults kill_redis {' '.join(KINDS)}")
    assert report["problems"] == {}
    assert report["accepted"] == 1500 + report["extra"]
    assert report["actions"]["resent"] > 0 and report["actions"]["erased"] > 0


def test_every_promise_holds_on_a_cluster_through_failovers_and_resharding(fault_run):
    kinds = "kill_worker fail_over lose_primary move_shard"
    report = fault_run(f"--cluster --events=2000 --rounds=1 --faults {kinds}")
    assert report["problems"] == {}
    assert report["delivered"] + report["dead"] == 2000


def test_the_run_fails_if_redis_shrinks_before_the_archive_commits(fault_run):
    report = fault_run("--events=200 --rounds=1 --faults kill_archiver --without=commit-first")
    assert "archive" in report["problems"]


def test_the_run_fails_without_fencing(fault_run):
    report = fault_run(
        "--events=4000 --rounds=2 --faults freeze_worker --without=fencing --archive=none"
    )
    assert {"two retry chains", "totals"} & set(report["problems"])


def test_the_run_fails_without_lease_recovery(fault_run):
    report = fault_run(
        "--events=1500 --rounds=2 --faults kill_worker --without=recovery --archive=none"
    )
    assert "lost" in report["problems"]
