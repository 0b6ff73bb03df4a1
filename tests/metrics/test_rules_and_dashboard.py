import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from hookline.ledger.records import Queue
from tests.support.ledger_states import SHOP, accept
from tests.support.metrics import samples

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "compose/prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "compose/grafana/dashboards/hookline.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def promtool(*args):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    done = subprocess.run(["promtool", *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def exported(configure):
    configure(SHOP)
    accept("sender:shop", ["d1"], Queue.INDEXES)
    accept("billing", ["e1"])
    return {key if isinstance(key, str) else key[0] for key in samples()}


def test_the_prometheus_settings_and_rules_are_valid():
    promtool("check", "config", "--syntax-only", PROMETHEUS / "prometheus.yml")
    promtool("check", "rules", PROMETHEUS / "alerts.yml")


def test_each_alert_fires_when_it_should_and_not_otherwise():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_no_alert_is_a_page():
    assert {rule["labels"]["severity"] for rule in RULES} == {"ticket"}


def test_every_dashboard_query_parses(tmp_path):
    rules = [
        {"record": f"query_{number}", "expr": query.replace("$__rate_interval", "2m")}
        for number, query in enumerate(QUERIES)
    ]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "q", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml")


def test_the_dashboard_and_rules_name_only_real_metrics(exported):
    for query in [*QUERIES, *(rule["expr"] for rule in RULES)]:
        named = set(re.findall(r"hookline_(\w+)", query))
        assert named and named <= exported, query


def test_the_docs_list_every_metric_and_alert(exported):
    docs = (ROOT / "docs/reference/metrics.md").read_text()
    names = {re.sub(r"^(destination|sender)_|_(bucket|sum|count)$", "", n) for n in exported}
    for name in [*names, *(rule["alert"] for rule in RULES)]:
        assert f"{name}`" in docs
