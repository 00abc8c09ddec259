"""A project's tool runs once, only if its call is stored, and to its end."""

import asyncio
from contextlib import aclosing, asynccontextmanager, suppress

import pytest

from agent import Call
from agent.config import load_config
from agent.conversation import TypedChat
from agent.storage.sql import execute
from agent.storage.store import LocalStore, WriteResult, Written
from model_layer import ToolResult, TransientError
from tests.support.fakes import FakeModel, calls, spoken
from tests.support.roomless import roomless_call
from tests.support.stand_in import calling, says, tone

RUNS = []
BOOK = calls("book", '{"people": 2}')


async def book(call: Call, people: int, seconds: float = 0, say: str = "") -> str:
    """Book a table."""
    RUNS.append(call.idempotency_key)
    await asyncio.sleep(seconds)
    if say:
        call.say(say)
    return "booked"


@pytest.fixture(autouse=True)
def configure(configure):
    def write(primary="a:m", **tool):
        chain = {"primary": primary, "fallback": [], "max-attempts": 1}
        tools = [{"function": f"{__name__}:book", "timeout": "60s"} | tool]
        configure(chain, {"a": {"base-url": "http://127.0.0.1:1/v1"}}, tools=tools)

    RUNS.clear()
    write()
    return write


def results_in(history):
    return [result for message in history for result in message.all(ToolResult)]


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("reply", "runs"),
    [
        (spoken("It is booked, and here is a long story about our tables. " * 6), 1),
        ([TransientError("503")], 1),
        (spoken("Booked."), 2),
    ],
    ids=["interrupted", "failed", "answered"],
)
async def test_in_a_room_a_call_runs_again_only_after_an_answer(reply, runs):
    model = FakeModel(["Let me book that. ", BOOK], reply)
    async with roomless_call(model) as call:
        await call.say("Book a table for two.", then=9)
        model.scripts = [lambda r: spoken("Done.") if r.messages[-1].role == "tool" else [BOOK]]
        await call.say("Please book a table for two.", then=9)
    assert call.history[-1] == ("assistant", "Done.")
    assert (len(RUNS), len(set(RUNS))) == (runs, runs)


@pytest.mark.looptime
@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("before", [[], ["Let me see. "]], ids=["silent", "after words"])
async def test_the_wait_for_a_tools_own_words_is_recorded(is_cached, before):
    slow = calls("book", '{"people": 2, "seconds": 6, "say": "It is booked."}')
    async with roomless_call(FakeModel([*before, slow])) as call:
        if is_cached:
            call.live.phrase_cache._audio["It is booked."] = tone(1)
        await call.say("Book a table for two.", then=12)
    assert call.records[-1].reply.endswith("It is booked.")
    assert call.records[-1].first_audio == pytest.approx(1 if before else 7, abs=1)


@pytest.mark.looptime
async def test_a_repeatable_tool_runs_again(configure):
    configure(repeatable=True)
    async with roomless_call(FakeModel([BOOK], [BOOK], spoken("Done."))) as call:
        await call.say("Book a table for two.", then=9)
    assert len(RUNS) == 2


@pytest.mark.looptime
@pytest.mark.parametrize("result", [None, WriteResult.FAILED], ids=["stalled", "failed"])
async def test_a_tool_waits_for_a_store_that_works_but_a_built_in_one_does_not(result):
    def broken(*_, **__):
        written = Written()
        if result:
            written.set_result(result)
        return written

    def again(_):
        del call.store.append
        return [BOOK]

    model = FakeModel([BOOK], [calls("read_more", '{"id": "x", "offset": 0}')], again, ["Done."])
    async with roomless_call(model) as call:
        call.store.append = broken
        await call.say("Book a table for two.", then=15)
    refused, read, booked = results_in(call.conversation.history)
    assert (refused.has_run, "try again later" in refused.text) == (False, True)
    assert (read.has_run, booked.text, len(RUNS)) == (True, "booked", 1)
    steps = [step for step in call.records[0].steps if step.name == "book"]
    assert [(step.outcome, "not run" in step.result) for step in steps] == [
        ("error", True),
        ("ok", False),
    ]


@pytest.mark.looptime
async def test_a_slow_tool_finishes_after_a_hang_up():
    async with roomless_call(FakeModel([calls("book", '{"people": 2, "seconds": 40}')])) as call:
        await call.say("Book a table for two.", then=6)
    assert [result.text for result in results_in(call.conversation.history)] == ["booked"]
    assert [step.outcome for step in call.records[0].steps if step.stage == "tool"] == ["ok"]


@asynccontextmanager
async def typed_chat():
    async with aclosing(LocalStore()) as store, aclosing(TypedChat(load_config(), store)) as chat:
        yield chat, store


async def answered(chat, session=None):
    turn = await chat.say(chat.config.project(), "Book it", session)
    return turn, [event async for event in turn.events()][-1]


async def test_a_tool_finishes_after_its_client_has_left_and_the_chat_closes(
    configure, lab, monkeypatch
):
    monkeypatch.setattr("agent.conversation.assistant._CLOSING_SECONDS", 0.1)
    configure("lab:big")
    lab.script("big", calling("book", people=2, seconds=0.4))
    async with typed_chat() as (chat, store):
        session = await chat.issue_session(chat.config.project(), {})
        answering = asyncio.create_task(answered(chat, session))
        while not RUNS:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        answering.cancel()
        with suppress(asyncio.CancelledError):
            await answering
        await chat.aclose()
        assert [each.text for each in results_in(await store.history("1", session))] == ["booked"]


async def test_with_a_full_disk_there_is_an_answer_but_no_tool_and_no_session(configure, lab):
    configure("lab:big")
    lab.script("big", calling("book", people=2), says("Please try later."))
    async with typed_chat() as (chat, store):
        for statement in (
            "CREATE TABLE ballast (bytes)",
            "CREATE TRIGGER needs_space BEFORE INSERT ON messages"
            " BEGIN INSERT INTO ballast VALUES (zeroblob(1000000)); END",
            "PRAGMA max_page_count = 1",
        ):
            await store.conversations.database.write(execute, statement)
        turn, reply = await answered(chat)
    assert (reply.text, RUNS) == ("Please try later.", [])
    assert turn.session is None
