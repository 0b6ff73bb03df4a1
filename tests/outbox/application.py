"""A user's application, on Django or SQLAlchemy. The tests run programs in it."""

import os
import subprocess
import sys
from pathlib import Path

import sqlalchemy as sa

from hookline.sending.outbox.with_sqlalchemy import table_at
from hookline.sqlalchemy import add_outbox_table

DJANGO_SETTINGS = """
from sqlalchemy import make_url

def database(url):
    it = make_url(url)
    engine = "django.db.backends." + it.drivername.replace("sqlite", "sqlite3")
    return dict(ENGINE=engine, NAME=it.database, USER=it.username, HOST=it.host, PORT=it.port)

INSTALLED_APPS = ["hookline.django"]
DATABASES = {{alias: database(url) for alias, url in {urls!r}.items()}}
"""

# Each gives `transaction()`, `savepoint()` and `using`. Raising Undo rolls either back.
COMMON = """
import os, signal
from contextlib import contextmanager, suppress
import hookline
from hookline import send_webhook

class Undo(Exception): pass

def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)

def send(id, to="billing", payload=None, **options):
    send_webhook.delay_on_commit(to, payload or id, event_id=id, using=using, **options)
"""
DJANGO = """
import django
django.setup()
from django.db import connection
from django.db.transaction import atomic, on_commit
using = None

@contextmanager
def transaction():
    with suppress(Undo), atomic(using):
        yield

savepoint = transaction
"""
SQLALCHEMY = """
import sqlalchemy as sa
from sqlalchemy.orm import Session
engine = sa.create_engine({url!r}, pool_size=1, max_overflow=0)
using = Session(engine)

@contextmanager
def transaction():
    with suppress(Undo), using.begin():
        yield

@contextmanager
def savepoint():
    with suppress(Undo), using.begin_nested():
        try:
            yield
        finally:
            using.flush()
"""


def with_driver(url):
    return url.replace("postgresql://", "postgresql+psycopg://")


def create_table(url):
    add_outbox_table(metadata := sa.MetaData())
    metadata.create_all(sa.create_engine(with_driver(url), poolclass=sa.NullPool))


class Application:
    def __init__(self, framework, url, **others):
        self.url, self.table = url, table_at(url)
        if framework == "django":
            text = DJANGO_SETTINGS.format(urls={"default": url, **others})
            Path("shop_settings.py").write_text(text)
            self.head = COMMON + DJANGO
            #: What workers need to relay its outbox.
            self.env = {"DJANGO_SETTINGS_MODULE": "shop_settings"}
        else:
            self.head = COMMON + SQLALCHEMY.format(url=with_driver(url))
            self.env = {"HOOKLINE_OUTBOX__URLS": url.replace("ql://", "ql+asyncpg://")}

    def migrate(self, *options):
        if "DJANGO_SETTINGS_MODULE" in self.env:
            self.python("-m", "django", "migrate", *options)
        else:
            create_table(self.url)
        return self

    def python(self, *arguments, status=0):
        done = subprocess.run(
            [sys.executable, *arguments], env=os.environ | self.env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def run(self, program, status=0):
        return self.python("-c", self.head + program, status=status)

    def count(self):
        return self.table.run("SELECT COUNT(*) FROM hookline_outbox").rows[0][0]
