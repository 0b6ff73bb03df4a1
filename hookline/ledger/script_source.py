"""Putting a script's text together from the files of lua/.

Lua defines each of a script's functions again on every call, which costs a small call more than
its commands do. The steps here keep that cost down.
"""

import json
import re
import string
from collections import Counter
from pathlib import Path

from hookline.ledger import script_constants

_LUA = Path(__file__).parent / "lua"
_SHARED_CONSTANT = re.compile(r"\$\{(\w+)\}")
_INCLUDE = re.compile(r"(?m)^( *)--include (.+)$")
#: A function that starts in the first column: one line, or else up to the next unindented `end`.
_FUNCTION = re.compile(r"(?m)^local function (\w+)\(.*(?: end$|\n(?:(?: .*)?\n)*end$)")
#: A call of `key` with nothing but a literal name, which is cheaper written out.
_FIXED_KEY = re.compile(r"key\((?<!\wkey\()('\w+')\)")
_PUNCTUATION_TO_SPACES = {ord(mark): " " for mark in string.punctuation if mark != "_"}
_LAZY = re.compile(r"(?m)^--lazy (.+)\n")
_CONSTANTS = re.compile(r"(?m)^local ([A-Z_, ]+) = ([\w'*^., ]+)$")
_LITERAL = re.compile(r"'\w*'|[\de*^. ]+")
#: With the dot and the quote, so that a field or a string is not taken for a local of that name.
_PART_OF_NAME = string.ascii_letters + string.digits + "_.'"
_COMMENT_LINE = re.compile(r"(?m)^ *--(?!lazy ).*$")
#: Most functions use these files' locals. To capture one from the enclosing function, Lua searches
#: a list of them all, but it copies one from further out directly. So all that follows one of these
#: files goes in an inner function. Lua lets that use 60 of the locals before it.
_OUTER = ("lib/base", "lib/lane")
_INNER_START, _INNER_END = "return (function() --inner", " end)()"


def source_of(name: str) -> str:
    text = _SHARED_CONSTANT.sub(lambda m: _as_lua(getattr(script_constants, m[1])), _expanded(name))
    text = without_unused_functions(_FIXED_KEY.sub(r"(prefix .. \1)", text))
    text = with_lazy_functions(with_constants_in_place(text))
    return text + _INNER_END * text.count(_INNER_START)


def _as_lua(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_as_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_as_lua, value)) + "}"
    return json.dumps(value)


def _expanded(name: str) -> str:
    def included(line: re.Match[str]) -> str:
        text = "".join(_expanded(f"lib/{each}") for each in line[2].split())
        return text.replace("\n", "\n" + line[1])  # each file begins with a comment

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


def _replace_names(text: str, new: dict[str, str]) -> str:
    """A search for each name takes a fraction of the time of a regular expression."""
    for name, replacement in new.items():
        first, *rest = text.split(name)
        pieces = [first]
        for piece in rest:
            is_whole = pieces[-1][-1:] not in _PART_OF_NAME and piece[:1] not in _PART_OF_NAME
            pieces += replacement if is_whole else name, piece
        text = "".join(pieces)
    return text


def with_constants_in_place(text: str) -> str:
    """Writes out each constant that is a literal. Lua allocates for a local that functions use."""
    values: dict[str, str] = {}

    def take(line: re.Match[str]) -> str:
        names, literals = line[1].split(", "), line[2].split(", ")
        if not all(map(_LITERAL.fullmatch, literals)):
            return line[0]
        values.update(zip(names, (f"({each})" for each in literals), strict=True))
        return ""

    return _replace_names(_CONSTANTS.sub(take, text), values)


def with_lazy_functions(text: str) -> str:
    """Has each function that a `--lazy` line names defined only when it is first used.

    Those lines must follow the functions, and come before the first use of any of them.
    """
    if not (first := _LAZY.search(text)):
        return text
    names, cases = " ".join(_LAZY.findall(text)).split(), []

    def take(function: re.Match[str]) -> str:
        if (name := function[1]) not in names:
            return function[0]
        rest = function[0].removeprefix(f"local function {name}")
        cases.append(f"if wanted == '{name}' then rawset(lazy, wanted, function{rest})\nelse")
        return ""

    before, after = _FUNCTION.sub(take, text[: first.start()]), _LAZY.sub("", text[first.start() :])
    define = f"function(_, wanted)\n{''.join(cases)} return end\nreturn lazy[wanted] end"
    text = before.replace("local ", "local lazy = {}\nlocal ", 1)
    text += f"setmetatable(lazy, {{__index = {define}}})\n{after}"
    return _replace_names(text, {name: f"lazy.{name}" for name in names})
