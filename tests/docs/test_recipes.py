"""The recipes, called as their users would call them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.docs.world import World


def examples(section):
    return [b.content for b in blocks(f"docs/how-to/{section}", "python", "sh")]


[CRON] = examples("recipes.md#cron")
[AIRFLOW] = examples("recipes.md#airflow")
PANDAS, SEND_AND_WAIT = examples("recipes.md#pandas")
OLD_TASK, NEW_TASK = examples("recipes.md#replace-a-hand-written-celery-task")

# Calling a task runs it at once, with the run's id if it asks, and a sensor is poked until true.
AIRFLOW_STANDIN = """
import inspect, time

def dag(**_):
    return lambda function: function

def task(**_):
    def decorate(function):
        wants = "run_id" in inspect.signature(function).parameters
        context = {"run_id": "scheduled__2027-01-14T02:00:00+00:00"} if wants else {}
        return lambda *args: function(*args, **context)
    return decorate

def sensor(**_):
    def decorate(function):
        def poke(*args):
            while not function(*args):
                time.sleep(0.02)
        return poke
    return decorate

task.sensor = sensor
"""


@pytest.fixture
def world(request):
    return World(request, "")


def test_the_cron_script_sends_once_and_fails_when_the_event_is_dead(world):
    Path("invoices.json").write_text('{"rows": 3}')
    env = {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "HOOKLINE_CONFIG": os.environ["HOOKLINE_CONFIG"],
    }
    world.receiver.script("/in", 401, 200)
    script = ["sh", "-c", CRON, "notify-billing", Path("invoices.json").absolute()]

    assert [subprocess.run(script, env=env, cwd="/").returncode for _ in range(3)] == [3, 0, 0]
    assert [r.body for r in world.receiver.requests if r.path == "/in"] == [b'{"rows":3}'] * 2


def test_the_dag_fails_on_a_dead_letter_and_a_rerun_revives_it(world):
    Path("airflow").mkdir()
    Path("airflow/sdk.py").write_text(AIRFLOW_STANDIN)
    Path("airflow/__init__.py").touch()
    world.receiver.script("/in", 401, 200)

    with pytest.raises(AssertionError, match="RuntimeError: not delivered"):
        world.python(AIRFLOW)
    world.python(AIRFLOW)
    assert world.receiver.effects["invoices-scheduled__2027-01-14T02:00:00+00:00"] == 1


@pytest.mark.skipif(not os.environ.get("TEST_AIRFLOW"), reason="TEST_AIRFLOW is not set")
def test_the_dag_runs_in_airflow(world, tmp_path):
    Path("dags").mkdir()
    Path("dags/invoices.py").write_text(AIRFLOW.replace("poke_interval=60", "poke_interval=1"))
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    for words in (["db", "migrate"], ["dags", "test", "nightly_invoices"]):
        subprocess.run([os.environ["TEST_AIRFLOW"], *words], env=env, check=True)
    [request] = world.receiver.requests
    assert request.event_id.startswith("invoices-manual__")


def test_the_pandas_job_sends_each_row_once_and_fails_until_all_have_arrived(world):
    Path("send_invoices.py").write_text(PANDAS)
    rows = "".join(f"{n},{n or ''}\n" for n in reversed(range(501)))
    Path("invoices-14.csv").write_text(f"id,cents\n{rows}")
    Path("invoices-15.csv").write_text("id,cents\n")
    world.receiver.script("/in", 401, 200)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    script = ["sh", "-c", SEND_AND_WAIT, "send-invoices"]

    codes = [subprocess.run([*script, day], env=env).returncode for day in ("14", "14", "15")]
    assert codes == [3, 0, 0]
    assert world.receiver.effects["invoices-14-0"] == world.receiver.effects["invoices-14-500"] == 1
    bodies = {r.event_id: r.body for r in world.receiver.requests}
    assert b'[{"id":0,"cents":null},{"id":1,"cents":1},' in bodies["invoices-14-0"]
    assert json.loads(bodies["invoices-14-500"])["invoices"] == [{"id": 500, "cents": 500}]


def test_the_replaced_task_takes_the_old_ones_messages(world):
    call = "\nnotify_billing.apply([{'rows': 3}], task_id='task-1', throw=True)\n"
    world.python(OLD_TASK + call)
    world.python(NEW_TASK + call * 2)
    old, new = world.receiver.wait_for(2)
    assert (old.body, new.body, new.event_id) == (b'{"rows": 3}', b'{"rows":3}', "task-1")
