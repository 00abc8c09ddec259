"""What a call records, and when, with no room and in virtual time."""

import asyncio
import random
from contextlib import aclosing, asynccontextmanager

import numpy as np
import pytest

from agent.call.recorder import Recorder
from agent.call.telephone import Keys, greet_whoever_answered
from agent.conversation import events
from agent.storage.recordings import opus
from agent.storage.recordings.parts import Part
from agent.storage.recordings.rows import AudioBegan
from agent.storage.recordings.sending import Outbox
from agent.text import phrases
from model_layer.tasks import TaskSet
from tests.support.fakes import FakeModel, now, spoken
from tests.support.recordings import beep, decoded, sounds_in
from tests.support.roomless import Notes, roomless_call
from tests.support.stand_in import tone

pytestmark = pytest.mark.looptime

NOTICE = phrases.RECORDED["en"]


class Kept(list):
    """The parts that have been sent."""

    async def send(self, _call, part, content):
        self.append((part, content))
        return True

    @property
    def sides(self):
        whole = Part.new(first := self[0][0].first, self[-1][0].end - first)
        return decoded(opus.join(whole, self)[: -whole.peak_bytes])


@pytest.fixture(autouse=True)
def configure(configure):
    def write(**project):
        chain = {"primary": "a:m", "fallback": []}
        configure(chain, {"a": {"base-url": "http://127.0.0.1:1/v1"}}, **project)

    write()
    return write


@asynccontextmanager
async def recorded_call(**options):
    kept = Kept()
    async with (
        aclosing(Outbox("call", kept.send)) as outbox,
        roomless_call(FakeModel(spoken("Paris.")), outbox=outbox, **options) as call,
    ):
        call.kept, call.recording = kept, call.live.recording
        yield call


def heard(call):
    return "".join(x.text for x in call.all(events.Caption) if x.speaker == "agent")


def near(*times):
    """The fake microphone's frames, and the first packet, can each move a sound by 60 ms."""
    return pytest.approx(np.array(times, float), abs=0.2)


async def test_nothing_stops_the_notice_and_nothing_before_its_end_is_recorded():
    async with recorded_call() as call:
        telling = asyncio.create_task(call.recording.begin())
        await asyncio.sleep(0.3)
        Keys(call.live).press("1")
        await call.say("Wait, stop, my card number is secret.", seconds=1.2)
        await telling
        assert heard(call).startswith(NOTICE)
        assert max(np.diff(call.loudspeaker.sounded_at)) < 0.05
        await asyncio.sleep(10 - now() % 10)
        await call.say("What is the capital of France?", then=3)
        assert call.history[-1] == ("assistant", "Paris.")
    assert sounds_in(call.kept.sides[0]) == near((10, 11.5))


async def test_a_visitor_who_could_not_be_told_is_not_recorded_until_they_are():
    async def fail(_text):
        raise ConnectionError
        yield

    async with recorded_call() as call:
        call.voice.synthesize = fail
        await call.recording.begin()
        await call.say("Hello?", then=10)
        assert call.kept == []
        del call.voice.synthesize
        await asyncio.sleep(40)
        await call.say("Hello?", then=3)
    assert len(sounds_in(call.kept.sides[0])) == 1


@pytest.mark.parametrize(
    ("ticket", "began", "is_told"),
    [
        ({"knows_of_recording": True}, None, False),
        ({"seconds_used": 9}, 1e9, False),
        ({"seconds_used": 1}, None, True),  # the last agent died during the notice
    ],
)
async def test_the_notice_is_given_only_once(ticket, began, is_told):
    class Store(Notes):
        async def read(self, read):
            return began if isinstance(read, AudioBegan) else await super().read(read)

    async with recorded_call(store=Store(), **ticket) as call:
        await call.recording.begin()
        await asyncio.sleep(4)
        await call.say("Hello?", then=3)
    assert (NOTICE in heard(call)) == is_told
    assert sounds_in(call.kept.sides[0]) == near((4, 5.5))


@pytest.mark.parametrize("answered_by", ["person", "machine"])
async def test_an_outbound_call_tells_a_person_before_the_greeting(configure, answered_by):
    configure(
        greeting="This is the clinic.", languages={"en": {"phrases": {"recorded": "On tape."}}}
    )
    async with recorded_call(phone="bridge", is_outbound=True, answered_by=answered_by) as call:
        await greet_whoever_answered(call.live)
        await asyncio.sleep(5)
    if answered_by == "person":
        assert (heard(call), bool(call.kept)) == ("On tape.This is the clinic.", True)
    else:
        assert (heard(call), call.kept) == ("", [])


async def test_push_to_talk_records_only_while_the_button_is_down(configure):
    configure(**{"turn-taking": "manual"})
    async with recorded_call(knows_of_recording=True) as call:
        await call.recording.begin()
        talking = asyncio.create_task(call.say("Private, public, private.", seconds=6))
        for is_down in (True, False):
            await asyncio.sleep(2)
            call.recording.note_button(is_down=is_down)
        await talking
    assert sounds_in(call.kept.sides[0]) == near((2, 4.1))


@asynccontextmanager
async def recording(kept):
    recorder = Recorder(lambda *part: kept.append(part))
    async with aclosing(TaskSet()) as tasks:
        tasks.start(recorder.run())
        recorder.start()
        yield recorder
    recorder.finish()


def largest_step(samples):
    return np.abs(np.diff(samples.astype(int))).max()


@pytest.mark.parametrize("seed", range(3))
async def test_frames_that_come_late_or_in_bursts_keep_their_times(seed):
    chance, sound, began = random.Random(seed), beep(1, 20), now()
    async with recording(kept := Kept()) as recorder:
        for end in range(1024, len(sound), 1024):
            delay = 0.4 if chance.random() < 0.03 else chance.uniform(0, 0.03)
            await asyncio.sleep(max(0, began + end / 16_000 + delay - now()))
            recorder.visitor.hear(sound[end - 1024 : end].tobytes())
    assert sounds_in(kept.sides[0], pause=0.03) == near((1, 21))
    assert largest_step(kept.sides[0][24_000:320_000]) < 1.2 * largest_step(sound)


async def test_the_agents_channel_has_what_was_played_and_every_person():
    async with recording(kept := Kept()) as recorder:
        await asyncio.sleep(1)
        for _ in range(5):
            recorder.voice.play(tone(1), 24_000)
        await asyncio.sleep(3.5)
        recorder.voice.stop()
        await asyncio.sleep(2.5)
        for pitch in (300, 1000):
            (person := recorder.new_speaker()).hear(beep(0, 0.4, pitch).tobytes())
            person.is_closed = True
        await asyncio.sleep(3)
    visitor, agent = kept.sides
    assert (sounds_in(visitor), sounds_in(agent)) == ([], near((1, 4.5), (6.6, 7)))
    assert largest_step(agent[24_000:68_000]) < 1.2 * largest_step(agent[20_000:24_000])
    spectrum = np.abs(np.fft.rfft(agent[6 * 16_000 : 8 * 16_000]))
    assert min(spectrum[2 * 300], spectrum[2 * 1000]) > spectrum.max() / 2


async def test_with_no_store_and_no_disk_the_call_goes_on_in_bounded_memory(monkeypatch):
    async def hang_then_send(*part):
        await asyncio.sleep(0 if now() > is_up_at else 3600)
        return await kept.send(*part)

    async def no_disk(_):
        return False

    monkeypatch.setattr(Outbox, "_put_on_disk", no_disk)
    kept, is_up_at = Kept(), now() + 30
    async with aclosing(Outbox("call", hang_then_send)) as outbox:
        outbox.start()
        for number in range(1000):
            outbox.add(Part.new(number, 1), b"")
        await asyncio.sleep(40)
    assert [part.first for part, _ in kept] == list(range(250))
