"""What happens in a call is sorted into the right turns."""

import asyncio

import pytest

from agent.call.journal import Journal
from agent.orders import Order
from model_layer import Attempt, ToolCall, ToolResult
from model_layer.failover.health import Health
from model_layer.failover.lineup import Entrant
from model_layer.failover.run import Run

pytestmark = pytest.mark.looptime


async def speech_run(seconds):
    run = Run(Entrant("lab:speech", Health()[""]), "first choice", outcome="ok", spoke=True)
    await asyncio.sleep(seconds)
    run.note_progress()
    return run


async def write(journal, seconds, model="lab:big"):
    trace = journal.latest.trace
    await asyncio.sleep(seconds)
    trace(Attempt(model=model, outcome="ok", why="", first_text=seconds, duration=seconds))


async def hear(journal):
    journal.note_recognition(await speech_run(0.2))
    journal.note_utterance(asyncio.get_running_loop().time() - 0.3)


async def test_a_false_start_is_wasted_and_a_filler_is_not_the_first_audio():
    journal = Journal("lab:big", (kept := []).append)
    await hear(journal)
    await write(journal, 0.2)
    await hear(journal)
    journal.note_question("Book for two. No, three.")
    journal.note_synthesis(await speech_run(0.1))
    journal.note_audible()
    await write(journal, 3, "lab:small")
    journal.note_synthesis(await speech_run(0.1))
    journal.note_reply("Done.", interrupted=False)
    (turn,) = kept
    assert [step.wasted for step in turn.steps if step.stage == "model"] == [True, False]
    assert (turn.model, turn.fallback, turn.first_audio) == ("lab:small", True, pytest.approx(3.5))


async def test_all_that_was_begun_on_a_wrong_guess_is_wasted():
    journal = Journal("lab:big", (kept := []).append)
    await hear(journal)
    journal.note_wrong_guess()
    late_clause = await speech_run(0.1)
    await hear(journal)
    journal.note_synthesis(late_clause)
    journal.note_question("A room for next week.")
    journal.close()
    steps = sorted((step.stage, step.wasted) for step in kept[0].steps)
    assert steps == [("stt", False), ("stt", True), ("tts", True)]


async def test_a_turn_that_the_visitor_went_on_with_is_one_record():
    journal = Journal("lab:big", (kept := []).append)
    await hear(journal)
    journal.note_question("Book a table")
    await write(journal, 0.2)
    journal.note_audible()
    journal.note_continuation()
    await hear(journal)
    journal.note_question("Book a table for three.")
    await write(journal, 0.2)
    journal.note_reply("Done.", interrupted=False)
    (turn,) = kept
    assert (turn.heard, turn.interrupted) == ("Book a table for three.", False)
    assert [step.wasted for step in turn.steps if step.stage == "model"] == [True, False]


async def test_an_interrupted_turn_keeps_its_own_steps_and_its_tool():
    journal = Journal("lab:big", (kept := []).append)
    journal.note_typing()
    journal.note_question("Book it.")
    first = journal.latest
    first.trace(ToolCall("c", "book", "{}"))
    await hear(journal)
    journal.note_reply("One mo", interrupted=True)
    journal.note_question("Is it done?")
    assert kept == []
    first.trace(ToolResult("c", "booked"))
    journal.close()
    assert [(t.heard, t.reply, [(s.stage, s.outcome) for s in t.steps]) for t in kept] == [
        ("Book it.", "One mo", [("tool", "ok")]),
        ("Is it done?", None, [("stt", "ok")]),
    ]


def test_an_order_holds_only_with_the_secret_and_in_its_room():
    packet = (order := Order(kind="speak", text="你好")).signed("secret", "room")
    assert Order.verified(packet, "secret", "room") == order
    for wrong in ((packet, "other", "room"), (packet, "secret", "other"), (b"", "secret", "room")):
        assert Order.verified(*wrong) is None
