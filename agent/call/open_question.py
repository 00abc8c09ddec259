"""The question that an earlier agent left unanswered, after a crash or a reload of the page."""

import asyncio
import itertools
from contextlib import suppress

from model_layer import Image, Message

from ..conversation.conversation import Conversation
from ..conversation.pictures import count_notes

_PICTURES_SECONDS = 3.0
_POLL_SECONDS = 0.05


async def has_open_question(conversation: Conversation) -> bool:
    """Whether an answer is owed. If it is about pictures, waits for the page to send them again."""
    if conversation.history[-1].role == "tool":
        return True
    count, words = count_notes(" ".join(each.text for each in _unanswered(conversation)))
    if not words:  # a picture alone awaits its question
        return False
    with suppress(TimeoutError):
        async with asyncio.timeout(_PICTURES_SECONDS):
            while sum(len(each.all(Image)) for each in conversation.history) < count:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
    return bool(_unanswered(conversation))


def _unanswered(conversation: Conversation) -> list[Message]:
    """The visitor's messages since the last reply. A tool call is not a reply."""
    latest = itertools.takewhile(
        lambda each: each.role != "assistant" or not each.text, reversed(conversation.history)
    )
    return [each for each in latest if each.role == "user"]
