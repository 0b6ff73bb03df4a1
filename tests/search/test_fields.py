import random
from decimal import Decimal

import pytest

from hookline.search import fields


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (7, "7"),
        ("19.90", Decimal("19.9")),
        (19.99, Decimal("19.990")),
        ("2026-11-14T09:30:00Z", "2026-11-14 10:30:00+01"),
        ("2026-11-14T09:30:00Z", 1794648600000),
        (True, 1),
        ("", None),
        ([{"a": 1, "b": None}], [{"a": 1.0}]),
    ],
)
def test_two_spellings_of_a_value_are_the_same(one, other):
    assert fields.same_value(one, other) and fields.same_value(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (7, "007"),
        ("1.0", "1.00"),
        (2**53 + 1, float(2**53)),
        (0, None),
        (False, ""),
        ([], None),
        ([1, 2], [2, 1]),
        ("2026-11-14T09:30:00Z", "2026-11-14T09:30:00.001Z"),
    ],
)
def test_other_values_differ(one, other):
    assert not fields.same_value(one, other) and not fields.same_value(other, one)


def a_document(chance, depth=0):
    def value():
        nested = depth < 2 and chance.random() < 0.3
        return a_document(chance, depth + 1) if nested else chance.choice([1, 2, "x", None, [1]])

    return {name: value() for name in chance.sample("abcde", chance.randint(0, 4))}


@pytest.mark.parametrize("repair", [fields.repaired, fields.updated])
def test_a_repaired_document_needs_no_more_repair_and_keeps_its_other_fields(repair):
    chance = random.Random(1)
    for _ in range(2000):
        held, row, other = (a_document(chance) for _ in range(3))
        shape = fields.widen(fields.widen({}, row), other)
        result = repair(held | {"own": 1}, row, shape)
        assert fields.repaired(result, row, shape) is result
        assert result["own"] == 1
