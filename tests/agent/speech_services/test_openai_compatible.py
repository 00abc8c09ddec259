"""What reaches a server with OpenAI's audio routes, over a real socket."""

import math
import time
from contextlib import aclosing

import pytest
from aiohttp import web

from agent.config import load_config
from agent.speech_services.interfaces import Utterance
from agent.speech_services.recognition import Recognition
from agent.speech_services.synthesis import audio_of
from agent.speech_services.vendors import SpeechServices
from tests.support.stand_in import hears, hums, tone


def services():
    config = load_config()
    return aclosing(SpeechServices(config.project(), config.endpoints))


async def hear(made):
    return await made.recognisers.links[0].service.transcribe(Utterance.of(tone(0.1, 16_000)))


async def lists_the_fields(request, seen):
    form = await request.post()
    seen.body = {name: form.getall(name) for name in form.keys() - {"file", "response_format"}}
    return web.json_response({"text": "Hello"})


@pytest.mark.parametrize(
    ("model", "project", "fields"),
    [
        ("gpt-transcribe", {}, {"languages[]": ["en", "zh"]}),
        (
            "gpt-transcribe",
            {"language": "ja", "vocabulary": ["青铜器", "<Shang>\ndynasty", "<>"]},
            {"languages[]": ["ja"], "keywords[]": ["青铜器", "Shang dynasty"]},
        ),
        ("whisper", {"vocabulary": ["青铜器", "Shang"]}, {"prompt": ["青铜器, Shang"]}),
        ("whisper", {"language": "ja"}, {"language": ["ja"]}),
        ("gpt-4o-transcribe", {}, {"include[]": ["logprobs"]}),
    ],
)
async def test_a_model_gets_the_hints_that_it_takes(lab, configure, model, project, fields):
    configure(stt=f"lab:{model}", **project)
    lab.script(model, lists_the_fields)
    async with services() as made:
        await hear(made)
    assert lab.seen[0].body == {"model": [model]} | fields


@pytest.mark.parametrize(
    ("extra", "confidence"),
    [
        ({"logprobs": [{"logprob": math.log(0.9)}, {"logprob": math.log(0.4)}]}, 0.6),
        ({"segments": [{"avg_logprob": math.log(0.5), "no_speech_prob": 0.6}]}, 0.2),
        ({"segments": [{"avg_logprob": None}]}, None),
        ({"segments": []}, None),
        ({}, None),
    ],
)
async def test_a_confidence_is_read_where_there_is_one(lab, configure, extra, confidence):
    async def answer(*_):
        return web.json_response({"text": "language English<asr_text>Hello"} | extra)

    configure()
    lab.script("ears", answer)
    async with services() as made:
        recognition = Recognition(made.recognisers, Utterance.of(tone(0.1, 16_000)))
        assert await recognition.transcript() == "Hello"
    assert recognition.confidence == pytest.approx(confidence)


async def test_the_connection_outlasts_a_pause_between_turns(lab, configure, monkeypatch):
    configure()
    lab.script("ears", hears("Hello"))
    async with services() as made:
        await hear(made)
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 12)
        await hear(made)
    first, second = lab.seen
    assert first.client_port == second.client_port


@pytest.mark.parametrize("key", [None, "its-own"])
@pytest.mark.parametrize("by_plugin", [False, True])
async def test_openais_variables_do_not_reach_another_server(
    lab, configure, monkeypatch, by_plugin, key
):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nAuthorization: Bearer private")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{lab.url}/private")
    monkeypatch.setenv("LAB_KEY", "its-own")
    if by_plugin:
        reach = {"base_url": lab.url} | ({"api_key": "${LAB_KEY}"} if key else {})
        configure(
            stt={"plugin": "livekit.plugins.openai:STT", "options": reach | {"model": "ears"}},
            tts={"plugin": "livekit.plugins.openai:TTS", "options": reach | {"model": "voice"}},
        )
    else:
        configure(providers={"lab": {"base-url": lab.url, "api-key-env": key and "LAB_KEY"}})
    lab.script("ears", hears("Hello"))
    lab.script("voice", hums())
    async with services() as made:
        assert await hear(made) == "Hello"
        assert [audio async for audio in audio_of(made.voices.links[0], "Hello")]
    assert [x.headers["Authorization"] for x in lab.seen] == [f"Bearer {key or 'no-key'}"] * 2
    assert "private" not in str([(x.path, x.headers) for x in lab.seen])
    assert "language" not in lab.seen[0].body  # the project has two


async def test_a_password_in_the_url_is_sent(lab, configure):
    configure(providers={"lab": {"base-url": lab.url.replace("//", "//me:word@")}})
    lab.script("ears", hears("Hello"))
    async with services() as made:
        await hear(made)
    assert lab.seen[0].headers["Authorization"] == "Basic bWU6d29yZA=="


async def test_the_environment_does_not_choose_a_plugins_server(lab, configure, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    monkeypatch.setenv("OPENAI_BASE_URL", lab.url)
    configure(stt={"plugin": "livekit.plugins.openai:STT"})
    async with services() as made:
        assert not made.recognisers.links
        assert "`base_url` in `options`" in str(made.left_out)
