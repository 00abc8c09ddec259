"""A reply's first piece comes early, and a fault in a reply is apologised for. In virtual time."""

import asyncio
import operator
from types import SimpleNamespace

import pytest

from agent.speaking.speaker import Speaker, StockPhrase
from agent.speech_services.chain import Chain, Link
from agent.storage.timeline import Timeline
from agent.text import phrases
from model_layer import Fault
from model_layer.output.words import WholeWords
from tests.support.roomless import Humming
from tests.support.stand_in import tokens

pytestmark = pytest.mark.looptime


async def speak(text, seconds_a_token=0.05, *, then=(), **link):
    """When the voice was asked for each piece, and its words."""
    chain = Chain([Link("lab:voice", speaker := Humming(), **link)], probe=None)
    cache = SimpleNamespace(audio=lambda _: None, words_for=operator.getitem)
    texts = asyncio.Queue()

    async def write():
        words = WholeWords(opens_reply=True)  # as the gateway sends them
        for token in tokens(text):
            if whole := words.feed(token):
                texts.put_nowait(whole)
            await asyncio.sleep(seconds_a_token)
        for each in then or [words.flush()]:
            texts.put_nowait(each)
        texts.put_nowait(None)

    writing = asyncio.create_task(write())
    sounds = Speaker(chain, cache, lambda: "en", Timeline("text", "")).speak(texts)
    assert [each async for each in sounds if isinstance(each, bytes)]
    await writing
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


async def test_an_english_voice_alone_says_the_words_around_a_chinese_name():
    asked = await speak("Room 204 shows the 走马灯 lantern.", 0, language="en")
    assert [text for _, text in asked] == ["Room 204 shows the lantern."]


async def test_a_slow_clause_keeps_its_voice_while_earlier_audio_plays():
    links = [Link("lab:voice", Humming()), Link("lab:backup", backup := Humming())]
    cache, texts = SimpleNamespace(audio=lambda _: None), asyncio.Queue()
    for text in ("The museum opens at nine. ", "It closes at five.", None):
        texts.put_nowait(text)
    speaker = Speaker(Chain(links, probe=None), cache, lambda: "en", Timeline("text", ""))
    async for _ in speaker.speak(texts):
        links[0].fault = Fault("slow", seconds=0.7)
    assert (len(links[0].service.asked), backup.asked) == (2, [])


async def test_a_fault_in_speaking_is_apologised_for(monkeypatch, caplog):
    monkeypatch.setattr("agent.speaking.clauses.ClauseSplitter.push", lambda *_: 1 / 0)
    assert [text for _, text in await speak("Hello.")] == [phrases.APOLOGY["en"]]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("seconds_a_token", [0, 2])
@pytest.mark.parametrize(
    ("cut", "spoken"),
    [("Yes. It is $15", ["Yes."]), ("Hi, at 3 p", ["Hi,"]), ("Unfortun", []), ("In 博物", [])],
)
async def test_an_apology_follows_no_word_that_may_have_been_cut(cut, spoken, seconds_a_token):
    asked = await speak(cut, seconds_a_token, then=[StockPhrase(f" {phrases.APOLOGY['en']}")])
    assert [text for _, text in asked] == [*spoken, phrases.APOLOGY["en"]]
