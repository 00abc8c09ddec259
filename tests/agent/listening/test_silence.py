import asyncio

import pytest

from agent.listening.silence import SilenceWatch
from agent.text import phrases
from tests.support.fakes import now


@pytest.mark.looptime
async def test_a_silent_visitor_gets_a_check_in_and_then_a_goodbye():
    said = []

    async def say(phrase):
        said.append((round(now()), phrase))

    watch = SilenceWatch(lambda: 50 < now() < 100.5, say)
    asyncio.get_running_loop().call_later(40, watch.note_visitor)
    await watch.until_abandoned(30)
    assert said == [(30, phrases.CHECK_IN), (130, phrases.CHECK_IN), (160, phrases.GOODBYE)]
