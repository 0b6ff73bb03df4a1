import msgspec

from hookline.destinations.limits import publish_limits
from hookline.destinations.lookup import target_of
from tests.support.ledger import client, key, lane_id


def test_an_index_has_lanes_for_change_capture_and_reconcile_while_it_exists(configure):
    configure('[indexes.products]\nurl = "http://search.invalid"\nowner = "search"')
    publish_limits()
    for lane in ("sender:cdc:products", "sender:reconcile:products"):
        sender = target_of(lane_id(lane))
        assert (sender.index, sender.policy, sender.owner) == ("products", "search_sync", "search")
        assert target_of(lane_id(lane)) is sender
        limits = msgspec.msgpack.decode(client().hget(key("limits"), lane))
        assert (limits["queue"], limits["concurrency"]) == ("indexes", 4000)
    configure("")
    assert target_of(lane_id("sender:cdc:products")) is None
