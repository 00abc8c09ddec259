"""Recording the stock phrases, in virtual time."""

import asyncio
from types import SimpleNamespace

import pytest
from livekit import rtc

from agent.phrases import APOLOGY, NOT_HEARD
from agent.speech.chain import Chain, Link
from agent.speech.interfaces import Speaker
from agent.speech.phrasebook import Phrasebook
from agent.speech.synthesis import SAMPLE_RATE
from model_layer import TransientError
from model_layer.failover.health import Health
from tests.support.fakes import now

pytestmark = pytest.mark.looptime

AUDIO = b"\x01\x02" * 100


class SlowSpeaker(Speaker):
    """Takes 4 s over a phrase, and notes when it worked on each."""

    def __init__(self, error=None):
        self.error, self.work = error, []

    async def synthesize(self, text):
        began = now()
        try:
            await asyncio.sleep(4)
        finally:
            self.work.append((text, pytest.approx((began, now()), abs=0.11)))
        if self.error:
            raise self.error
        yield rtc.AudioFrame(AUDIO, SAMPLE_RATE, 1, len(AUDIO) // 2)


def phrasebook(is_idle, health=None, **speakers):
    links = [Link(f"{provider}:voice", speaker) for provider, speaker in speakers.items()]
    project = SimpleNamespace(tts=list(speakers), language=None)
    return Phrasebook(project, Chain(links, probe=None, health=health or Health()), is_idle)


def around_a_turn():
    """The visitor speaks from 1 s, and is answered until 10 s."""
    return not 1 <= now() < 10


async def test_a_local_voice_gives_way_to_a_turn_and_starts_again_after_it():
    book = phrasebook(around_a_turn, local=(voice := SlowSpeaker()))
    await book.prepare("zh")
    assert voice.work == [
        (APOLOGY["zh"], (0, 1)),
        (APOLOGY["zh"], (10, 14)),
        (NOT_HEARD["zh"], (14, 18)),
        (APOLOGY["en"], (18, 22)),
        (NOT_HEARD["en"], (22, 26)),
    ]
    assert book.audio(APOLOGY["zh"]) == AUDIO


async def test_a_hosted_voice_records_during_a_turn():
    book = phrasebook(around_a_turn, hosted=(voice := SlowSpeaker()))
    await book.prepare("en")
    assert voice.work[:2] == [(APOLOGY["en"], (0, 4)), (NOT_HEARD["en"], (4, 8))]


async def test_the_next_call_records_only_what_this_one_left():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(
            phrasebook(lambda: True, local=(voice := SlowSpeaker())).prepare("en"), 9
        )
    assert voice.work[-1] == (APOLOGY["zh"], (8, 9))

    book = phrasebook(lambda: True, local=(voice := SlowSpeaker()))
    assert book.audio(APOLOGY["en"]) == AUDIO
    await book.prepare("en")
    assert [text for text, _ in voice.work] == [APOLOGY["zh"], NOT_HEARD["zh"]]


async def test_a_backup_records_what_a_broken_local_voice_cannot():
    book = phrasebook(
        lambda: True, local=SlowSpeaker(TransientError("reset")), hosted=SlowSpeaker()
    )
    await book.prepare("en")
    assert book.audio(NOT_HEARD["zh"]) == AUDIO


async def test_a_backup_takes_over_once_a_turn_has_found_the_local_voice_ill():
    health = Health(strikes=1)
    book = phrasebook(around_a_turn, health, local=SlowSpeaker(), hosted=(backup := SlowSpeaker()))
    asyncio.get_running_loop().call_later(3, health["local:voice"].strike, "it hung")
    await book.prepare("en")
    assert backup.work[0] == (APOLOGY["en"], (3, 7))


async def test_a_local_voice_with_no_backup_is_waited_for_through_a_short_illness():
    health = Health(strikes=1)
    book = phrasebook(around_a_turn, health, local=SlowSpeaker())
    asyncio.get_running_loop().call_later(3, health["local:voice"].strike, "a reset")
    asyncio.get_running_loop().call_later(5, health["local:voice"].succeed)
    await book.prepare("en")
    assert book.audio(APOLOGY["en"]) == book.audio(NOT_HEARD["zh"]) == AUDIO
