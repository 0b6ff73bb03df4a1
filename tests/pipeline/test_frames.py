import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookline import InvalidPayload
from hookline.pipeline.encode import encode

SALES = pd.DataFrame({"shop": ["a", "a", "b"], "day": [1, 2, 1], "total": [1.5, None, 4]})


def text(payload):
    return encode(payload, None, 10**6)[0].decode().replace('"', "'")


@pytest.mark.parametrize(
    ("value", "dtype", "written"),
    [
        (0.1, "float64", "0.1"),
        (0.1, "float32", "0.1"),
        (0.1, "Float32", "0.1"),
        (0.1, "Sparse[float64]", "0.1"),
        (2**63 - 1, "Int64", "9223372036854775807"),
        (True, "boolean", "true"),
        ("é", "string", "'é'"),
        ("é", "category", "'é'"),
        (Decimal("7.10"), "object", "'7.10'"),
        ("2027-01-14 09:30:00.000000001", "datetime64[ns]", "'2027-01-14T09:30:00.000000001'"),
        ("2027-01-14", "datetime64[ns, UTC]", "'2027-01-14T00:00:00Z'"),
        ("90s", "timedelta64[ns]", "'PT90S'"),
        ("2027-01", "period[M]", "'2027-01'"),
        (pd.Interval(0.0, 5.0), "interval", "'(0.0, 5.0]'"),
    ],
)
def test_each_kind_of_column_keeps_its_values_and_has_null_for_a_gap(value, dtype, written):
    column = pd.Series([value, None], dtype=dtype)
    assert text(column.to_frame("a")) == f"[{{'a':{written}}},{{'a':null}}]"
    assert text(column) == text(column.array) == f"[{written},null]"


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (SALES[SALES.shop == "b"], "[{'shop':'b','day':1,'total':4.0}]"),
        (SALES.tail(1).set_index("day"), "[{'day':1,'shop':'b','total':4.0}]"),
        (SALES.tail(1).set_index("day", drop=False), "[{'shop':'b','day':1,'total':4.0}]"),
        (SALES.tail(1).set_index(["day", "shop"]), "[{'day':1,'shop':'b','total':4.0}]"),
        (SALES[["day"]].agg(["max"]), "[{'index':'max','day':2}]"),
        (SALES.tail(1).groupby("shop").agg({"day": ["max"]}), "[{'shop':'b','day.max':1}]"),
        (
            SALES.tail(1).groupby("shop").agg({"day": ["max"]}).reset_index(),
            "[{'shop':'b','day.max':1}]",
        ),
        (
            pd.DataFrame([[1, 2, 3]], columns=[0, pd.Timestamp("2027-01-14"), np.nan]),
            "[{'0':1,'2027-01-14T00:00:00':2,'null':3}]",
        ),
        (SALES.head(0), "[]"),
        (pd.DataFrame(), "[]"),
        (SALES.head(1)[[]], "[{}]"),
        (SALES.iloc[1], "{'shop':'a','day':2,'total':null}"),
        (SALES.shop.value_counts(), "[{'shop':'a','count':2},{'shop':'b','count':1}]"),
        (SALES.groupby("shop").size(), "[{'shop':'a','value':2},{'shop':'b','value':1}]"),
        (SALES.columns, "['shop','day','total']"),
        (pd.Series({"rows": SALES[["total"]][1:2]}), "{'rows':[{'total':null}]}"),
        (
            {
                "in": pd.DataFrame(
                    {"a": [[pd.NA, {"b": pd.NaT}, np.array([np.nan]), Decimal("nan")]]}
                )
            },
            "{'in':[{'a':[null,{'b':null},[null],null]}]}",
        ),
    ],
)
def test_shapes(value, written):
    assert text(value) == written


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (SALES[["day", "day"]], "two columns or index levels named day"),
        (SALES.rename_axis("day"), "two columns or index levels named day"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "two columns"),
        (pd.DataFrame([[1, 2]], columns=["CANARY@example.com"] * 2), "two columns"),
        (pd.Series([1, 2], index=["a", "a"]), "same JSON key"),
        (SALES.fillna(np.inf), r"payload\[1\]\.total is NaN or infinite"),
        ([SALES, np.nan], r"payload\[1\] is NaN"),
    ],
)
def test_what_would_lose_data_is_refused(value, complaint):
    with pytest.raises(InvalidPayload, match=complaint) as raised:
        text(value)
    assert "CANARY" not in str(raised.value)


def test_a_series_that_holds_itself_is_refused():
    loop = pd.Series([[]])
    loop[0].append(loop)
    with pytest.raises(InvalidPayload, match=r"contains itself|100 levels"):
        text(loop)


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "id": st.integers(-(2**63), 2**63 - 1),
                "total": st.none() | st.floats(allow_nan=False, allow_infinity=False),
                "note": st.none() | st.text(),
            }
        )
    )
)
def test_records_come_back_as_they_went_in(records):
    assert json.loads(encode(pd.DataFrame(records), None, 10**6)[0]) == records


def test_other_payloads_import_neither_pandas_nor_numpy():
    program = """if True:
        import datetime, sys
        from hookline.pipeline.encode import encode
        encode({1: datetime.date.max}, None, 99)
        assert not {"pandas", "numpy"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
