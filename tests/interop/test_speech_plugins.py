"""LiveKit's real plugins for four vendors, each against a stand-in for its vendor's protocol."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest
from livekit.agents.utils import http_context

from agent.config import load_config
from agent.doctor.models import try_speech
from agent.listening.segment import Transcription
from agent.listening.voice_activity import WINDOW_SAMPLES, WINDOW_SECONDS
from agent.speech_services.synthesis import synthesize
from agent.speech_services.vendors import SpeechServices
from model_layer.errors import AuthError, ModelError
from tests.support.speech_vendors import KEY, NOISE, RATE, SpeechVendors, speech
from tests.support.stand_in import hears

RECOGNISERS = {
    "nova": ("deepgram:STT", "http://{}/v1/listen", {}),
    "flux": ("deepgram:STTv2", "ws://{}/v2/listen", {}),
    "assemblyai": ("assemblyai:STT", "ws://{}", {}),
    "scribe": ("elevenlabs:STT", "http://{}/v1", {"model": "scribe_v2_realtime"}),
    "ink": ("cartesia:STT", "http://{}", {}),
}
VOICES = {
    "aura": ("deepgram:TTS", "http://{}/v1/speak", {}),
    "eleven": ("elevenlabs:TTS", "http://{}/v1", {"encoding": "pcm_24000"}),
    "sonic": ("cartesia:TTS", "http://{}", {"word_timestamps": False}),
}


@pytest.fixture
def vendors(monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", KEY)
    with SpeechVendors() as server:
        yield server
    assert not server.violations


def entry(vendors, name, **options):
    plugin, address, usual = (RECOGNISERS | VOICES)[name]
    reach = {"base_url": address.format(vendors.url.split("/")[2]), "api_key": "${VENDOR_KEY}"}
    return {"plugin": f"livekit.plugins.{plugin}", "options": usual | reach | options}


@pytest.fixture
def services(configure):
    @asynccontextmanager
    async def services(**project):
        configure(**{"stt": [], "tts": []} | project)
        config = load_config()
        async with (
            http_context.open(),
            aclosing(SpeechServices(config.project(), config.endpoints)) as made,
        ):
            assert not made.left_out
            made.warm()
            yield made

    return services


def pause(seconds):
    return bytes(2 * int(seconds * RATE))


async def say(services, audio, *, is_dropped=False):
    """Plays one utterance in real time, as the listener does. Returns its transcript."""
    transcription, quiet, size = (
        Transcription(services.recognisers, b"", lambda: None),
        0,
        2 * WINDOW_SAMPLES,
    )
    audio += b"" if is_dropped else pause(0.44)
    for start in range(0, len(audio), size):
        quiet = 0 if any(window := audio[start : start + size]) else quiet + WINDOW_SECONDS
        transcription.add(window, quiet)
        await asyncio.sleep(WINDOW_SECONDS)
    if is_dropped:
        transcription.cancel()
        return await asyncio.sleep(0.3)
    transcription.end()
    while not transcription.is_done:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return transcription.text


@pytest.mark.parametrize("name", RECOGNISERS)
async def test_a_call_has_one_session_and_each_word_is_heard_once(name, vendors, services):
    async with services(stt=entry(vendors, name)) as made:
        assert (
            await say(made, speech("a table") + pause(0.35) + speech("for two"))
            == "a table for two"
        )
        assert await say(made, NOISE) == ""
        assert await say(made, speech("at um")) == "at um"  # some vendors keep this turn open
        assert await say(made, speech("seven")) == "seven"
        await say(made, speech("two"), is_dropped=True)
        assert await say(made, speech("please")) == "please"
        assert not made.recognisers.health[made.recognisers.links[0].spec].illness
    (connection,) = vendors.connections
    assert " ".join(connection.heard) == "a table for two at um seven two please"


@pytest.mark.parametrize("name", RECOGNISERS)
async def test_a_session_that_the_vendor_closed_is_opened_again(name, vendors, services):
    async with services(stt=entry(vendors, name)) as made:
        assert await say(made, speech("two")) == "two"
        await asyncio.to_thread(vendors.drop_connections)
        await asyncio.sleep(0.3)
        assert await say(made, speech("seven")) == "seven"
    assert len(vendors.connections) == 2


async def test_a_slow_vendors_words_are_never_given_to_the_next_utterance(vendors, services):
    vendors.delay = 1.6
    async with services(stt=entry(vendors, "nova")) as made:
        await asyncio.sleep(1.5)
        heard = [await say(made, speech(word)) for word in ("two", "seven", "please")]
    assert heard == ["", "seven", "please"]


async def test_the_backup_hears_what_a_deaf_session_misses(vendors, services, lab):
    vendors.is_deaf = True
    lab.script("ears", hears("A table."))
    async with services(stt=[entry(vendors, "scribe"), "lab:ears"]) as made:
        assert await say(made, speech("a table")) == "A table."


async def test_a_lone_deaf_session_is_replaced_and_then_reported(vendors, services):
    vendors.is_deaf, order = True, speech("a table for two at seven please")
    async with services(stt=entry(vendors, "flux")) as made:
        assert [await say(made, order) for _ in range(2)] == ["", None]
    assert len(vendors.connections) >= 2


async def test_as_a_backup_it_takes_a_whole_utterance_at_once(vendors, services):
    async with services(stt=["lab:missing", entry(vendors, "assemblyai")]) as made:
        assert not vendors.connections
        assert await say(made, speech("a table for two")) == "a table for two"


@pytest.mark.parametrize("name", RECOGNISERS)
async def test_doctor_names_a_wrong_key(name, vendors, configure):
    configure(stt=entry(vendors, name, api_key="wrong"))
    project = (config := load_config()).project()
    with pytest.raises(AuthError if name != "ink" else ModelError, match=r"401|connect"):
        await try_speech(config, project, project.stt[0], listens=True)


@pytest.mark.parametrize(
    ("name", "options", "told"),
    [
        ("nova", {}, {"language": "zh-CN"}),
        ("nova", {"language": "multi"}, {"language": "multi"}),
        ("flux", {"model": "flux-general-multi"}, {"language_hint": "zh"}),
        ("assemblyai", {}, {"language_codes": '["zh"]'}),
        ("assemblyai", {"model": "universal-streaming-multilingual"}, {"language_codes": None}),
        ("scribe", {}, {"language_code": "zh"}),
    ],
)
async def test_a_recogniser_is_told_the_language_in_its_own_terms(
    name, options, told, vendors, services
):
    async with services(stt=entry(vendors, name, **options), language="zh") as made:
        await say(made, speech("two"))
    assert {key: vendors.connections[0].query.get(key) for key in told} == told


@pytest.mark.parametrize(
    ("options", "languages", "told"),
    [
        ({}, ["en", "zh"], "multi"),
        ({"language": "en-GB"}, ["en", "zh"], "en-GB"),
        ({"model": "nova-2"}, ["es", "fr"], "es"),
    ],
)
async def test_a_recogniser_does_not_assume_english(options, languages, told, vendors, services):
    async with services(stt=entry(vendors, "nova", **options), languages=languages) as made:
        await say(made, speech("two"))
    assert vendors.connections[0].query["language"] == told


async def audio_for(made, text):
    return b"".join([audio async for _, audio in synthesize(made.voices, made.voices.links, text)])


@pytest.mark.parametrize("name", VOICES)
async def test_a_voice_is_warmed_keeps_its_connection_and_is_named(name, vendors, services):
    async with services(tts=entry(vendors, name) | {"voice": "my-voice"}) as made:
        await asyncio.sleep(0.5)
        assert len(vendors.connections) == 1
        for text in ("Good evening,", "your table is ready."):
            assert len(await audio_for(made, text)) >= 0.015 * len(text) * 48_000
    (connection,) = vendors.connections
    assert "my-voice" in str(connection)


async def test_a_voice_that_would_assume_english_is_told_each_language(vendors, services):
    async with services(tts=entry(vendors, "sonic")) as made:
        for text in ("欢迎光临。", "Welcome."):
            await audio_for(made, text)
    messages = vendors.connections[0].messages
    assert [each["language"] for each in messages if each["continue"]] == ["zh", "en"]
