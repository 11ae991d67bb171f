import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsql.tokens import Phrase, tokenize
from tests.support.reference import holds_phrase


def finds(pattern, value):
    return pc.match_substring_regex(pa.array([value]), pattern)[0].as_py()


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("GET /api/v2?user_id=7", ["get", "api", "v2", "user", "id", "7"]),
        ("Straße ÉTÉ ΟΔΟΣ", ["straße", "été", "οδοσ"]),
        ("连接db失败", ["连", "接", "db", "失", "败"]),
        (" -> ", []),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens


@pytest.mark.parametrize(
    ("phrase", "value", "found"),
    [
        ("10.0.0.5", "from 10.0.0.5:443", True),
        ("10.0.0.5", "from 10.0.0.50", False),
        ("*edi*", "cache=REDIS", True),
        ("web-0*", "web 01", True),
        ("c?t", "c t", False),
        ("数据库", "连接数据库失败", True),
        ("数库", "连接数据库失败", False),
        ("->", "a->b", True),
        (r"\*", "ab", False),
        ("οδος", "ΟΔΟΣ", True),
    ],
)
def test_phrases(phrase, value, found):
    assert finds(Phrase(phrase).regex, value) is found


@given(st.text("ab7 -é京", min_size=1, max_size=4), st.text("aB7 _-É京\n", max_size=9))
def test_the_regex_follows_the_token_rule(phrase, value):
    assert finds(Phrase(phrase).regex, value) == holds_phrase(value, phrase)
    if value.isascii():
        assert finds(Phrase(phrase).ascii_regex, value) == holds_phrase(value, phrase)
