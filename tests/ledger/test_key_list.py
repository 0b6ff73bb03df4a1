import re
from pathlib import Path

from hookline.ledger.keys import KEYS

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_architecture_page_lists_every_key_as_the_code_does():
    table = PAGE.read_text("utf-8").partition("## Redis keys")[2]
    assert dict(re.findall(r"(?m)^\| `(\w+)` \| (.+) \|$", table.replace("→", "->"))) == KEYS
