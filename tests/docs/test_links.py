from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links


def resolves(page, link):
    target = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
    if link.fragment and target.suffix == ".md":
        return target.is_file() and unquote(link.fragment) in anchors(target)
    return target.exists()


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_relative_link_and_anchor_resolves(page):
    relative = [link for link in map(urlsplit, links(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not resolves(page, link)] == []


def test_the_index_lists_every_page():
    listed = {f"docs/{link}" for link in links("docs/README.md")}
    assert set(PAGES) - listed == {"README.md", "docs/README.md"}
