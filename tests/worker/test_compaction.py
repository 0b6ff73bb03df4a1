from hookline import operations, send_webhook, tenants
from hookline.worker.compaction import Compactor
from hookline.worker.private_redis import PrivateRedis
from tests.support.waiting import eventually


def test_erased_data_leaves_the_private_redis_files(redis_server):
    with PrivateRedis() as private:

        def is_on_disk(text):
            try:
                files = list((private.folder / "appendonlydir").iterdir())
                return any(text in file.read_bytes() for file in files)
            except FileNotFoundError:  # a rewrite has just ended
                return is_on_disk(text)

        compactor = Compactor()
        send_webhook.delay("https://receiver.invalid/", b"kept words", event_id="kept")
        send_webhook.delay("https://receiver.invalid/", b"erased words", event_id="erased")
        operations.erase("erased")
        assert is_on_disk(b"erased words")
        compactor.rewrite_after_erasures()
        eventually(lambda: not is_on_disk(b"erased words"))

        (acme := tenants.create("acme")).destinations.add("in", "https://acme.invalid/their-path")
        acme.delete()
        assert is_on_disk(b"their-path")
        compactor.rewrite_after_erasures()
        eventually(lambda: not is_on_disk(b"their-path"))
        assert is_on_disk(b"kept words")
