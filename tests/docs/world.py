"""A running deployment that has the names which the manual's examples use."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from uuid import uuid4

import psycopg
from click.testing import CliRunner

from hookline import send_webhook
from hookline.cli import main
from hookline.ledger import current_ledger
from tests.docs.pages import PAGES, blocks, rehost
from tests.support.catalogue import fill_sqlite, row
from tests.support.waiting import eventually

_PLACEHOLDER = re.compile(r"[A-Z][A-Z_]+|.*\$.*")
_ROWS = [row(42, 7, "Kettle")]
_FILES = {
    ".jsonl": json.dumps(_ROWS[0]),
    ".csv": "id,version,name\n42,7,Kettle\n",
}


def parse(words):
    """Has the real command line check these arguments, and runs nothing."""
    command, context = main, None
    while "--help" not in words and "--version" not in words:
        context = command.make_context(command.name, list(words), context)
        if not hasattr(command, "resolve_command"):
            return
        if not (words := command.make_parser(context).parse_args(list(words))[1]):
            return
        _, command, words = command.resolve_command(context, words)
    assert CliRunner().invoke(command, words).exit_code == 0


def runs_on(words):
    """Whether it is a server, or the demo, which have their own tests."""
    name = words[0] if words else ""
    follows = name == "cdc" and not {"--setup", "--drop"} & set(words)
    return follows or name in ("up", "worker", "receive", "api", "console", "flower", "demo")


class World:
    """`examples` is their text: OpenSearch and PostgreSQL are started only if it needs them."""

    def __init__(self, request, examples):
        fixture = request.getfixturevalue
        self.receiver = fixture("receiver")
        self._refused = set()
        url = self.receiver.script("/in", lambda r: 401 if r.event_id in self._refused else 200)
        names = {"billing", "selftest"}
        for block in (block for page in PAGES for block in blocks(page, "toml")):
            names |= tomllib.loads(block.content).get("destinations", {}).keys()
        text = 'allow_networks = ["127.0.0.1/32"]\n'
        text += '[tenants]\nallow_networks = ["127.0.0.1/32"]\n'
        text += '[archive]\nurl = "sqlite:///archive.sqlite"\n'
        text += f'[paging]\nslack_url = "{self.receiver.url("/pager")}"\n'
        text += "".join(f'[destinations."{name}"]\nurl = "{url}"\n' for name in names)
        if has_index := "products" in examples:
            fill_sqlite(*_ROWS)
            text += f'[indexes.products]\nurl = "{fixture("opensearch").url}"\n'
            text += f'name = "test-{uuid4().hex}"\n'
            text += 'source = {url = "sqlite:///shop.db", query = "SELECT * FROM products"}\n'
        fixture("configure")(text)
        fixture("start_worker")()
        if has_index:
            self.run(["reconcile", "products", "--apply"])
        if "hookline cdc" in examples:
            fixture("configure")(text + _followed_table(fixture("postgres").create_database()))

    def python(self, code):
        Path("example.py").write_text(rehost(code, self.receiver.url()), "utf-8")
        done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"
        return done.stdout

    def command(self, words):
        """Runs it if it can, and parses it in any case."""
        words = [rehost(word, self.receiver.url()) for word in words]
        for before, word in zip(["", *words], words, strict=False):
            if before in ("--file", "--from", "--document") and Path(word).name == word:
                Path(word).write_text(_FILES.get(Path(word).suffix, "{}"), "utf-8")
            elif before == "--mapping":
                Path(word).write_text('{"properties": {"name": {"type": "text"}}}', "utf-8")
        if {"dlq", "EVENT_ID"} & set(words):
            letter = self._dead_letter()
            known = {"EVENT_ID": letter.event_id, "ID": letter.incident}
            words = [known.get(word, word) for word in words]
        parse(["1" if word == "$count" else word for word in words])
        if runs_on(words) or any(map(_PLACEHOLDER.fullmatch, words)):
            return
        if words[:2] in (["dlq", "replay"], ["dlq", "discard"]):
            words = [*words, "--yes"]  # in place of the person at the terminal
        self.run(words)

    def run(self, words):
        result = CliRunner().invoke(main, words, input="{}", catch_exceptions=False)
        assert result.exit_code == 0, f"hookline {' '.join(words)}\n{result.output}"

    def _dead_letter(self):
        """A new one, which a replay delivers."""
        self._refused.add(event_id := f"refused-{uuid4().hex}")
        sent = send_webhook.delay("billing", {}, event_id=event_id)
        sent.get(60, propagate=False)
        self._refused.clear()
        return eventually(
            lambda: [r for r in current_ledger().deliveries.of_event(event_id) if r.incident]
        )[0]


def _followed_table(url):
    with psycopg.connect(url) as database:
        database.execute("CREATE TABLE products (id text PRIMARY KEY, version int, name text)")
        database.execute("ALTER TABLE products REPLICA IDENTITY FULL")
    return f'[cdc.products]\nurl = "{url}"\ntable = "products"\nslot = "docs_{uuid4().hex}"\n'
