"""Messages typed in a room, with no room and in virtual time."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from agent.call.typed_messages import TypedMessages
from agent.text import phrases
from model_layer.tasks import TaskSet
from tests.support.fakes import FakeModel, spoken
from tests.support.roomless import roomless_call

pytestmark = pytest.mark.looptime


@asynccontextmanager
async def typing(configure):
    chain = {"primary": "a:m", "fallback": []}
    configure(chain, {"a": {"base-url": "http://127.0.0.1:1/v1"}})
    async with roomless_call(FakeModel(spoken("Noted."))) as call, aclosing(TaskSet()) as tasks:
        call.uploads = TaskSet()
        call.messages = TypedMessages(call.agent, call.uploads)
        tasks.start(call.messages.run())
        yield call


@pytest.mark.parametrize("gap", [0, 0.05, 0.12, 0.2])
async def test_a_burst_keeps_its_order_and_gets_one_answer(configure, gap):
    async with typing(configure) as call:
        for number in range(5):
            call.messages.add(str(number))
            await asyncio.sleep(gap)
        await asyncio.sleep(5)
    assert call.history == [*(("user", str(n)) for n in range(5)), ("assistant", "Noted.")]
    assert [turn.heard for turn in call.records] == list("01234")


async def test_a_flood_is_limited_and_the_visitor_is_told_once(configure):
    async with typing(configure) as call:
        for number in range(300):
            call.messages.add(str(number))
        await asyncio.sleep(20)
        assert (len(call.history), call.spoken.count(phrases.TOO_FAST["en"][-20:])) == (21, 1)
        call.messages.add("Later")
        await asyncio.sleep(5)
    assert call.history[-2:] == [("user", "Later"), ("assistant", "Noted.")]


async def test_speaking_clears_a_message_that_waits(configure):
    async with typing(configure) as call:
        call.uploads.start(asyncio.sleep(10))
        call.messages.add("What is this?")
        await call.say("What is the capital of France?", then=15)
    assert [role for role, _ in call.history].count("assistant") == 1


async def test_a_message_for_a_person_is_not_answered_when_they_hand_back_at_once(configure):
    async with typing(configure) as call:
        call.control.handover.note_presence(has_person=True)
        call.messages.add("Are you a person?")
        await asyncio.sleep(0.05)
        call.control.handover.note_presence(has_person=False)
        await asyncio.sleep(10)
        call.messages.add("Thanks")
        await asyncio.sleep(5)
    said = [text for _, text in call.history]
    assert said == ["Are you a person?", phrases.BACK_AGAIN["en"], "Thanks", "Noted."]
