"""The pytest fixtures. pytest loads this at every start, so each imports what it needs."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING

import pytest

from hookline.testing.receiver import ScriptedReceiver

if TYPE_CHECKING:
    from hookline.testing.outbox import Outbox


@pytest.fixture
def hookline_outbox(monkeypatch: pytest.MonkeyPatch) -> Iterator["Outbox"]:
    """What this test's code sends, kept in memory. Nothing reaches Redis or a receiver."""
    from hookline.targets.registry import registry
    from hookline.targets.shelf import Changes
    from hookline.testing.outbox import Outbox

    outbox = Outbox()
    added: dict[str, bytes | None] = {}

    def swap(name: str, old: bytes | None, new: bytes | None) -> bool:
        added[name] = new
        return True

    stand_ins = {
        "sending.store.accept": outbox.accept,
        "sending.result.reading": outbox,
        "sending.result.changing": outbox,
        "targets.shelf.read": added.get,
        "targets.shelf.swap": swap,
        "targets.shelf.changes_since": lambda _: Changes(None, dict(added), complete=True),
        "destinations.changing": SimpleNamespace(configure=lambda limits: None),
        "destinations.audit": SimpleNamespace(record=lambda action, detail: None),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(f"hookline.{name}", stand_in)
    registry.distrust()
    yield outbox
    registry.distrust()


@pytest.fixture
def hookline_receiver() -> Iterator[ScriptedReceiver]:
    """An HTTP server on loopback that answers as it is scripted to."""
    with ScriptedReceiver() as receiver:
        yield receiver
