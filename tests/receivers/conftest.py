import pytest

from hookline.ledger import current_ledger

QUICK = """
allow_networks = ["127.0.0.1/32"]
[policies.default]
max_attempts = 3
base_delay = "20ms"
"""


@pytest.fixture
def crm(configure, receiver):
    """`crm(keys, path)` writes settings whose destination `crm` is at the receiver."""

    def write(keys="", path="/in", *, rest=""):
        return configure(f'{QUICK}{rest}\n[destinations.crm]\nurl = "{receiver.url(path)}"\n{keys}')

    return write


@pytest.fixture
def stored():
    """`stored(id)` is the event's record at a destination, and its body."""

    def read(event_id, to="crm"):
        record = current_ledger().deliveries.get(f"{to}|{event_id}")
        return record, record and current_ledger().deliveries.body(record)

    return read
