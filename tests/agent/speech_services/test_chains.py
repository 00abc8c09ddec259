"""Chains of recognisers and voices, in virtual time."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace

import numpy as np
import pytest
from livekit import rtc
from livekit.agents import stt

from agent.speaking.speaker import from_first_sound
from agent.speech_services.chain import SAMPLE_RATE, Chain, Link
from agent.speech_services.interfaces import Recogniser, Synthesizer, Utterance
from agent.speech_services.plugin_session import StreamingRecogniser
from agent.speech_services.recognition import Recognition
from agent.speech_services.synthesis import audio_of, synthesize, voices_for
from model_layer import Fault, TransientError
from tests.support import plugins
from tests.support.audio import pitch
from tests.support.fakes import FOREVER, now
from tests.support.stand_in import tone

pytestmark = pytest.mark.looptime

CLAUSE = "The museum opens at nine and closes at five."


class FakeRecogniser(Recogniser):
    def __init__(self, text, delay=0.15, streams=False):
        self.text, self.delay, self.streams, self.heard = text, delay, streams, []

    async def transcribe(self, utterance):
        self.began = now()
        self.heard.append(b"".join([chunk async for chunk in utterance.chunks()]))
        await asyncio.sleep(self.delay)
        return self.text


class FakeSpeaker(Synthesizer):
    """Gives a tone of 440 Hz, and then fails if it is told to."""

    def __init__(self, seconds=1, rate=SAMPLE_RATE, then=None):
        self.seconds, self.rate, self.then, self.texts = seconds, rate, then, []

    async def synthesize(self, text):
        self.texts.append(text)
        await asyncio.sleep(0.15)
        tone = 8000 * np.sin(2 * np.pi * 440 * np.arange(int(self.rate * self.seconds)) / self.rate)
        yield rtc.AudioFrame(tone.astype(np.int16).tobytes(), self.rate, 1, len(tone))
        if isinstance(self.then, Exception):
            raise self.then
        await asyncio.sleep(self.then or 0)


async def probe_ears(link):
    yield await link.service.transcribe(Utterance.of(b""))


def chain_of(*services):
    links = [Link(f"{name}:m", service) for name, service in zip("ab", services, strict=False)]
    is_voice = isinstance(services[0], Synthesizer)
    return aclosing(Chain(links, (lambda link: audio_of(link, "OK")) if is_voice else probe_ears))


async def hear(chain):
    started = now()
    async with aclosing(Recognition(chain, Utterance.of(b"speech"))) as recognition:
        return await recognition.transcript(), round(now() - started, 2)


async def speak(chain):
    return b"".join([samples async for _, samples in synthesize(chain, chain.links, CLAUSE)])


async def test_a_hung_recogniser_is_waited_for_once_and_comes_back():
    primary, backup = FakeRecogniser("one", FOREVER), FakeRecogniser("two")
    async with chain_of(primary, backup) as chain:
        assert await hear(chain) == ("two", 0.45)
        assert primary.heard == backup.heard == [b"speech"]
        for _ in range(20):
            await asyncio.sleep(3)
            assert await hear(chain) == ("two", 0.15)
        primary.delay = 0.15
        await asyncio.sleep(21)
        assert await hear(chain) == ("one", 0.15)


async def test_a_lone_recogniser_that_never_answers_is_given_up_on():
    async with chain_of(FakeRecogniser("", FOREVER)) as chain:
        assert await hear(chain) == (None, 7)


@pytest.mark.parametrize("fault", ["hang", "break", "503"])
async def test_a_lone_link_is_tried_again(fault):
    every_other = replace(Fault.parse(fault), every=2)
    async with chain_of(FakeRecogniser("one")) as ears, chain_of(FakeSpeaker()) as voice:
        ears.drill("a:m", every_other)
        voice.drill("a:m", every_other)
        for _ in range(3):
            assert (await hear(ears))[0] == "one"
            assert len(await speak(voice)) == 2 * SAMPLE_RATE


async def test_a_streaming_recogniser_hears_the_utterance_as_it_is_spoken():
    primary, backup = FakeRecogniser("one", streams=True), FakeRecogniser("two")
    async with chain_of(primary, backup) as chain:
        recognition = Recognition(chain, utterance := Utterance())
        for word in (b"so", b"on"):
            await asyncio.sleep(2)
            utterance.add(word)
        utterance.end()
        assert await recognition.transcript() == "one"
    assert (primary.began, primary.heard, backup.heard) == (0, [b"soon"], [])


@pytest.mark.parametrize(
    ("broken", "missing"),
    [
        (FakeSpeaker(0), CLAUSE),
        (FakeSpeaker(0.3, then=TransientError("reset")), CLAUSE),
        (FakeSpeaker(2.1, then=FOREVER), "at nine and closes at five."),
    ],
)
async def test_the_backup_voice_speaks_what_is_missing_at_the_right_pitch(broken, missing):
    backup = FakeSpeaker(rate=16_000)
    async with chain_of(broken, backup) as chain:
        audio = await speak(chain)
    assert backup.texts == [missing]
    assert len(audio) / 2 / SAMPLE_RATE == pytest.approx(broken.seconds + 1, abs=0.01)
    assert pitch(audio[-SAMPLE_RATE:]) == pytest.approx(440, abs=5)


@pytest.mark.parametrize(
    ("text", "seconds", "next_words"),
    [
        ("Call 4155550142 or write to us today.", 2.5, "4155550142"),
        ("Здравствуйте, экскурсия начинается завтра утром.", 1.8, "начинается"),
        ("ありがとうございます、またおこしください、さようなら。", 1.5, "またおこし"),
    ],
    ids=["digits", "Russian", "Japanese"],
)
async def test_the_backup_voice_skips_no_number_or_word_of_any_script(text, seconds, next_words):
    broken, backup = FakeSpeaker(seconds, then=TransientError("reset")), FakeSpeaker()
    async with chain_of(broken, backup) as chain:
        assert [piece async for piece in synthesize(chain, chain.links, text)]
    assert next_words in backup.texts[0]


@pytest.mark.parametrize(
    ("spec", "text", "seconds"),
    [("local:m", "Of course,", 1.15), ("local:m", "word " * 20, 3.65), ("a:m", "word " * 20, 1)],
)
async def test_a_local_voice_is_given_longer_for_a_long_clause(spec, text, seconds):
    links = [Link(spec, FakeSpeaker(), fault=Fault("hang")), Link("local:backup", FakeSpeaker())]
    started = now()
    async with aclosing(Chain(links, lambda link: audio_of(link, "OK"))) as chain:
        assert [link.spec async for link, _ in synthesize(chain, links, text)] == ["local:backup"]
    assert now() - started == pytest.approx(seconds)


async def test_interruptions_make_no_voice_ill():
    async with chain_of(FakeSpeaker(), backup := FakeSpeaker()) as chain:
        for _ in range(5):
            with suppress(TimeoutError):
                await asyncio.wait_for(speak(chain), 0.1)
        await speak(chain)
    assert backup.texts == []


@pytest.mark.parametrize("fault", ["hang", "slow", "stall", "break", "503"])
async def test_drills(fault):
    async with chain_of(FakeRecogniser("one"), FakeRecogniser("two")) as chain:
        chain.drill("a:m", Fault.parse(fault))
        text, seconds = await hear(chain)
    assert (text, seconds < 0.5) == ("two", True)


def test_each_language_gets_its_voices():
    english, chinese, both = links = [Link("", None, language) for language in ("en", "zh", None)]
    assert voices_for(links, "Hello", "en") == [english, both, chinese]
    assert voices_for(links, "It is 鼎", "en") == voices_for(links, "OK", "zh") == [chinese, both]


async def test_a_plugin_is_given_time_for_the_sentence_after_its_first():
    class Listening(stt.RecognizeStream):
        async def _run(self):
            self.write("Book for two.")
            while not isinstance(await anext(self._input_ch), self._FlushSentinel):
                pass
            await asyncio.sleep(0.2)
            self.write("No", stt.SpeechEventType.INTERIM_TRANSCRIPT)
            await asyncio.sleep(0.01)
            captions.append(utterance.partial_text)
            self.write("No, three.")
            await asyncio.Event().wait()

        def write(self, text, kind=stt.SpeechEventType.FINAL_TRANSCRIPT):
            self._event_ch.send_nowait(stt.SpeechEvent(kind, "", [stt.SpeechData("en", text)]))

    plugin, utterance, captions = plugins.STT(""), Utterance(), []
    plugin.stream = lambda conn_options: Listening(stt=plugin, conn_options=conn_options)
    asyncio.get_running_loop().call_later(0.85, utterance.end)
    async with aclosing(StreamingRecogniser(plugin)) as recogniser:
        assert await recogniser.transcribe(utterance) == "Book for two. No, three."
    assert captions == ["Book for two. No"]


def test_a_voices_leading_silence_is_dropped():
    assert from_first_sound(bytes(20_000)) == b""
    assert len(from_first_sound(bytes(20_000) + tone(0.1))) == pytest.approx(5280, abs=10)
