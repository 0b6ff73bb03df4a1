import pytest

from hookline.pipeline.decode import Undecodable, decode


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"é": "CANARY \\ud83d"}'.encode(), "escape at byte 15 .* half of a surrogate pair"),
        (b'{"a": "\\ud83d\\ude00 \\\\ud83d \\ude00 CANARY"}', "escape at byte 28"),
        (b'{"a": "CANARY caf\xe9"}', "byte 17 is in another encoding"),
        (b'{"a": CANARY}', r"malformed.*byte 6"),
    ],
)
def test_the_error_says_what_is_wrong_and_where(body, words):
    with pytest.raises(Undecodable, match=words) as caught:
        decode("application/json", body)
    assert "CANARY" not in str(caught.value)
