"""Follows docs/tutorial.md from top to bottom, on free ports in place of its fixed ones."""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import blocks
from tests.support.waiting import eventually, free_port


def shows(expected, output):
    """Whether the output has each expected line. In a line, "..." stands for any text."""
    lines = (map(re.escape, re.split(r" *\.\.\. *", line)) for line in expected.splitlines())
    return all(re.search(f"(?m)^{'.*'.join(parts)}$", output) for parts in lines)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Reader:
    """Saves each file, runs each command, and looks for each output that the page shows."""

    def __init__(self, start):
        self._start = start
        self._servers = {}
        self._command = self._output = ""
        self.receiver_port, self.hooks_port = free_port(), free_port()

    def with_free_ports(self, text):
        ports = f"--port {self.hooks_port} --console-port {free_port()} --api-port {free_port()}"
        return (
            text.replace("9000", str(self.receiver_port))
            .replace("hookline up", f"hookline up {ports}")
            .replace("try shop", f"try shop --url http://127.0.0.1:{self.hooks_port}/hooks/shop")
        )

    def follow(self):
        for block in blocks("docs/tutorial.md", "python", "toml", "sh", "text"):
            text = self.with_free_ports(block.content)
            if block.info == "text":
                eventually(lambda text=text: self._sees(text), timeout=60, interval=0.2)
            elif block.info != "sh":
                with Path(text.splitlines()[0].removeprefix("# ")).open("a") as file:
                    file.write(text)
            elif text.startswith("python receiver.py"):
                self._serve("receiver", text)
                eventually(lambda: is_listening(self.receiver_port))
            elif text.startswith("hookline up"):
                self._start_hookline(text)
            else:
                self._run(text)
        assert self._servers["hookline"].stop() == 0
        return self._servers["receiver"].output

    def _serve(self, name, command):
        if name in self._servers:
            assert self._servers[name].stop() == 0
        self._servers[name] = self._start(shlex.split(command), wait=False)
        return self._servers[name]

    def _start_hookline(self, command):
        up = self._serve("hookline", command)
        eventually(lambda: "Hookline is starting" in up.output, timeout=60)
        if "Receiving" in up.output:
            eventually(lambda: is_listening(self.hooks_port), timeout=60)

    def _run(self, command):
        done = subprocess.run(["sh", "-ec", command], capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        self._command, self._output = command, done.stdout

    def _sees(self, expected):
        terminals = [self._output, *(server.output for server in self._servers.values())]
        if any(shows(expected, output) for output in terminals):
            return True
        if self._command.startswith("hookline show"):  # a test is quicker than any reader
            self._run(self._command)
        return False


def test_the_tutorial_does_what_it_says(start_worker, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    received = Reader(start_worker).follow()
    assert received.count('invoice-3 {"invoice":3}') == 2


def test_output_that_differs_is_noticed():
    assert shows("a: dead\n...\n  1  ...  503", "a: dead\nCause\n  1  2ms  503\n")
    assert not shows("a: dead\n...", "a: pending\n")
    assert not shows("delivered", "0 delivered + 1 pending\n")
