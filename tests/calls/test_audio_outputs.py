"""The agent's audio when an avatar plays it, and when nobody does."""

import asyncio
from functools import partial

import httpx
import pytest
from livekit import rtc

from tests.support.caller import call
from tests.support.recordings import decoded, sounds_in
from tests.support.stand_in import hums, says

pytestmark = pytest.mark.slow

LONG = "The first hall has bronzes. The second has maps. The third has coins from the south."
SHORT = "It is Paris, on the Seine."


def seconds_heard(exchange):
    return sum(sound.end - sound.start for sound in exchange.sounds)


async def test_an_avatar_speaks_and_is_interrupted(web, worker, lab, configure):
    face = {"plugin": "tests.support.plugins:RemoteAvatar"}
    configure(greeting="Welcome.", face=face, top={"records": {"audio": "on"}})
    lab.script("voice", hums(0.06))
    lab.script("big", says(SHORT), says(LONG), says(SHORT))
    url, _ = web(), worker()
    async with call(url, "1") as caller:
        assert not caller.agent.track_publications
        assert (await caller.type("Where is it?")).reply == SHORT
        assert seconds_heard(caller.exchange) == pytest.approx(0.06 * len(SHORT), abs=0.5)

        await caller.room.local_participant.send_text("What is there?", topic="lk.chat")
        await caller.until(lambda: "bronzes" in str(caller.exchange.captions), "the first hall")
        await caller.type("Where again?")
        await caller.until(lambda: caller.exchange.reply == SHORT, "the last answer")
        assert seconds_heard(caller.exchange) < 0.06 * len(SHORT) + 1.5
    audio = await asyncio.to_thread(httpx.get, f"{url}/api/calls/{caller.room.name}/audio")
    recorded = sounds_in(decoded(audio.content)[1], pause=0.1)
    assert sum(end - start for start, end in recorded) > 0.06 * len(f"Welcome.{SHORT}{LONG[:27]}")
    cut = lab.asked("big")[-1].texts[-2]
    assert cut.startswith("The first hall has bronzes.")
    assert "south" not in cut


async def test_a_client_that_takes_no_audio_gets_captions_and_may_listen_later(
    web, worker, lab, configure, monkeypatch
):
    monkeypatch.setattr(rtc, "RoomOptions", partial(rtc.RoomOptions, auto_subscribe=False))
    configure(greeting="")
    lab.script("big", says(SHORT))
    url, _ = web(), worker()
    async with call(url, "1") as caller:
        await caller.room.local_participant.send_text("Hello?", topic="lk.chat")
        await asyncio.sleep(1)  # the next message stops a reply that waits for a listener
        assert (await caller.type("Where is it?")).reply.endswith(SHORT)

        for publication in caller.agent.track_publications.values():
            publication.set_subscribed(True)
        await caller.until(lambda: caller.exchange.audio, "the agent's track")
        assert (await caller.type("Where again?")).sounds
