import pytest

from hookline.paging.advice import advise
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.settings import Sender


@pytest.mark.parametrize(
    ("goes_to", "cause", "reason", "words"),
    [
        ({"index": "products"}, "contract:404", None, "search engine refused"),
        ({"index": "products"}, "auth", None, "search engine refused"),
        ({"index": "products"}, "budget", "refused", "search engine kept failing"),
        ({"index": "products"}, "budget", "fault", "Hookline itself"),
        ({"index": "products"}, "contract:undecodable", None, "a replay cannot help"),
        ({"handler": "app:on_event"}, "budget", "timeout", "handler kept failing"),
        ({"handler": "app:on_event"}, "contract:rejected", None, "handler refused"),
    ],
)
def test_advice_on_an_inbound_event_never_blames_a_receiver(goes_to, cause, reason, words):
    sender = Sender.parse(scheme="github", secrets=["s3cret"], **goes_to)
    advice = advise(cause, Outcome(StatusClass.SERVER, reason=reason), sender)
    assert words in advice.next_action
    assert "receiver" not in "".join(advice)
