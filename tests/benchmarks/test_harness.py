"""The benchmark's counting and reporting. Nothing here asserts a speed."""

import shutil
import subprocess

import pytest

from benchmarks.harness.events import signed
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.results import Results
from benchmarks.harness.rig import ROOT, InvalidRound, Rig, http, python
from benchmarks.report import page


def test_a_small_run_counts_deliveries_and_joins_earlier_results(tmp_path):
    path = tmp_path / "results.json"
    Results(path).save("deliveries", {"taskiq": [{"per_second": 7}]})
    options = ["--only=deliveries", "--contenders=hookline", "--rounds=1", "--scale=0.02"]

    subprocess.run(python("benchmarks", *options, "--results", path), cwd=ROOT, check=True)

    assert Results(path).median("deliveries", "hookline") > 0
    assert Results(path).median("deliveries", "taskiq") == 7


def test_a_badly_signed_event_makes_the_round_invalid():
    with Rig(scale=1) as rig:
        receiver = Receiver(rig)
        body, headers = signed("one", "{}")
        http.post(receiver.url, body + b" ", headers=headers)
        with pytest.raises(InvalidRound, match="1 badly signed"):
            receiver.log(1)


def test_the_page_shows_misses_losses_and_invalid_rounds(tmp_path):
    results = Results(tmp_path / "results.json")
    rates = {"hookline": [600, 500, 9000], "celery": [100], "taskiq": [1200], "dramatiq": [5, None]}
    rounds = {name: [rate and {"per_second": rate} for rate in its] for name, its in rates.items()}
    results.save("deliveries", rounds)
    shutil.copy(ROOT / "docs/performance.md", tmp_path)

    page.write(results, 1, tmp_path)

    text = (tmp_path / "performance.md").read_text("utf-8")
    assert "| 0.50x | above 1x: **missed** | at least 2x: **missed** |" in text
    assert "| 6.00x | at least 5x: met |" in text
    assert "| 600 | 1,200 | invalid | 100 | – | **0.50x, behind** | – | 6.00x |" in text
    assert "| Reconcile's memory | – | under 200 MB |" in text
    assert ">1,200</text>" in (tmp_path / "images/performance.svg").read_text()
