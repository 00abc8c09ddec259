"""The records say what the visitor really got."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from livekit import rtc

from agent.text import phrases
from model_layer import Fault
from tests.support.fakes import FakeModel, spoken
from tests.support.roomless import roomless_call

pytestmark = pytest.mark.looptime

QUESTION = "What is the capital of France?"


@asynccontextmanager
async def calling(configure):
    configure({"primary": "a:m", "fallback": []}, {"a": {"base-url": "http://127.0.0.1:1/v1"}})
    async with roomless_call(FakeModel(spoken("It is Paris."))) as call:
        yield call


async def test_speech_that_no_recogniser_heard_is_a_failed_turn(configure):
    async def broken(*_):
        raise OSError("it is down")
        yield

    async with calling(configure) as call:
        call.recogniser.transcribe = broken
        await call.say(QUESTION, then=10)
    assert [(turn.source, turn.failed, turn.unheard) for turn in call.records[:1]] == [
        ("speech", True, True)
    ]


async def test_a_reply_that_no_voice_spoke_is_a_failed_turn(configure):
    async with calling(configure) as call:
        call.agent.speaker.chain.links[0].fault = Fault("status", status=500)
        await call.say(QUESTION, then=10)
    (turn,) = call.records
    assert (turn.failed, turn.unspoken, turn.model, turn.first_audio) == (True, True, "a:m", None)


async def test_a_voice_that_never_stops_is_cut_off(configure):
    seconds = []

    async def endless(_):
        while True:
            seconds.append(1)
            yield rtc.AudioFrame(b"\0\x10" * 24_000, 24_000, 1, 24_000)
            await asyncio.sleep(0.001)

    async with calling(configure) as call:
        call.voice.synthesize = endless
        await call.say(QUESTION, then=30)
    assert (call.records[0].unspoken, len(seconds) < 15) == (True, True)


async def test_an_operators_text_is_marked_and_so_is_one_that_was_dropped(configure):
    async with calling(configure) as call:
        for text in ("We close in ten minutes, so please finish your order now.", "Thank you."):
            call.agent.say_for_operator(text)
        await asyncio.sleep(1)
        call.agent.stop_speaking()
        await asyncio.sleep(2)
        call.agent.say_for_operator("Goodbye.")
        await asyncio.sleep(5)
    fates = {turn.operator_text[:5]: (bool(turn.reply), turn.interrupted) for turn in call.records}
    assert fates == {"We cl": (True, True), "Thank": (False, True), "Goodb": (True, False)}


@pytest.mark.parametrize("speaks", [False, True])
async def test_after_a_takeover_only_a_visitor_who_was_not_heard_is_asked_again(configure, speaks):
    async with calling(configure) as call:
        speaking = asyncio.create_task(call.say(QUESTION if speaks else "", then=10))
        await asyncio.sleep(1)
        await call.agent.ask_to_repeat()
        await speaking
    assert (phrases.LOST_YOU["en"][-20:] in call.spoken) != speaks
