"""A reply's first piece comes early, and a fault in a reply is apologised for. In virtual time."""

import asyncio
from types import SimpleNamespace

import pytest
from livekit import rtc

from agent import phrases
from agent.call.answer import Answer
from agent.speech.chain import Chain, Link
from agent.speech.interfaces import Speaker
from agent.speech.synthesis import SAMPLE_RATE
from agent.speech.voice import Voice
from tests.support.fakes import now
from tests.support.stand_in import tokens, tone

pytestmark = pytest.mark.looptime


class Noting(Speaker):
    def __init__(self):
        self.asked = []

    async def synthesize(self, text):
        self.asked.append((now(), text))
        await asyncio.sleep(0.15)
        audio = tone(0.06 * len(text))
        yield rtc.AudioFrame(audio, SAMPLE_RATE, 1, len(audio) // 2)


async def speak(text, seconds_a_token=0.05):
    """When the voice was asked for each piece, and its words."""
    (may_speak := asyncio.Event()).set()
    chain = Chain([Link("lab:voice", speaker := Noting())], probe=None)
    voice = Voice(chain, SimpleNamespace(audio=lambda _: None), may_speak, lambda: "en")
    async with voice.stream() as stream:
        for token in tokens(text):
            stream.push_text(token)
            await asyncio.sleep(seconds_a_token)
        stream.end_input()
        assert [frame async for frame in stream]
    return speaker.asked


@pytest.mark.parametrize(
    ("reply", "seconds", "first"),
    [
        ("Yes, the museum opens at nine in the morning and closes at five.", 0.1, "Yes,"),
        ("The museum opens at nine in the morning and closes at five.", 0.25, "The museum opens"),
        ("博物馆的青铜器展厅不大但是很有名。", 0.6, "博物馆的青铜器展厅不大"),
        (
            "Our small shop sells many very fine old maps showing every major road built.",
            0.6,
            "Our small shop sells many very fine old maps showing every",
        ),
    ],
)
async def test_the_first_piece_does_not_wait_for_a_comma(reply, seconds, first):
    asked = await speak(reply)
    assert asked[0] == (pytest.approx(seconds, abs=0.06), first)
    assert "".join(text for _, text in asked).replace(" ", "") == reply.replace(" ", "")


async def test_a_reply_that_comes_at_once_is_not_cut_early():
    assert [text for _, text in await speak("Yes, we open at nine.", 0)] == [
        "Yes, we open at nine."
    ]


async def test_a_fault_in_speaking_is_apologised_for(monkeypatch, caplog):
    monkeypatch.setattr("agent.speech.clauses.ClauseSplitter.push", lambda *_: 1 / 0)
    assert [text for _, text in await speak("Hello.")] == [phrases.APOLOGY["en"]]
    assert "ZeroDivisionError" in caplog.text


async def test_any_fault_in_answering_is_apologised_for(caplog):
    async def ask():
        raise KeyError("a bug")

    answer = Answer(ask, asyncio.Event(), SimpleNamespace(is_running_tools=False), lambda: "zh")
    assert phrases.APOLOGY["zh"] in [chunk async for chunk in answer.chunks()]
    assert answer.has_failed
    assert "KeyError" in caplog.text
