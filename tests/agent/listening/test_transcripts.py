"""What is kept of a recogniser's text. The transcripts are model-written."""

from types import SimpleNamespace

import pytest

from agent.listening.segment import cleaned


def project(script="simplified"):
    return SimpleNamespace(
        languages=("en", "zh"),
        script=script,
        vocabulary=("ding", "jade", "Shang dynasty", "青铜器"),
    )


@pytest.mark.parametrize(
    ("written", "script", "text"),
    [
        ("請問幾點開門？", "simplified", "请问几点开门？"),
        ("请问几点开门？", "traditional", "請問幾點開門？"),
        ("为什么在里面吃？", "traditional", "為什麼在裡面吃？"),
        ("What is 3*4*5?", "simplified", "What is 3*4*5?"),
        ("字幕由谁制作？", "simplified", "字幕由谁制作？"),
        ("[music] Thank you.", "simplified", "Thank you."),
        *(
            (noise, "simplified", "")
            for noise in (
                " you",
                "...",
                "(coughs)",
                "Thanks for watching!",
                "謝謝觀看",
                "谢谢观看，下次再见",
                "Thank you so much for watching!",
                "(music) (applause)",
                "you you you",
                "啊" * 60,
                "ご視聴ありがとうございました",
            )
        ),
    ],
)
def test_transcripts_take_the_projects_script_and_noise_is_dropped(written, script, text):
    assert cleaned(written, project(script)) == text


@pytest.mark.parametrize(
    "text",
    [
        "それではまたお会いしましょう",
        "다음 영상에서 만나요 여러분",
        "Спасибо за внимание, до новых встреч",
        "Vielen Dank fürs Zuschauen, bis bald",
        "شكرا لكم على المشاهدة والمتابعة",
        "我们下期节目再见吧",
        "I will see you all in the next one.",
    ],
)
def test_more_words_than_the_sound_can_hold_are_dropped_in_any_language(text):
    assert cleaned(text, project(), seconds=0.4) == ""
    assert cleaned(text, project(), seconds=1.5) == text


@pytest.mark.parametrize(
    ("text", "seconds", "level", "is_kept"),
    [
        ("ding, Jade, Shang dynasty, 青铜器", 0.8, -20, False),
        ("青铜器，青铜器，青铜器", 1.0, -20, False),
        ("Shang dynasty, jade", 3, -55, False),
        ("青铜器", 3, -55, False),
        ("青铜器", 0.5, -20, True),
        ("ding, Jade, Shang dynasty, 青铜器", 3, -20, True),
        ("Is it jade?", 0.6, -55, True),
    ],
)
def test_the_vocabulary_alone_needs_enough_clear_sound(text, seconds, level, is_kept):
    assert cleaned(text, project(), seconds=seconds, level=level) == (text if is_kept else "")
