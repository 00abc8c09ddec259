"""A voice that the config does not name matches the face and the language."""

from contextlib import aclosing
from typing import get_args

import pytest

from agent.config import load_config, local_models
from agent.config.defaults import GENDER_OF
from agent.config.settings import Look
from agent.speaking.phrase_cache import PhraseCache
from agent.speech_services.synthesis import audio_of, voices_for
from agent.speech_services.vendors import SpeechServices
from agent.text.phrases import APOLOGY
from tests.support.dashscope import KEY, DashScopeStandIn
from tests.support.realtime import RealtimeStandIn
from tests.support.stand_in import hums

COSYVOICE, REALTIME = "dashscope:cosyvoice-v3-flash", "openai:gpt-realtime-2.1-mini"


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")


def services():
    config = load_config()
    return aclosing(SpeechServices(config.project(), config.endpoints))


def test_every_look_has_a_gender():
    assert set(GENDER_OF) == set(get_args(Look))


@pytest.mark.parametrize(
    ("face", "named", "voices"),
    [
        ("mei", None, ["longanhuan", "longxiaochun_v2", "marin", "nova", "af_heart"]),
        ("amara", None, ["longanhuan", "longxiaochun_v2", "marin", "nova", "af_heart"]),
        ("leo", None, ["longanyang", "longshu_v2", "cedar", "onyx", "am_michael"]),
        ("leo", "anna", ["anna"] * 5),
    ],
)
async def test_each_vendor_is_asked_for_the_faces_voice(lab, configure, face, named, voices):
    specs = [COSYVOICE, "dashscope:cosyvoice-v2", REALTIME, "lab:voice", "local:kokoro"]
    lab.script("voice", hums())
    lab.script("kokoro", hums())
    with DashScopeStandIn() as dashscope, RealtimeStandIn() as openai:
        servers = {"dashscope": dashscope, "openai": openai, "local": lab}
        configure(
            providers={name: {"base-url": server.url} for name, server in servers.items()},
            tts=[{"model": spec, "voice": named} for spec in specs],
            face=face,
        )
        async with services() as made:
            for link in made.voices.links:
                assert [audio async for audio in audio_of(link, "Hello")]
    assert [
        *(seen.body["parameters"]["voice"] for seen in dashscope.seen),
        *(request["audio"]["output"]["voice"] for request in openai.requests),
        *(seen.body["voice"] for seen in lab.seen),
    ] == voices


@pytest.mark.parametrize(
    ("tts", "region", "language", "text", "voices"),
    [
        ([COSYVOICE, REALTIME], "cn", "en", "Hello.", ["longanhuan", "marin"]),
        ([COSYVOICE, REALTIME], "cn", "zh", "你好。", ["longanhuan", "marin"]),
        ([COSYVOICE, REALTIME], "cn", "es", "Claro,", ["marin", "longanhuan"]),
        ([COSYVOICE, REALTIME], "cn", "ja", "七時。", ["loongtomoka_v3", "marin", "longanhuan"]),
        ([REALTIME, COSYVOICE], "cn", "ja", "七時。", ["marin", "loongtomoka_v3", "longanhuan"]),
        ([COSYVOICE, REALTIME], "intl", "ja", "七時。", ["marin", "longanhuan"]),
        ([{"model": COSYVOICE, "language": "ko"}], "cn", "ko", "안녕하세요", ["loongkyong_v3"]),
        ([{"model": COSYVOICE, "voice": "own"}, REALTIME], "cn", "ja", "七時。", ["own", "marin"]),
    ],
)
async def test_a_voice_that_knows_the_language_comes_first(
    configure, monkeypatch, tts, region, language, text, voices
):
    monkeypatch.setenv("DASHSCOPE_REGION", region)
    configure(tts=tts, languages=["en", "es", "ja", "ko"])
    async with services() as made:
        assert [link.voice for link in voices_for(made.voices.links, text, language)] == voices


@pytest.mark.parametrize(
    ("face", "voice", "cached", "models"),
    [
        ("mei", None, [], ["piper", "kokoro"]),
        ("leo", None, [], ["piper-john", "kokoro"]),
        ("leo", None, ["piper"], ["piper-john", "kokoro", "piper"]),
        ("leo", None, ["piper", "piper-john"], ["piper-john", "kokoro"]),
        ("leo", "ljspeech", [], ["piper", "kokoro"]),
    ],
)
def test_piper_matches_the_face(configure, monkeypatch, face, voice, cached, models):
    monkeypatch.setattr(local_models, "installed", lambda: True)
    monkeypatch.setattr(local_models, "is_cached", cached.__contains__)
    configure(face=face, tts={"model": "local:piper", "voice": voice})
    assert [each.name for each in load_config().project().tts] == models


async def test_stock_phrases_are_recorded_again_in_a_new_voice(lab, configure):
    lab.script("voice", hums())
    for face, is_recorded in (("mei", False), ("mei", True), ("leo", False)):
        configure(face=face, language="en")
        async with services() as made:
            cache = PhraseCache(load_config().project(), made.voices)
            assert bool(cache.audio(APOLOGY["en"])) == is_recorded
            await cache.prepare("en", lambda: True)
    assert lab.seen[-1].body["voice"] == "onyx"
