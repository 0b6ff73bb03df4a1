"""Putting scripts together from their files."""

import re
from pathlib import Path

from hookline.ledger import script_source
from hookline.ledger.script_source import (
    source_of,
    with_constants_in_place,
    with_lazy_functions,
    without_unused_functions,
)
from tests.support.ledger import client

SCRIPT = """
local function short() return 1 end
local function only_for_unused() return 2 end

-- A comment that names unused() does not keep it.
local function unused(n)
  if n then
    return unused(only_for_unused())
  end

  return short()
end

local function used()
  return short() + 40
end
return used() + 1
"""


def test_functions_that_nothing_reaches_are_left_out(configure):
    configure()
    text = without_unused_functions(SCRIPT)
    assert "unused" not in text
    assert client().eval(text, 0) == 42


def test_constants_are_written_out_but_fields_and_strings_stay(configure):
    configure()
    text = with_constants_in_place("""
local SIZE, NAME = 2 * 3, 'SIZE'
local SUM = SIZE + 1
local other = {['SIZE'] = 5}
return {12 / SIZE, NAME:lower() .. 'NAME', other.SIZE, SUM}
""")
    assert "local SIZE" not in text
    assert client().eval(text, 0) == [2, b"sizeNAME", 5, 7]


def test_lazy_functions_keep_their_locals_and_may_call_each_other(configure):
    configure()
    text = with_lazy_functions("""
local calls = 0
local function count() calls = calls + 1 end
local function factorial(n)
  count()
  return n == 1 and 1 or n * factorial(n - 1)
end
local function eager(n) return factorial(n) end
--lazy count
--lazy factorial
return {eager(4), calls, factorial == factorial}
""")
    assert re.findall(r"local function (\w+)", text) == ["eager"]
    assert client().eval(text, 0) == [24, 4, 1]


def test_every_function_that_is_called_lazy_exists():
    for file in (Path(script_source.__file__).parent / "lua").glob("*.lua"):
        names = " ".join(re.findall(r"(?m)^--lazy (.+)", file.read_text())).split()
        assert set(re.findall(r"wanted == '(\w+)'", source_of(file.stem))) == set(names)


def test_redis_compiles_every_script(configure):
    configure()
    files = list((Path(script_source.__file__).parent / "lua").glob("*.lua"))
    assert files
    for file in files:
        client().script_load(source_of(file.stem))
