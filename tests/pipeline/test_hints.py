"""A receiver's request to slow down, however it is spelt."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookline.http.response import Failure, RawResponse
from hookline.pipeline.classify import status_outcome

NOW = 1_800_000_000  # 2027-01-15 08:00:00 UTC
SPENT = {"x-ratelimit-remaining": "0"}


def read(status, headers):
    outcome = status_outcome(status, headers, NOW, 0)
    return outcome.status_class, outcome.retry_after_seconds


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(
    "headers",
    [
        SPENT | {"x-ratelimit-reset": str(NOW + 90)},
        SPENT | {"x-ratelimit-reset": str((NOW + 90) * 1000)},
        SPENT | {"x-ratelimit-reset": "90"},
        SPENT | {"x-ratelimit-reset": "2027-01-15T08:01:30Z"},
        SPENT | {"x-ratelimit-reset": "Fri, 15 Jan 2027 08:01:30 GMT"},
        SPENT | {"x-ratelimit-reset-after": "90.0"},
        {"x-rate-limit-remaining": "0", "x-rate-limit-reset": str(NOW + 90)},
        {"ratelimit-remaining": "0", "ratelimit-reset": "90"},
        {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1m30s"},
        {"acme-ratelimit-tokens-remaining": "0", "acme-ratelimit-tokens-reset": "90"},
        {"ratelimit": '"burst";r=0;t=90, "daily";r=500;t=80000'},
        {"ratelimit": "limit=100, remaining=0, reset=90"},
        {"ratelimit": '"burst";a=0;w=90, "daily";a=500;w=80000'},
        SPENT | {"x-ratelimit-reset": "Fri Jan 15 2027 09:01:30 GMT+0100 (Central European Time)"},
        SPENT | {"x-ratelimit-reset": f"{NOW + 90}.000", "x-ratelimit-reset-after": "1.5"},
        {"retry-after-ms": "90000"},
        {"x-ms-retry-after-ms": "90000"},
        {"x-retry-after": "90"},
        {"retry-after": str(NOW + 90)},
        {"retry-after": "3, 90"},
        {"retry-after": "Fri, 15 Jan 2027 08:01:30 GMT, 3"},
        SPENT | {"retry-after": "3", "x-ratelimit-reset": str(NOW + 90)},
        SPENT | {"retry-after": "90", "x-ratelimit-reset": str(NOW + 3)},
        SPENT | {"retry-after": "soon", "x-ratelimit-reset": str(NOW + 90)},
        {"retry-after": "90", "x-ratelimit-remaining": "7", "x-ratelimit-reset": str(NOW + 900)},
    ],
)
def test_the_longest_hint_counts_in_any_spelling(status, headers):
    assert read(status, headers) == ("throttled", 90)


def test_a_reset_time_counts_only_once_the_quota_is_spent():
    reset = {"x-ratelimit-reset": str(NOW + 90)}
    assert read(403, reset | {"x-ratelimit-remaining": "4999"}) == ("auth", None)
    assert read(403, reset) == ("auth", None)
    assert read(429, reset) == ("throttled", 90)
    assert read(429, {"x-rate-limit-time-reset-ms": "90000"}) == ("throttled", 90)
    assert read(401, reset | SPENT)[0] == "auth"


def test_a_spent_quota_whose_reset_has_just_passed_is_still_throttling():
    assert read(403, SPENT | {"x-ratelimit-reset": str(NOW - 1)}) == ("throttled", None)


@given(
    st.dictionaries(
        st.sampled_from(["retry-after", "ratelimit", "x-ratelimit-reset", *SPENT]),
        st.text("0123456789 ,;:.-+=rtmshTZJan"),
    )
)
def test_no_header_raises(headers):
    assert 0 <= (read(429, headers)[1] or 0) < 1e9


def test_a_hint_is_read_past_a_malformed_header():
    ours, theirs = socket.socketpair()
    with ours, theirs, pytest.raises(Failure):
        theirs.sendall(b"HTTP/1.1 429 No\r\nBad Name: 1\r\nRetry-After: 90\r\n\r\nRetry-After: 999")
        (response := RawResponse()).read(ours, 1000)
    assert read(response.status, response.headers) == ("throttled", 90)


def test_only_the_final_responses_headers_count():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"HTTP/1.1 103 Early Hints\r\nRetry-After: 999\r\n\r\n")
        theirs.sendall(b"HTTP/1.1 429 No\r\nRetry-After: 90\r\nContent-Length: 7\r\n\r\n\nLie: 1")
        (response := RawResponse()).read(ours, 1000)
    assert response.headers == {"retry-after": "90", "content-length": "7"}
