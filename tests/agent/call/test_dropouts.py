"""The visitor is asked to repeat after a dropout, unless their words arrive late."""

import asyncio
import itertools

import pytest

from agent.call.dropouts import ask_after_dropouts
from agent.text import phrases
from tests.agent.call.test_true_records import QUESTION, calling

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize(
    ("packets_each_second", "late_words", "times_asked"),
    [
        ([5, 5, 0, 0, 0, 5], "", 1),
        ([5, 5, 0, 0, 0, 100], QUESTION, 0),
        ([5, 5, 0, None, None, 50], "", 0),
        ([50, 0, 50, 0, 20, 80], "", 0),
        ([0, 0, 0, 0, 0, 50], "", 0),
    ],
    ids=["lost", "late", "muted", "brief", "not started"],
)
async def test_a_dropout(configure, packets_each_second, late_words, times_asked):
    packets, total = itertools.chain(packets_each_second, itertools.repeat(5)), 0

    async def count_packets():
        nonlocal total
        if (added := next(packets)) is None:
            return None
        total += added
        return total

    async with calling(configure) as call:
        await call.say(QUESTION, then=5)
        watching = asyncio.create_task(ask_after_dropouts(call.agent, count_packets))
        await asyncio.sleep(len(packets_each_second))
        await call.say(late_words, seconds=1.5 if late_words else 0, then=15)
        watching.cancel()
    assert call.spoken.count(phrases.LOST_YOU["en"][-20:]) == times_asked
