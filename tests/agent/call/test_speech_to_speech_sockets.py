"""Speech-to-speech over real sockets: the handshake, and sessions that OpenAI really gave."""

import asyncio
import base64
import itertools

import pytest
import yaml
from aiohttp import web

from agent.config import load_config
from agent.speech_services.sockets import SocketService
from model_layer import AllModelsFailedError, Endpoint, Request, Tool, TransientError, errors
from tests.model_layer.test_streams import RECORDINGS
from tests.support.chat_contract import Target
from tests.support.fakes import HELLO
from tests.support.speech_contract import asking_aloud, gateway_to
from tests.support.speech_to_speech import SpeechToSpeechStandIn
from tests.support.stand_in import fails

KEY, OPENAI, QWEN = "the-keys-own-text", "gpt-realtime-2.1", "qwen3.8-omni-flash-realtime"
REFUSAL = {"code": "invalid_api_key", "message": f"Incorrect API key provided: {KEY}."}


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)


def target(url, model=OPENAI, **endpoint):
    return Target(Endpoint(base_url=url, api_key_env="LAB_KEY", **endpoint), model)


def answers_on_a_socket(opening, *responses):
    """Sends `opening`, then the next response's events each time that one is asked for."""

    async def behave(request, _):
        await (socket := web.WebSocketResponse()).prepare(request)
        left = list(responses)
        for event in opening:
            await socket.send_json(event)
        while left:
            if (await socket.receive_json())["type"] == "response.create":
                for event in left.pop(0):
                    await socket.send_json(event)
        await socket.close()
        return socket

    return behave


@pytest.mark.parametrize(
    ("model", "base", "path"),
    [(OPENAI, "/v1/", "/v1/realtime"), (QWEN, "/compatible-mode/v1", "/api-ws/v1/realtime")],
)
async def test_the_handshake_has_the_key_and_headers_and_nothing_stays_open(model, base, path):
    tasks = asyncio.all_tasks()
    with SpeechToSpeechStandIn() as service:
        url = service.url.removesuffix("/v1") + base
        async with gateway_to(target(url, model, headers={"X-Team": "desk"})) as gateway:
            await gateway.complete(asking_aloud("Hello."))
        assert asyncio.all_tasks() == tasks
        (session,) = service.sessions
        async with asyncio.timeout(10):
            while session.is_open:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    assert (session.path, session.settings["model"]) == (path, model)
    assert session.headers["Authorization"] == f"Bearer {KEY}"
    assert session.headers["X-Team"] == "desk"


@pytest.mark.parametrize(
    ("vendor", "model", "address"),
    [
        ("openai", OPENAI, "api.openai.com/v1"),
        ("dashscope", QWEN, "ws-1.ap-southeast-1.maas.aliyuncs.com/api-ws/v1"),
    ],
)
async def test_each_vendors_address(configure, monkeypatch, vendor, model, address):
    async def note_only(self):
        raise TransientError(self._url)

    monkeypatch.setattr(SocketService, "open", note_only)
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", KEY)
    monkeypatch.setenv("DASHSCOPE_REGION", "intl")
    monkeypatch.setenv("DASHSCOPE_WORKSPACE", "ws-1")
    configure()
    async with gateway_to(Target(load_config().endpoints[vendor], model)) as gateway:
        with pytest.raises(AllModelsFailedError) as failure:
            await gateway.complete(HELLO)
    assert str(failure.value.causes[0]).startswith(f"wss://{address}/realtime?model=")


@pytest.mark.parametrize(
    "refusal",
    [fails(401, **REFUSAL), answers_on_a_socket([{"type": "error", "error": REFUSAL}])],
    ids=["in the handshake", "after it"],
)
async def test_a_refused_key_is_known_and_not_shown(lab, refusal, caplog):
    lab.script(None, refusal)
    async with gateway_to(target(lab.url)) as gateway:
        with pytest.raises(AllModelsFailedError) as failure:
            await gateway.complete(HELLO)
    assert isinstance(failure.value.causes[0], errors.AuthError)
    assert "Incorrect API key" in caplog.text
    assert KEY not in caplog.text + str(failure.value) + repr(failure.value.attempts)


@pytest.fixture
def replay(lab):
    """Returns the recording's audio."""
    if not (RECORDINGS / "realtime").is_dir():
        pytest.skip("pydantic-ai's recordings are not here; RECORDED_STREAMS names their folder")

    def replay(name):
        recording = yaml.safe_load((RECORDINGS / "realtime" / f"openai_{name}.yaml").read_text())
        events = [x["data"] for x in recording["interactions"] if x["direction"] == "received"]
        ends = [i + 1 for i, event in enumerate(events) if event["type"] == "response.done"]
        responses = [events[start:end] for start, end in itertools.pairwise([2, *ends])]
        lab.script(None, answers_on_a_socket(events[:2], *responses))
        deltas = [x["delta"] for x in events if x["type"] == "response.output_audio.delta"]
        return b"".join(map(base64.b64decode, deltas))

    return replay


@pytest.mark.parametrize(
    ("name", "ending", "tokens"),
    [
        ("audio_in_server_vad_turn", "Great to meet you. How can I help you today?", (27, 136)),
        ("text_in_audio_out_turn", "Hi there!", (0, 15)),
    ],
)
async def test_a_recorded_reply_gives_its_words_audio_and_tokens(lab, replay, name, ending, tokens):
    recorded = replay(name)
    async with gateway_to(target(lab.url)) as gateway:
        *deltas, reply = [event async for event in gateway.stream(asking_aloud("Hello."))]
    audio, usage = b"".join(delta.audio for delta in deltas), reply.attempts[0].usage
    assert reply.text.endswith(ending)
    assert len(audio) > len(recorded) / 2
    assert audio in recorded
    assert (usage.input_audio_tokens, usage.output_audio_tokens) == tokens


@pytest.mark.parametrize(
    ("name", "cities"), [("message_history_seeding", []), ("tool_call_round", ["London"])]
)
async def test_a_recorded_call_runs_and_a_reply_in_text_is_a_failure(lab, replay, name, cities):
    async def get_weather(city: str) -> str:
        """Gives the weather."""
        asked.append(city)
        return "foggy"

    asked = []
    replay(name)
    async with gateway_to(target(lab.url)) as gateway:
        with pytest.raises(AllModelsFailedError, match="no sound"):
            await gateway.complete(Request(HELLO.messages, tools=[Tool.of(get_weather)]))
    assert asked == cities
