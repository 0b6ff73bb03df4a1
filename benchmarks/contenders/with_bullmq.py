"""BullMQ with undici. Its code is with_bullmq.cjs, which this starts."""

import json
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from benchmarks.contenders import MAX_ATTEMPTS, RETRY_WAIT, TIMEOUT
from benchmarks.harness.events import KEY, Payload, as_text
from benchmarks.harness.rig import ROOT
from tests.support.server_process import MissingProgram

MODULES = ROOT / ".cache/bullmq/node_modules"


def is_installed() -> bool:
    return bool(shutil.which("node")) and (MODULES / "bullmq").exists()


def versions() -> list[str]:
    if not is_installed():
        return []
    node = subprocess.check_output(["node", "--version"], text=True).strip("v\n")
    packages = (MODULES / name / "package.json" for name in ("bullmq", "undici"))
    found = (json.loads(package.read_bytes()) for package in packages)
    return [f"Node.js {node}", *(f"{each['name']} {each['version']}" for each in found)]


def _command(**options: object) -> list[str]:
    if not is_installed():
        raise MissingProgram("BullMQ is not installed; run scripts/install-bullmq")
    script = Path(__file__).with_suffix(".cjs")
    # A larger young generation is to V8 what `calm_collector` is to Python.
    node = ["node", "--min-semi-space-size=64", "--max-semi-space-size=64"]
    return ["env", f"NODE_PATH={MODULES}", *node, str(script), json.dumps(options)]


def worker_command(slots: int) -> list[str]:
    return _command(slots=slots, key=KEY.decode(), timeout=TIMEOUT * 1000)


def send_all(events: Iterable[tuple[str, Payload, str]]) -> None:
    command = _command(attempts=MAX_ATTEMPTS, wait=round(RETRY_WAIT * 1000))
    with subprocess.Popen(command, stdin=subprocess.PIPE, encoding="utf-8") as node:
        node.stdin.writelines(f"{to}\t{id}\t{as_text(payload)}\n" for to, payload, id in events)
    if node.returncode:
        raise subprocess.CalledProcessError(node.returncode, command)
