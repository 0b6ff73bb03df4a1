import shlex
from datetime import UTC, datetime

import pytest

from hookline.drift.trace import Event, Trace, verdict
from hookline.ledger.records import State


@pytest.mark.parametrize("cause", ["review", "rejected"])
def test_a_senders_event_id_stays_one_word_in_the_suggested_command(cause):
    id = "order 7; echo $HOME"
    event = Event(
        at=datetime.now(UTC),
        sender="shop",
        delivery_id=id,
        version=1,
        deleted=False,
        outcome="tie",
        state=State.DEAD,
        cause=cause,
        dedup="remembered",
    )
    _, text = verdict(Trace(index="products", id="a", events=[event], index_answered=True))
    assert shlex.split(text.split("`")[1])[-2:] == ["show", id]
