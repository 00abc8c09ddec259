"""A recording of a real room, from a worker that reaches the store only through the web server."""

import asyncio

import httpx
import pytest
from livekit import rtc

from agent.text import phrases
from tests.calls.test_operation import jobs_of, taken_over
from tests.support.audio import clip
from tests.support.caller import call
from tests.support.recordings import beep, decoded, pitch, sounds_in
from tests.support.stand_in import says

pytestmark = pytest.mark.slow


async def speak_as_staff(given, seconds):
    await (room := rtc.Room()).connect(given["url"], given["token"])
    source = rtc.AudioSource(16_000, 1, 5000)
    await room.local_participant.publish_track(
        rtc.LocalAudioTrack.create_audio_track("staff", source),
        rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE),
    )
    samples = beep(1, seconds, pitch=900)
    await source.capture_frame(rtc.AudioFrame(samples.tobytes(), 16_000, 1, len(samples)))
    await asyncio.sleep(seconds + 1.5)
    await room.disconnect()
    await source.aclose()


async def test_each_side_is_at_its_turns_time_across_a_killed_job(
    web, worker, lab, configure, monkeypatch, tmp_path
):
    configure(top={"records": {"audio": "on"}})
    lab.script("big", says("It is Paris."))
    monkeypatch.setenv("NEVERMUTE_WEB_URL", url := web())
    monkeypatch.setenv("NEVERMUTE_DATA_DIR", str(tmp_path / "another-machine"))
    running = worker()
    async with call(url, "1") as caller, httpx.AsyncClient(base_url=url, timeout=30) as http:
        record = f"/api/calls/{caller.room.name}"
        await caller.say(clip("en_capital"))
        await asyncio.sleep(2.5)  # as much as a killed job can lose
        await taken_over(caller, lambda: [job.kill() for job in jobs_of(running)])
        await caller.until(lambda: phrases.LOST_YOU["en"] in caller.exchange.reply, "the agent")
        await caller.until(lambda: caller.is_idle, "silence")
        await caller.say(clip("en_capital"))
        await speak_as_staff((await http.post(f"{record}/join")).json(), seconds=1)
        await asyncio.sleep(2.5)
        stored, audio = (await http.get(record)).json(), await http.get(f"{record}/audio")

    said = " ".join(each.body["input"] for each in lab.asked("voice"))
    assert said.count(phrases.RECORDED["en"]) == 1
    visitor, agent = decoded(audio.content)
    questions, answers = sounds_in(visitor, pause=1), sounds_in(agent)
    turns = [turn for turn in stored["turns"] if turn["source"] == "speech"]
    assert len(turns) == len(questions) == 2
    assert answers[0][1] < questions[0][0]  # the notice
    for turn, (_, last_word) in zip(turns, questions, strict=True):
        at = turn["at"] - stored["audio_began"]
        assert last_word == pytest.approx(at, abs=0.3)
        reply = next(start for start, _ in answers if start > at)
        assert reply == pytest.approx(at + turn["first_audio"], abs=0.15)
    assert 900 in [round(pitch(agent, *sound), -2) for sound in answers]
