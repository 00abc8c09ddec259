"""The learned end of a turn. The sentences are model-written, and are not in its training data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.listening.end_of_turn import WAITS, WEIGHTS, EndOfTurnModel, Waiting
from agent.loadtest.questions import CLIPS
from benchmarks.people.dataset import Dataset
from benchmarks.people.offline import decisions

MODEL = EndOfTurnModel.load()


def vowel(*pitches):
    """Two seconds of a buzz whose pitch moves through these values."""
    pitch = np.interp(np.arange(32_000), np.linspace(0, 32_000, len(pitches)), pitches)
    return (6000 * (np.cumsum(pitch / 16_000) % 1 - 0.5)).astype(np.int16).tobytes()


@pytest.mark.parametrize(
    ("whole", "cut_off"),
    [
        ("Do you have a room with a sea view?", "Do you have a room with a."),
        ("how much does the tour cost", "how much does the"),
        ("Please cancel my booking for Friday.", "Please cancel my booking and, um."),
        ("My number is 555 010 0142.", "My number is 555."),
        ("可以带狗吗", "可以带"),
        ("請問幾點開門？", "請問幾。"),
        ("我想买一件衣服。", "我想买一。"),
        ("我的电话是13800138000", "我的电话是幺三八。"),
    ],
)
def test_a_whole_turn_is_told_from_its_beginning(whole, cut_off):
    assert MODEL.odds_of_words(cut_off) < min(0, MODEL.odds_of_words(whole) - 1)


@pytest.mark.parametrize(
    "text", ["uh no the boiler is leaking", "yes and could you send a plumber", "is there a sauna"]
)
def test_an_answer_on_an_unseen_subject_is_whole(text):
    assert MODEL.odds_of_words(text, was_asked=True) > 0.7


def test_the_way_a_recogniser_writes_a_word_changes_nothing():
    assert MODEL.odds("OK, at 10 a.m.", b"") == MODEL.odds("okay at 10 am", b"")


def test_an_earlier_pause_slows_only_the_turns_that_sound_no_more_finished():
    def waits(pauses, misleading):
        (waiting := Waiting(WAITS["normal"])).note_turn(pauses, misleading)
        return [waiting.before_answering(odds) for odds in (-2, 1.5, 4)]

    unfinished, likely, certain = waits([], [])
    assert unfinished < 2
    assert waits([2], []) == pytest.approx([2.2, likely, certain])
    assert waits([2], [2]) == pytest.approx([2.2, 2.2, certain])


def test_only_a_mark_of_breaking_off_counts():
    plain = MODEL.odds("can i get a table", b"")
    assert MODEL.odds("Can I get a table?", b"") == MODEL.odds("CAN I GET A TABLE.", b"") == plain
    assert MODEL.odds("Can I get a table...", b"") < plain - 2


@pytest.mark.parametrize("answer", ["Saturday", "By train", "周六", "Wang Li"])
def test_a_few_words_finish_an_answer_to_a_question(answer):
    assert MODEL.odds_of_words(answer, was_asked=True) > max(0.7, MODEL.odds_of_words(answer))


@pytest.mark.parametrize(
    "text", ["Ich hätte gern einen Kaffee", "コーヒーをください", "Сколько стоит"]
)
def test_in_an_unknown_language_the_tone_decides(text):
    level, falling = vowel(150, 150), vowel(*[150] * 6, 95)
    assert MODEL.odds_of_words(text) == 0
    assert MODEL.odds(text, level) < 0 < MODEL.odds(text, falling)


@given(st.text(max_size=60), st.binary(max_size=3000), st.sampled_from([*WAITS.values()]))
def test_any_input_gives_a_wait_within_the_projects_bounds(text, audio, waits):
    odds, waiting = MODEL.odds(text, audio * 2), Waiting(waits)
    assert waits.shortest <= waiting.before_answering(odds) <= waiting.before_tools(odds)
    assert waits.before_tools <= waiting.before_tools(odds) <= waits.longest


def test_the_weights_are_small_and_hold_only_numbers():
    assert WEIGHTS.stat().st_size < 1_000_000
    with np.load(WEIGHTS) as saved:
        assert all(saved[name].dtype.kind in "fiub" for name in saved)


def test_any_folder_of_recordings_can_be_split_and_scored():
    parts = [{x.name for x in Dataset(CLIPS, part).recordings()} for part in ("tuning", "held-out")]
    assert (parts[0] & parts[1], len(parts[0] | parts[1])) == (set(), 10)
    assert "| 10 recordings | " in decisions(Dataset(CLIPS, "all"), MODEL)
