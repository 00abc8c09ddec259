"""A question that was only half a sentence is taken back, in memory and in the store."""

from contextlib import aclosing
from types import SimpleNamespace

import pytest

from agent.conversation.conversation import Conversation
from agent.conversation.pictures import checked_picture
from agent.storage.store import LocalStore
from model_layer import Message, ToolCall, ToolResult
from tests.support.pictures import PNG

EARLIER = [Message.user("Hello"), Message.assistant("Hi")]
SEARCH = [
    Message("assistant", (ToolCall("c", "search_knowledge", "{}"),)),
    Message("tool", (ToolResult("c", "Open at nine."),)),
]
PICTURE = Message("user", (checked_picture(PNG),))


@pytest.mark.parametrize(
    ("later", "left"),
    [
        ([Message.user("When do")], []),
        ([Message.user("When do"), *SEARCH], []),
        ([PICTURE, Message.user("What is"), *SEARCH, PICTURE], [PICTURE, PICTURE]),
        ([], []),
    ],
)
async def test_a_question_is_taken_back_with_its_search_but_not_its_pictures(later, left):
    assistant = SimpleNamespace(
        project=SimpleNamespace(id="1", language="en", languages={}),
        tasks=SimpleNamespace(start=lambda work: work.close()),
    )
    async with aclosing(LocalStore()) as store:
        conversation = Conversation(assistant, store, "s", [])
        conversation.add(*EARLIER, *later)
        await conversation.take_back_question()
        assert conversation.history == EARLIER + left
        stored = await store.history("1", "s")
        assert (stored[:2], len(stored)) == (EARLIER, 2 + len(left))
