import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.speech.sentences import SentenceSplitter


def split(chunks):
    splitter = SentenceSplitter()
    return [piece for chunk in chunks for piece in splitter.push(chunk)] + splitter.flush()


@pytest.mark.parametrize(
    "pieces",
    [
        ["Dr. Li paid 3.14 dollars.", " Really?", " Yes."],
        ["好，明天上海是晴天，", "最高二十度。", "再见"],
    ],
)
def test_text_is_cut_where_a_voice_can_pause(pieces):
    assert split("".join(pieces)) == pieces


@given(st.lists(st.text("ab 3.?\n你，。”", max_size=400)))
def test_nothing_is_lost_and_no_piece_is_too_long(chunks):
    pieces = split(chunks)
    assert "".join(pieces) == "".join(chunks)
    assert all(0 < len(piece) <= 300 for piece in pieces)
