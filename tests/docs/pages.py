"""The manual's pages, and the examples and links in them."""

import re
import shlex
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("docs/**/*.md"))]
SHELL = ("sh", "bash", "shell", "console")

_URL = re.compile(r"https?://[^\s/\"'`]+")
_PROGRAM = re.compile(r"(.*/)?hookline")
# What may stand before the program: variables, `python -m`, or the way into a container.
_LEAD = re.compile(r"(\$ )?(\w+=\S* )*(\S*python3? -m |docker compose (exec|run) (-\S+ )*\w+ )?")


def tokens(page):
    """Those of a whole page, or of one section if it is named as in `docs/page.md#anchor`."""
    path, _, anchor = str(page).partition("#")
    parsed = MarkdownIt().enable("table").parse((ROOT / path).read_text("utf-8"))
    if not anchor:
        return parsed
    headings = _headings(parsed)
    start = headings[anchor]
    ends = [at for at in headings.values() if at > start and parsed[at].tag <= parsed[start].tag]
    return parsed[start : min(ends, default=None)]


def blocks(page, *languages):
    """Each has `info` (its language), `content`, and `map` (its lines)."""
    return [t for t in tokens(page) if t.type == "fence" and t.info.strip() in languages]


def rehost(text, origin):
    """With every HTTP URL leading to `origin`, so that no example's host is contacted."""
    return _URL.sub(origin.rstrip("/"), text)


def commands(script):
    """The arguments of each `hookline` command in a shell block."""
    for line in script.replace("\\\n", " ").splitlines():
        if "hookline" not in line:
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
        lexer.whitespace_split = True
        for _, group in groupby(lexer, lambda word: set(word) <= set("|&;<>")):
            words = list(group)
            for at, word in enumerate(words):
                lead = "".join(f"{before} " for before in words[:at])
                if _PROGRAM.fullmatch(word) and _LEAD.fullmatch(lead):
                    yield words[at + 1 :]


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [target for t in inline if (target := t.attrs.get("href") or t.attrs.get("src"))]


def anchors(page):
    return set(_headings(tokens(page)))


def _headings(parsed):
    """Each heading's position by its anchor, as GitHub makes those."""
    found = {}
    for at, token in enumerate(parsed):
        if token.type == "heading_open":
            text = "".join(child.content for child in parsed[at + 1].children)
            slug = anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                anchor = f"{slug}-{(repeats := repeats + 1)}"
            found[anchor] = at
    return found
