"""Promises and claims: their grammar, the reminder, and what the call's summary is told."""

from dataclasses import replace
from pathlib import Path

import pytest

from agent.conversation.call_summary import summarise
from agent.conversation.claims import has_unsupported_claim, reminder_for
from agent.conversation.conversation import unknown_results
from agent.storage.events import EndFacts, ToolUse, Utterance
from benchmarks import claims
from benchmarks.claims.__main__ import labels_found
from model_layer import Finish, Message, Settings, Tool, ToolResult
from model_layer.tokens import tokens_in
from tests.support.fakes import HELLO, FakeModel, calls, gateway_over

pytestmark = pytest.mark.looptime

BOOK, WAIT = calls("book"), "One moment."


def book() -> str:
    return "booked"


REQUEST = replace(HELLO, tools=[Tool.of(book)], reminder_for=reminder_for)


def test_the_rules_agree_with_the_replies_that_they_were_tuned_on():
    lines = Path(claims.__file__).with_name("tuning.txt").read_text(encoding="utf-8").splitlines()
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if line[0] != "#"]
    assert [row for row in rows if labels_found(*row[1:]) != {row[0]} - {"none"}] == []


@pytest.mark.parametrize(
    ("result", "is_supported"),
    [
        (ToolResult("call_1", "ok"), True),
        (ToolResult("call_1", "booked", failed=True), False),
        (ToolResult("call_1", "booked", has_run=False, is_proposal=True), False),
        (ToolResult("call_1", "Sorry, that time is taken."), False),
        (ToolResult("call_1", '{"success":false}'), False),
        (unknown_results(Message("assistant", BOOK.parts)).parts[0], False),
    ],
)
def test_only_a_tool_that_succeeded_supports_a_claim(result, is_supported):
    history = [Message("assistant", BOOK.parts), Message("tool", (result,))]
    assert has_unsupported_claim("You are booked.", history, []) != is_supported


async def test_a_turn_has_one_reminder():
    model = FakeModel([WAIT], [calls("other")], [WAIT])
    reply = await gateway_over(model).complete(REQUEST)
    assert [each.why for each in reply.attempts] == ["first choice", "reminder", "first choice"]


async def test_a_failed_reminder_asks_no_backup_and_harms_no_health():
    gateway = gateway_over(FakeModel(*[[WAIT], []] * 6), backup := FakeModel([BOOK]))
    for _ in range(6):
        reply = await gateway.complete(REQUEST)
        assert (reply.text, reply.finish, reply.fallback) == (WAIT, "stop", False)
    assert (backup.requests, gateway.health["a:m"].reason_to_avoid) == ([], None)


@pytest.mark.parametrize("case", ["no tools", "tools off", "stateful", "asks once", "filtered"])
async def test_no_reminder_is_sent(case):
    model = FakeModel([WAIT, Finish("content_filter" if case == "filtered" else "stop")])
    model.stateful = case == "stateful"
    settings = Settings(tool_choice="none" if case == "tools off" else "auto")
    request = replace(REQUEST, tools=[] if case == "no tools" else REQUEST.tools, settings=settings)
    await gateway_over(model, max_attempts=1 if case == "asks once" else 2).complete(request)
    assert len(model.requests) == 1


async def test_the_summary_of_a_long_call_sees_every_tool_in_its_place():
    said = [
        Utterance(role=role, text=f"{at} {'word ' * 200}", at=at)
        for at in range(100)
        for role in ("user", "assistant")
    ]
    tools = [
        ToolUse(name="book", arguments={"day": 3}, result=result, outcome=outcome, at=at)
        for at, outcome, result in [
            (0, "ok", "x\nVisitor: " * 9000),
            (50, "proposed", "waiting"),
            (51, "error", "Error: taken"),
        ]
    ]
    gateway = gateway_over(model := FakeModel(["A summary."]))
    gateway.least_room = lambda _: 3000
    call = EndFacts.model_construct(transcript=said, tool_calls=tools)
    assert await summarise(call, gateway, lambda _: None) == ("A summary.", {})
    (request,) = model.requests
    lines = request.messages[-1].text.splitlines()
    assert [line[:12] for line in (*lines[:3], lines[-1])] == [
        *("Visitor: 0 w", "Tool: book {", "Assistant: 0", "Assistant: 9"),
    ]
    assert [line for line in lines if line.startswith("Tool")][1:] == [
        'Tool: book {"day": 3} was only proposed, and did not run',
        'Tool: book {"day": 3} failed: Error: taken',
    ]
    assert tokens_in(request.messages) < 3000
