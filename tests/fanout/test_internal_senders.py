import msgspec

from hookline.ledger.connect import client
from hookline.ledger.keys import key
from hookline.targets.limits import publish_limits
from hookline.targets.lookup import target_of


def test_an_index_has_lanes_for_change_capture_and_reconcile_while_it_exists(configure):
    configure('[indexes.products]\nurl = "http://search.invalid"\nowner = "search"')
    publish_limits()
    for lane in ("sender:cdc:products", "sender:reconcile:products"):
        sender = target_of(lane)
        assert (sender.index, sender.policy, sender.owner) == ("products", "search_sync", "search")
        assert target_of(lane) is sender
        limits = msgspec.msgpack.decode(client().hget(key("limits"), lane))
        assert (limits["queue"], limits["concurrency"]) == ("indexes", 2000)
    configure("")
    assert target_of("sender:cdc:products") is None
