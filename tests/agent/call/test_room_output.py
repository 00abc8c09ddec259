"""The agent's voice reaches the room whole and on time, and the echo check gets a true copy."""

import asyncio
import random
from contextlib import asynccontextmanager

import numpy as np
import pytest
from livekit import rtc

from agent.call.room_output import RoomOutput
from model_layer.failover import now

pytestmark = pytest.mark.looptime

RATE, STEP = 24_000, 240
MICROPHONE_FRAME = bytes(2 * 1024)


class Source:
    """Like LiveKit's: audio reaches its queue a moment late, and leaves it 10 ms at a time."""

    def __init__(self):
        self.queue, self.played, self.calls = [], [], 0

    async def capture_frame(self, frame):
        await asyncio.sleep(0.001)
        self.queue += frame.data.tolist()
        self.calls += 1

    def clear_queue(self):
        self.queue.clear()

    async def aclose(self):
        pass

    async def run(self):
        while True:
            await asyncio.sleep(STEP / RATE)
            if len(self.queue) >= STEP:
                self.played += self.queue[:STEP]
                del self.queue[:STEP]


@asynccontextmanager
async def playing():
    output = RoomOutput(source := Source())
    tasks = [asyncio.create_task(each.run()) for each in (output, source)]
    try:
        yield output, source
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def ramp(seconds):
    return [1 + index // 4 for index in range(round(seconds * RATE))]


async def send(output, samples):
    audio = np.array(samples, np.int16).tobytes()
    await output.capture_frame(rtc.AudioFrame(audio, RATE, 1, len(samples)))


async def test_a_speech_starts_at_once_and_plays_with_no_gap_in_few_calls():
    async with playing() as (output, source):
        starts, began = [], now()
        output.on("playback_started", lambda _: starts.append(now() - began))
        await send(output, ramp(4))
        output.flush()
        ending = await output.wait_for_playout()
        assert now() - began == pytest.approx(4, abs=0.01)
        await asyncio.sleep(0.02)
    assert (starts, ending.interrupted, ending.playback_position) == ([0], False, 4)
    assert (source.played, source.calls) == (ramp(4), 4)


@pytest.mark.parametrize("seed", range(10))
async def test_pauses_and_pieces_of_any_size_lose_nothing(seed):
    rng, speech, sent, pauses = random.Random(seed), ramp(3.0037), 0, 0
    async with playing() as (output, source):
        while sent < len(speech):
            await send(output, speech[sent : (sent := sent + rng.randint(1, 20_000))])
            await asyncio.sleep(rng.uniform(0, 0.5))
            if rng.random() < 0.4:
                output.pause()
                await asyncio.sleep(0.005)
                heard, pauses = len(source.played), pauses + 1
                await asyncio.sleep(rng.uniform(0, 2))
                assert len(source.played) == heard
                output.resume()
        output.flush()
        await output.wait_for_playout()
        await asyncio.sleep(0.02)
    assert set(source.played) - {0} == set(speech)
    assert len(source.played) <= len(speech) + (pauses + 1) * 0.04 * RATE
    assert not source.queue


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize("after", [0, 0.0005, 0.5005, 1.3])
async def test_nothing_of_a_stopped_speech_is_heard_later(after, is_paused):
    async with playing() as (output, source):
        await send(output, ramp(3))
        await asyncio.sleep(after)
        if is_paused:
            output.pause()
        output.clear_buffer()
        ending = await output.wait_for_playout()
        output.resume()
        await send(output, [-1] * RATE)
        output.flush()
        assert not (await output.wait_for_playout()).interrupted
        await asyncio.sleep(2)
    assert ending.interrupted
    assert ending.playback_position == pytest.approx(after, abs=0.03)
    assert source.played.index(-1) / RATE == pytest.approx(after, abs=0.03)
    assert source.played[source.played.index(-1) :] == [-1] * RATE


async def test_the_copy_keeps_step_with_a_microphone_whose_frames_are_late():
    async with playing() as (output, _):
        began, copies = now(), []
        await send(output, ramp(2.5))
        for number in range(1, 51):
            await asyncio.sleep(began + 0.064 * number + 0.3 * (number == 20) - now())
            copies.append(output.played_during(MICROPHONE_FRAME))
    assert {len(copy) for copy in copies} == {len(MICROPHONE_FRAME)}
    copy = np.frombuffer(b"".join(copies), np.int16)
    assert np.abs(copy[:40_000] - np.arange(40_000) * 1.5 / 4).max() <= 2
    assert not copy[40_001:].any()


async def test_the_copy_catches_up_after_the_microphone_was_away():
    async with playing() as (output, _):
        began, copy = now(), b""
        for number in range(40):
            await asyncio.sleep(2 if number == 5 else 0.064)
            copy += output.played_during(MICROPHONE_FRAME)
        assert len(copy) / 32_000 == pytest.approx(now() - began, abs=0.001)
