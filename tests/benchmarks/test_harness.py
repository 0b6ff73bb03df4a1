"""The benchmark's counting and reporting. Nothing here asserts a speed."""

import shutil
import subprocess

import pytest

from benchmarks.contenders import with_bullmq
from benchmarks.harness.events import signed
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.results import Results
from benchmarks.harness.rig import ROOT, InvalidRound, Rig, http, python
from benchmarks.report import page, targets
from benchmarks.scenarios.deliveries import ROWS


def test_a_small_run_counts_deliveries_and_joins_earlier_results(tmp_path):
    path = tmp_path / "results.json"
    Results(path).save("deliveries", {"taskiq": [{"per_second": 7}]})
    options = ["--only=deliveries", "--contenders=hookline", "--rounds=1", "--scale=0.02"]

    subprocess.run(python("benchmarks", *options, "--results", path), cwd=ROOT, check=True)

    assert Results(path).median("deliveries", "hookline") > 0
    assert Results(path).median("deliveries", "taskiq") == 7


@pytest.mark.parametrize("contender", ["hookline-sqlite", "bullmq"])
def test_the_headline_row_reaches_every_origin_with_good_signatures(contender):
    if contender == "bullmq" and not with_bullmq.is_installed():
        pytest.skip("only `make bench` installs BullMQ")
    [row] = [row for row in ROWS if row.name == "deliveries-headline"]

    with Rig(scale=0.004) as rig:
        figures = row.measure(rig, contender)

    assert figures["connections"] >= 100
    assert ("row_bytes" in figures) == (contender == "hookline-sqlite")


def test_a_badly_signed_event_makes_the_round_invalid():
    with Rig(scale=1) as rig:
        receiver = Receiver(rig)
        body, headers = signed("one", "{}")
        http.post(receiver.url, body + b" ", headers=headers)
        with pytest.raises(InvalidRound, match="1 badly signed"):
            receiver.log(1)


def test_the_page_shows_losses_and_invalid_rounds_and_the_run_shows_misses(tmp_path):
    results = Results(tmp_path / "results.json")
    rates = {"hookline": [600, 500, 9000], "celery": [100], "taskiq": [1200], "dramatiq": [5, None]}
    rounds = {name: [rate and {"per_second": rate} for rate in its] for name, its in rates.items()}
    results.save("deliveries", rounds)
    shutil.copy(ROOT / "docs/performance.md", tmp_path)

    page.write(results, 1, tmp_path)

    text = (tmp_path / "performance.md").read_text("utf-8")
    assert "| Hookline | – | 600 |" in text
    assert "| Dramatiq | – | invalid |" in text
    assert "| Hookline ÷ Taskiq | – | **0.50x, behind** |" in text
    assert "missed" not in text
    printed = targets.table(results)
    assert "| 0.50x | above 1x: **missed** | at least 2x: **missed** |" in printed
    assert "| 6.00x | at least 5x: met |" in printed
    assert "Reconcile" not in printed
    assert ">1,200</text>" in (tmp_path / "images/performance.svg").read_text()
