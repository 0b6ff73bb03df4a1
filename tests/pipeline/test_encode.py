import dataclasses
import enum
import io
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookline.errors import InvalidEvent, InvalidPayload
from hookline.pipeline.encode import encode


@dataclasses.dataclass
class Line:
    price: object


class Order(pydantic.BaseModel):
    total: float = pydantic.Field(serialization_alias="Total")
    link: pydantic.HttpUrl = pydantic.HttpUrl("https://example.com/")


class Colour(enum.Enum):
    RED = "red"


def body(payload):
    return encode(payload, None, 10**6)[0]


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("Київ 🎮", '"Київ 🎮"'),
        ({"id": 9007199254740993, "n": 10**30}, f'{{"id":9007199254740993,"n":{10**30}}}'),
        (Line(Decimal("7.10")), '{"price":"7.10"}'),
        (datetime(2027, 1, 14, 3, tzinfo=UTC), '"2027-01-14T03:00:00Z"'),
        ((date(2027, 1, 14), timedelta(seconds=90)), '["2027-01-14","PT90S"]'),
        (UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        (Order(total=1.5), '{"Total":1.5,"link":"https://example.com/"}'),
        ({1: Colour.RED, None: b"hi"}, '{"1":"red","null":"aGk="}'),
        ({"d", "b", "a", "c"}, '["a","b","c","d"]'),
        (
            [np.int64(3), np.float32(0.1), np.float64(2), np.True_, np.str_("a")],
            '[3,0.1,2.0,true,"a"]',
        ),
        (np.array([[1, 2], [3, 4]]), "[[1,2],[3,4]]"),
        (np.datetime64("2027-01-14T03:00:00.000000001"), '"2027-01-14T03:00:00.000000001"'),
        (
            [pd.Timestamp("2027-01-14", tz="UTC"), pd.Timedelta("90s")],
            '["2027-01-14T00:00:00Z","PT90S"]',
        ),
    ],
)
def test_values_are_encoded_by_the_documented_rules(value, text):
    assert body(value) == text.encode()


@pytest.mark.parametrize(
    "bad",
    [
        *(float("nan"), float("-inf"), Decimal("NaN"), Decimal("sNaN"), np.float32("nan")),
        *(pd.NaT, pd.NA, np.datetime64("NaT"), np.array([np.nan]), np.complex128(1)),
        *(Line(float("nan")), Order(total=float("nan")), "CANARY\ud800", io.StringIO("CANARY")),
        *({1: "CANARY", "1": 2}, {(1, 2): 3}, {"CANARY@example.com": object()}, [10**5000]),
        *(iter([]), pd.DataFrame({"a": [np.inf]}), np.ma.masked),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_with_no_json_form_is_refused_by_its_place(bad):
    with pytest.raises(InvalidPayload, match=r"^payload\.rows\[1\]") as raised:
        body({"rows": [None, bad]})
    assert "CANARY" not in str(raised.value)


def test_cycles_depth_and_size_are_refused():
    loop = {}
    loop["self"] = loop
    with pytest.raises(InvalidPayload, match="contains itself"):
        body(loop)
    assert body(nested(100)) == b"[" * 100 + b"]" * 100
    for depth in 101, 5000:
        with pytest.raises(InvalidPayload, match="100 levels"):
            body(nested(depth))
    with pytest.raises(InvalidPayload, match="max_payload"):
        encode(b"abc", None, 2)


def test_bytes_and_text_that_is_not_json_go_as_they_are():
    assert encode(b"\xff", None, 9) == (b"\xff", "application/json")
    assert encode("a,é\n", "text/csv", 9) == ("a,é\n".encode(), "text/csv")
    with pytest.raises(InvalidEvent):
        encode({}, "a/b\r\nX: y", 9)


@settings(derandomize=True, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_the_quick_way_and_the_rules_agree(value):
    assert json.loads(body(value)) == value
    assert body([value]) == body((value,))
