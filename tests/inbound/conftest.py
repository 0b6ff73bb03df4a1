import pytest

from hookline.inbound.refusals import unsaved
from tests.support.inbound import Receiver


@pytest.fixture
def start_receiver(tmp_path):
    started = []

    def start(*options, port=None, wait=True):
        started.append(Receiver(tmp_path / f"receiver-{len(started)}.log", *options, port=port))
        return started[-1].wait_until_ready() if wait else started[-1]

    yield start
    for receiver in started:
        receiver.kill()
        print(receiver.output[-2000:])


@pytest.fixture(autouse=True)
def _refusals_end_with_their_test(_clean_surroundings):
    yield
    unsaved.flush()
    unsaved.reset()
