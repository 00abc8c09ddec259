"""The records say what the visitor really got."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from livekit import rtc

from agent.conversation import events
from agent.text import phrases
from model_layer import Fault, TransientError
from tests.support.fakes import FakeModel, calls, spoken
from tests.support.roomless import roomless_call

pytestmark = pytest.mark.looptime

QUESTION = "What is the capital of France?"
LONG = "The first hall has bronzes. The second has maps. The third has coins from the south."


async def book() -> str:
    """Book a table."""
    await asyncio.sleep(9)
    return "booked"


def wasted(turn, stage):
    return [step.wasted for step in turn.steps if step.stage == stage]


@asynccontextmanager
async def calling(configure, *models, **project):
    providers = {prefix: {"base-url": "http://127.0.0.1:1/v1"} for prefix in "ab"}
    chain = {"primary": "a:m", "fallback": ["b:m"] if models[1:] else [], "max-attempts": 1}
    configure(chain, providers, **project)
    async with roomless_call(*models or [FakeModel(spoken("It is Paris."))]) as call:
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
        call.voices.links[0].fault = Fault("status", status=500)
        await call.say(QUESTION, then=10)
    (turn,) = call.records
    assert (turn.failed, turn.unspoken, turn.model, turn.first_audio) == (True, True, "a:m", None)
    assert call.all(events.Notice) == [events.Notice("no_voice")]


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
            call.agent.say(text, is_operators=True)
        await asyncio.sleep(1)
        call.agent.player.stop()
        await asyncio.sleep(2)
        call.agent.say("Goodbye.", is_operators=True)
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


async def test_a_false_start_is_wasted_and_a_filler_is_not_the_first_audio(configure):
    primary = FakeModel(spoken("It is a city."), [TransientError("down")])
    async with calling(configure, primary, FakeModel(spoken("Paris.", after=4))) as call:
        await call.say("I would like to know the", then=1.1)
        ended = await call.say("capital of France.", then=10)
    (turn,) = call.records
    assert wasted(turn, "model") == [True, True, False]
    assert wasted(turn, "tts") == [True, False, False]  # the false start, the filler, the answer
    assert (turn.model, turn.fallback) == ("b:m", True)
    assert call.loudspeaker.sounded_at[0] - ended < 4 < turn.first_audio < 5


async def test_a_transcript_is_wasted_if_the_visitor_goes_on_at_once(configure):
    async with calling(configure) as call:
        await call.say("A room for", then=0.35)
        await call.say("A room for next week.", then=6)
    assert wasted(call.records[0], "stt") == [True, False]


async def test_a_turn_that_the_visitor_went_on_with_is_one_record(configure):
    async with calling(configure, FakeModel(spoken(LONG), spoken("Madrid."))) as call:
        await call.say(QUESTION, then=1)
        await call.say("And of Spain?", then=8)
    (turn,) = call.records
    assert (turn.heard, turn.interrupted) == (f"{QUESTION} And of Spain?", False)
    assert wasted(turn, "model") == [True, False]


async def test_an_interrupted_turn_keeps_its_own_steps_and_its_tool(configure):
    model = FakeModel(["One moment, while I look. ", calls("book")], spoken("It is."))
    async with calling(configure, model, tools=[f"{__name__}:book"]) as call:
        call.input.add_text("Book it.")
        await asyncio.sleep(1)
        await call.say("Is it done by now?")
        assert call.records == []
        await asyncio.sleep(12)
    first, second = call.records
    assert (first.heard, first.reply, first.interrupted) == ("Book it.", "One moment, while", True)
    assert [
        (step.stage, step.outcome) for step in first.steps if step.stage in ("stt", "tool")
    ] == [("tool", "ok")]
    assert (second.heard, wasted(second, "stt"), wasted(second, "tool")) == (
        "Is it done by now?",
        [False],
        [],
    )


@pytest.mark.parametrize("gap", [0, 0.1], ids=["written first", "audible first"])
async def test_a_reply_is_kept_while_it_plays_in_case_the_agent_dies(configure, gap):
    async with calling(configure, FakeModel(spoken(LONG, gap=gap))) as call:
        await call.say(QUESTION, then=3.5)
        partial = [update.turn for update in call.store.updates if update.turn]
        assert (partial[0].reply, partial[-1].reply) == (None, LONG)
        assert all(each.is_partial for each in partial)
    (turn,) = call.records
    assert (turn.id, turn.interrupted) == (partial[-1].id, True)
    assert LONG.startswith(turn.reply)
    assert 20 < len(turn.reply) < 60


@pytest.mark.parametrize(
    ("text", "reason", "wait"),
    [
        ("What time is it in London?", "words", 0.44),
        ("My telephone number is 4 1 5", "dictation", 1.6),
    ],
)
async def test_a_turn_records_why_it_was_answered_when_it_was(text, reason, wait):
    async with roomless_call(FakeModel(spoken("Yes.")), FakeModel()) as call:
        await call.say(text, seconds=2, then=5)
    (turn,) = call.records
    assert (turn.wait_reason, turn.finished_chance > 0.5) == (reason, wait < 1)
    figures = turn.speech_seconds, turn.planned_wait, turn.confirmed
    assert figures == pytest.approx((2, wait, wait), abs=0.15)
