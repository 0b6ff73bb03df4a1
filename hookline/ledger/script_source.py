"""Putting a script's text together from the files of lua/.

Lua defines each of a script's functions again on every call, which costs a small call more than
its commands do. The steps here keep that cost down.
"""

import re
import string
from collections import Counter
from pathlib import Path

_LUA = Path(__file__).parent / "lua"
_INCLUDE = re.compile(r"(?m)^--include (.+)$")
#: A function that starts in the first column: one line, or else up to the next unindented `end`.
_FUNCTION = re.compile(r"(?m)^local function (\w+)\(.*(?: end$|\n(?:(?: .*)?\n)*end$)")
#: A call of `key` with nothing but a literal name, which is cheaper written out.
_FIXED_KEY = re.compile(r"key\((?<!\wkey\()('\w+')\)")
_PUNCTUATION_TO_SPACES = {ord(mark): " " for mark in string.punctuation if mark != "_"}
_COMMENT_LINE = re.compile(r"(?m)^ *--.*$")
#: Most functions use these files' locals. To capture one from the enclosing function, Lua searches
#: a list of them all, but it copies one from further out directly. So all that follows one of these
#: files goes in an inner function. Lua lets that use 60 of the locals before it.
_OUTER = ("lib/base", "lib/lane")
_INNER_START, _INNER_END = "return (function() --inner", " end)()"


def source_of(name: str) -> str:
    text = without_unused_functions(_FIXED_KEY.sub(r"(prefix .. \1)", _expanded(name)))
    return text + _INNER_END * text.count(_INNER_START)


def _expanded(name: str) -> str:
    def included(line: re.Match[str]) -> str:
        return "".join(_expanded(f"lib/{each}") for each in line[1].split())

    text = _INCLUDE.sub(included, (_LUA / f"{name}.lua").read_text("utf-8"))
    return text + _INNER_START + "\n" if name in _OUTER else text


def _words(text: str) -> list[str]:
    return text.translate(_PUNCTUATION_TO_SPACES).split()


def without_unused_functions(text: str) -> str:
    """Leaves out comment lines, and each local function whose name occurs nowhere else."""
    text = _COMMENT_LINE.sub("", text)
    uses = Counter(_words(text))
    # A function can use only those before it, so one pass from the end finds them all.
    for function in reversed(list(_FUNCTION.finditer(text))):
        if uses[function[1]] > function[0].count(function[1]):
            continue  # it is used, and its words need not be counted
        own = Counter(_words(function[0]))
        if uses[function[1]] == own[function[1]]:
            uses.subtract(own)
            text = text[: function.start()] + text[function.end() :]
    return text
