"""Rows of a source, and an index that holds some of them."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from hookline.drift.report import KINDS
from hookline.search.change import Change

SQLITE = {"source.url": "sqlite:///shop.db", "source.query": "SELECT * FROM products;"}


def row(id, version=1, name=None):
    return {"id": str(id), "version": version, "name": name or f"v{version}"}


def index_rows(writer, *rows):
    outcomes = writer.write([writer.mapping.from_row(r, "shop", f"evt-{r['id']}") for r in rows])
    assert {outcome.reason for outcome in outcomes} == {"applied"}


def remove(writer, id, version):
    writer.write([Change(str(id), version, None, True, "shop", f"delete-{id}")])


def versions(writer):
    return {stored.id: stored.version for stored in writer.reader.scan()}


def drift(report):
    return {kind: getattr(report, kind) for kind in KINDS if getattr(report, kind)}


def export(content, name="export.jsonl"):
    """A file that is newer than all writes so far, although file dates lag by a clock tick."""
    time.sleep(0.02)
    if not isinstance(content, str | bytes):
        content = "".join(json.dumps(r) + "\n" for r in content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def fill_sqlite(*rows):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS products (id TEXT, version INT, name TEXT)")
        database.execute("DELETE FROM products")
        database.executemany("INSERT INTO products VALUES (:id, :version, :name)", rows)
