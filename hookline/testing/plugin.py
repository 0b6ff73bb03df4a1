"""The pytest fixtures. pytest loads this at every start, so each imports what it needs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from hookline.testing.receiver import ScriptedReceiver

if TYPE_CHECKING:
    from hookline.testing.outbox import Outbox
    from hookline.testing.sender import SampleSender


@pytest.fixture
def hookline_outbox() -> Iterator["Outbox"]:
    """What this test's code sends, kept in memory. Nothing reaches Redis or a receiver."""
    from hookline.testing.outbox import Outbox

    with Outbox() as outbox:
        yield outbox


@pytest.fixture
def hookline_sender() -> "SampleSender":
    """Gives sample events to your routes, and runs their handlers in this process."""
    from hookline.testing.sender import SampleSender

    return SampleSender()


@pytest.fixture
def hookline_receiver() -> Iterator[ScriptedReceiver]:
    """An HTTP server on loopback that answers as it is scripted to."""
    with ScriptedReceiver() as receiver:
        yield receiver
