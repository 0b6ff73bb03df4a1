"""What the verdict excuses, and that it excuses nothing more."""

from types import SimpleNamespace

import pytest

from hookline.destinations.limits import publish_limits
from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger, new_token
from hookline.ledger.leases import store_failure
from hookline.ledger.records import Queue
from tests.faults.verdict import Verdict
from tests.support.archive import deliver_all
from tests.support.console import DESTINATIONS
from tests.support.ledger_states import accept

EVENT = {"destination": "billing", "event_id": "e1", "payload": b"{}", "ordering_key": None}


def problems(times, takeovers=()):
    """The receiver has answered 200 at these times. A fault lasted from 100 to 110."""
    requests = [SimpleNamespace(event_id="e1", status=200, body=b"{}", time=at) for at in times]
    trouble = SimpleNamespace(takeovers=takeovers)
    site = SimpleNamespace(history=[("kill_redis", 100, 110)], trouble=trouble, damaged=[])
    pager = SimpleNamespace(events=[], alerts=[], texts=[])
    return set(Verdict([EVENT], requests, site, pager, pager).problems)


@pytest.fixture(autouse=True)
def accepted(configure):
    configure(DESTINATIONS)
    publish_limits()
    accept("billing", ["e1"])


def test_a_request_that_redis_does_not_know_of_needs_a_failover_of_its_own_shard():
    deliver_all()
    own = current_ledger().shards.number_of(current_ledger().deliveries.get("billing|e1").lane)
    repeated = {"two retry chains", "needless repeats"}
    assert problems([100, 120], [({own}, 100, 110)]) == set()
    assert problems([100, 120]) == repeated
    assert problems([100, 120], [({own + 1}, 100, 110)]) == repeated
    assert problems([50, 120], [({own}, 100, 110)]) == repeated
    assert problems([100, 120, 130], [({own}, 100, 110)]) == repeated


def test_a_try_that_could_not_reach_redis_is_no_attempt():
    leases = current_ledger().leases
    [lease], _ = leases.grant("test", [Queue.WEBHOOKS], 1, token=new_token())
    leases.finish([lease.result("retry", store_failure(StoreUnavailable("down")), wait=0)])
    deliver_all()
    assert len(current_ledger().deliveries.get("billing|e1").attempts) == 2
    assert problems([120]) == set()
    assert "two retry chains" in problems([100, 120])
