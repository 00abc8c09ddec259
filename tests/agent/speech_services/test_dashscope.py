"""DashScope's recogniser and voice, against a loopback stand-in that enforces the protocol."""

import asyncio
import time
import traceback
from dataclasses import replace

import aiohttp
import pytest

from agent.speech_services import dashscope, dashscope_client, sockets
from agent.speech_services.chain import Chain, Link
from agent.speech_services.dashscope import (
    DashScopeRecogniser,
    DashScopeSynthesizer,
    ThrottledError,
)
from agent.speech_services.interfaces import Utterance
from agent.speech_services.synthesis import synthesize
from model_layer import Dialect, Endpoint, errors
from model_layer.failover.race import RaceLostError
from tests.support.dashscope import (
    KEY,
    DashScopeStandIn,
    Fault,
    closes,
    emits,
    resets,
    sends,
    stalls,
    task_fails,
    tone,
    waits,
)
from tests.support.stand_in import answers, fails, hangs, says

MODEL = "model"
AUDIO = bytes(range(256)) * 50
CLAUSE = "欢迎来到博物馆，请往这边走。"
MOMENTS = ["start", "middle", "end"]
DIALECT = Dialect(codes={"insufficient_quota": errors.RateLimitError}, key_hint="mind the region")


@pytest.fixture(autouse=True)
def _no_pacing(monkeypatch):
    monkeypatch.setattr(dashscope, "_SECONDS_BETWEEN_TASKS", 0)
    monkeypatch.setattr(dashscope, "_RETRYING_SECONDS", 0)


@pytest.fixture
def server():
    with DashScopeStandIn() as stand_in:
        yield stand_in
    assert stand_in.violations == []


@pytest.fixture
def endpoint(server, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", KEY)
    return Endpoint(base_url=server.url, api_key_env="DASHSCOPE_API_KEY", dialect=DIALECT)


@pytest.fixture
async def build(endpoint):
    built = []

    def build(kind, model=MODEL, base_url=endpoint.base_url, **options):
        defaults = {"language": None} if kind is DashScopeRecogniser else {"voice": None}
        built.append(kind(replace(endpoint, base_url=base_url), model, **defaults | options))
        return built[-1]

    yield build
    for each in built:
        await each.aclose()
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.fixture
def ears(build):
    return build(DashScopeRecogniser)


@pytest.fixture
def voice(build):
    return build(DashScopeSynthesizer)


@pytest.fixture(params=[DashScopeRecogniser, DashScopeSynthesizer])
def either(request, build):
    return build(request.param)


def utterance(audio=AUDIO, *, ended=True):
    made = Utterance()
    made.add(audio)
    if ended:
        made.end()
    return made


async def use(service, text=CLAUSE):
    if isinstance(service, DashScopeRecogniser):
        return await service.transcribe(utterance())
    return b"".join([bytes(frame.data) async for frame in service.synthesize(text)])


async def until(condition):
    async with asyncio.timeout(3):
        while not condition():  # noqa: ASYNC110 (the server is in another thread)
            await asyncio.sleep(0.005)


def ports(server):
    return {seen.client_port for seen in server.seen}


def result(**sentence):
    return emits("result-generated", {"output": {"sentence": sentence}})


@pytest.mark.parametrize(
    ("sentences", "joined"),
    [
        (["你好。", "几点开门？"], "你好。几点开门？"),
        (["Hello. ", "When do you open?"], "Hello. When do you open?"),
        ([], ""),
    ],
)
async def test_final_sentences_are_joined(server, ears, sentences, joined):
    server.transcript = sentences
    assert await use(ears) == joined
    assert server.heard == [AUDIO]


async def test_only_what_is_final_is_kept(server, ears):
    steps = (
        result(heartbeat=True),
        result(text="一。", end_time=900),
        result(text="二", end_time=None),
        result(text="二", end_time=950, sentence_end=False),
        emits("some-new-event"),
    )
    server.script_tasks(MODEL, Fault("middle", *steps))
    assert await use(ears) == "一。你好。"


async def test_unfinished_words_are_shown_for_captions(server, ears):
    server.script_tasks(MODEL, Fault("middle", result(text="你", sentence_end=False), stalls))
    hearing = asyncio.create_task(ears.transcribe(speech := utterance()))
    await until(lambda: speech.partial_text == "你")
    assert not hearing.done()
    hearing.cancel()


async def test_audio_is_sent_before_the_utterance_ends(server, ears):
    speech = utterance(ended=False)
    hearing = asyncio.create_task(ears.transcribe(speech))
    await until(lambda: server.heard == [AUDIO])
    assert not hearing.done()
    speech.add(AUDIO)
    speech.end()
    assert await hearing == "你好。"
    assert server.heard == [AUDIO * 2]


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, {"language_hints": ["zh", "en"]}),
        ({"language": "en"}, {"language_hints": ["en"]}),
        ({"model": "fun-asr-realtime", "language": "zh"}, {"language_hints": ["zh"]}),
        ({"model": "fun-asr-realtime", "vocabulary_id": "vocab-1"}, {"vocabulary_id": "vocab-1"}),
    ],
)
async def test_hints(server, build, options, sent):
    await use(build(DashScopeRecogniser, **options))
    assert server.seen[0].body["parameters"] == {"format": "pcm", "sample_rate": 16_000} | sent


@pytest.mark.parametrize(("name", "sent"), [(None, "longanhuan"), ("longanyang", "longanyang")])
async def test_a_clause_is_spoken_whole_though_frames_split_samples(server, build, name, sent):
    assert await use(build(DashScopeSynthesizer, voice=name)) == tone(CLAUSE)
    assert server.spoken == [CLAUSE]
    assert server.seen[0].body["parameters"]["voice"] == sent


async def test_frames_come_as_they_arrive_and_closing_drops_the_connection(server, voice):
    server.script_tasks(MODEL, Fault("middle", stalls))
    frames = voice.synthesize(CLAUSE)
    frame = await anext(frames)
    assert (frame.sample_rate, frame.num_channels) == (24_000, 1)
    async with asyncio.timeout(0.5):
        await frames.aclose()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    await until(lambda: not server.connections)


async def test_a_connection_is_reused_until_closed(server, either):
    assert await use(either) == await use(either) == await use(either)
    assert len(ports(server)) == 1
    await either.aclose()
    await until(lambda: not server.connections)


@pytest.mark.parametrize("noticed", [True, False])
@pytest.mark.parametrize("ending", [closes, resets, task_fails("CLIENT_ERROR", "idle timeout")])
async def test_an_idle_connection_that_the_server_ended_is_replaced(
    server, either, ending, noticed
):
    first = await use(either)
    server.to_every_connection(ending)
    if noticed:
        await asyncio.sleep(0.02)
    assert await use(either) == first
    assert len(ports(server)) == 2


async def test_a_long_idle_connection_is_not_trusted(server, voice, monkeypatch):
    monkeypatch.setattr(sockets, "_KEEP_ALIVE_SECONDS", 0)
    await use(voice)
    await use(voice)
    assert len(ports(server)) == 2
    await until(lambda: len(server.connections) == 1)


@pytest.mark.parametrize("fault", [Fault("start", task_fails("Busy")), Fault("middle", closes)])
async def test_a_task_that_fails_on_a_reused_connection_is_not_retried(server, either, fault):
    server.script_tasks(MODEL, None, fault, None)
    await use(either)
    with pytest.raises(errors.TransientError):
        await use(either)
    assert len(server.seen) == 2


async def test_tasks_are_paced_and_a_throttled_one_is_retried(server, voice, monkeypatch):
    monkeypatch.setattr(dashscope, "_SECONDS_BETWEEN_TASKS", 0.1)
    monkeypatch.setattr(dashscope, "_RETRYING_SECONDS", 5)
    server.script_tasks(MODEL, None, Fault("start", task_fails("Throttling.RateQuota")), None)
    began = time.monotonic()
    assert [await use(voice) for _ in range(2)] == [tone(CLAUSE)] * 2
    assert (len(server.seen), server.seen[-1].at - began >= 0.2) == (3, True)


async def test_a_throttled_voice_is_not_marked_unhealthy(server, voice):
    server.script_tasks(MODEL, Fault("start", task_fails("Throttling.RateQuota")))
    chain = Chain([Link("dashscope:voice", voice)], probe=None)
    with pytest.raises(RaceLostError):
        await anext(synthesize(chain, chain.links, CLAUSE))
    assert chain.health["dashscope:voice"].reason_to_avoid is None


async def test_calls_may_overlap(server, voice):
    server.script_tasks(MODEL, Fault("middle", waits(0.05)))
    texts = [CLAUSE, CLAUSE * 2]
    for _ in range(2):
        assert await asyncio.gather(*(use(voice, t) for t in texts)) == list(map(tone, texts))
    assert len(ports(server)) == 2


@pytest.mark.parametrize(
    ("behaviour", "kind"),
    [
        (fails(403), errors.AuthError),
        (fails(404), errors.ModelNotFoundError),
        (fails(429, "insufficient_quota"), errors.RateLimitError),
        (fails(503), errors.TransientError),
        (answers({"code": "Arrearage", "message": "overdue"}, 400), errors.AccountError),
        (answers("a login page"), errors.ModelNotFoundError),
    ],
)
async def test_a_refused_handshake(server, either, behaviour, kind):
    server.handshake = behaviour
    with pytest.raises(kind) as caught:
        await use(either)
    assert kind in (caught.type, caught.type is ThrottledError and errors.RateLimitError)


async def test_a_handshake_may_say_how_long_to_wait(server, voice):
    server.handshake = fails(429, headers={"Retry-After": "7"})
    with pytest.raises(errors.RateLimitError) as caught:
        await use(voice)
    assert caught.value.retry_after == 7


@pytest.mark.parametrize(
    ("code", "message", "kind"),
    [
        ("Throttling.RateQuota", "slow down", errors.RateLimitError),
        ("insufficient_quota", "tokens a minute", errors.RateLimitError),
        ("Arrearage", "overdue", errors.AccountError),
        ("AllocationQuota.FreeTierOnly", "spent", errors.QuotaError),
        ("AccessDenied", "denied", errors.AuthError),
        ("ModelNotFound", "no such model", errors.ModelNotFoundError),
        ("InvalidParameter", "Model not exist.", errors.ModelNotFoundError),
        ("InvalidParameter", "no such voice", errors.BadRequestError),
        ("DataInspectionFailed", "refused", errors.ContentFilterError),
        ("InternalError", "oops", errors.TransientError),
    ],
)
async def test_a_failed_task_is_classified(server, voice, code, message, kind):
    server.script_tasks(MODEL, Fault("start", task_fails(code, message)))
    with pytest.raises(kind, match=message) as caught:
        await use(voice)
    assert kind in (caught.type, caught.type is ThrottledError and errors.RateLimitError)


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize(
    "step", [task_fails("Busy"), closes, resets, sends("<html>"), sends("[]"), sends("{}")]
)
async def test_a_broken_task_is_transient_and_the_next_is_unharmed(server, either, moment, step):
    server.script_tasks(MODEL, Fault(moment, step), None)
    with pytest.raises(errors.TransientError):
        await use(either)
    await until(lambda: not server.connections)
    assert await use(either)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (task_fails("Busy", "no room"), "no room"),
        (emits("task-finished"), "before its input"),
        (result(text=7), "malformed"),
    ],
)
async def test_a_failure_is_known_while_the_visitor_still_speaks(server, ears, step, message):
    server.script_tasks(MODEL, Fault("middle", step))
    with pytest.raises(errors.TransientError, match=message):
        await ears.transcribe(utterance(ended=False))
    await until(lambda: not server.connections)


async def test_an_empty_utterance_is_not_the_models_fault(ears):
    with pytest.raises(errors.BadRequestError):
        await ears.transcribe(utterance(b""))


async def test_a_voice_that_says_nothing_has_failed(server, voice):
    server.script_tasks(
        MODEL, Fault("start", emits("task-started"), waits(0.2), emits("task-finished"), stalls)
    )
    with pytest.raises(errors.TransientError, match="no audio"):
        await use(voice)


async def test_a_server_that_is_gone(build):
    with DashScopeStandIn() as gone:
        voice = build(DashScopeSynthesizer, base_url=gone.url)
    with pytest.raises(errors.TransientError, match="connection failed"):
        await use(voice)


async def test_a_wrong_key_is_not_repeated_and_the_hint_is_given(server, either):
    server.key = "another"
    with pytest.raises(errors.AuthError, match=r"401.*\*\*\* \(mind the region\)$"):
        await use(either)
    assert server.violations.pop() == "the wrong key"


@pytest.mark.parametrize("step", [task_fails("InvalidApiKey", "x" * 255 + KEY), sends(KEY)])
async def test_no_part_of_the_key_is_in_a_traceback(server, voice, step):
    server.script_tasks(MODEL, Fault("start", step))
    with pytest.raises(errors.ModelError) as caught:
        await use(voice)
    assert KEY[:4] not in "".join(traceback.format_exception(caught.value, limit=0))


async def test_a_missing_key_is_named(voice, monkeypatch):
    monkeypatch.delenv("DASHSCOPE_API_KEY")
    with pytest.raises(errors.AuthError, match=r"^DASHSCOPE_API_KEY is not set"):
        await use(voice)


@pytest.mark.parametrize("moment", ["handshake", *MOMENTS])
async def test_cancelling_drops_the_connection_at_once(server, either, moment):
    if moment == "handshake":
        server.handshake = hangs
    else:
        server.script_tasks(MODEL, Fault(moment, stalls))
    call = asyncio.create_task(use(either))
    await asyncio.sleep(0.15)
    call.cancel()
    await asyncio.wait([call], timeout=0.5)
    assert call.cancelled()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    await until(lambda: not server.connections)


async def test_a_deadline_holds_when_the_server_stops_reading(server, ears):
    server.script_tasks(MODEL, Fault("middle", stalls))
    began = asyncio.get_running_loop().time()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.5):
            await ears.transcribe(utterance(bytes(20_000_000), ended=False))
    assert asyncio.get_running_loop().time() - began < 2


def test_the_socket_is_on_the_endpoints_host():
    url = dashscope_client.socket_url("https://dashscope.test/compatible-mode/v1")
    assert url == "wss://dashscope.test/api-ws/v1/inference"


async def test_an_http_proxy_is_used(server, build, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    assert await use(build(DashScopeSynthesizer, base_url="http://dashscope.test/v1"))
    assert server.seen[0].headers["Host"] == "dashscope.test"


async def test_a_proxy_that_refuses_a_tunnel_keeps_its_password(server, build, monkeypatch):
    monkeypatch.setenv("https_proxy", server.url.replace("//", "//me:secret@").removesuffix("/v1"))
    with pytest.raises(errors.TransientError, match="Proxy") as caught:
        await use(build(DashScopeSynthesizer, base_url="https://dashscope.test/v1"))
    assert "secret" not in str(caught.value)


async def test_a_socks_proxy_is_not_gone_round(server, build, monkeypatch):
    monkeypatch.setenv("all_proxy", server.url.replace("http", "socks5"))
    with pytest.raises(errors.TransientError, match="SOCKS"):
        await use(build(DashScopeSynthesizer, base_url="https://dashscope.test/v1"))


def command(action, task_id="a" * 32, **payload):
    header = {"action": action, "task_id": task_id, "streaming": "duplex"}
    return {"header": header, "payload": {"input": {}} | payload}


ASR = {"task_group": "audio", "task": "asr", "function": "recognition", "model": MODEL}
RUN = command("run-task", **ASR, parameters={"format": "pcm", "sample_rate": 16_000})
AWAIT_START = object()


@pytest.mark.parametrize(
    ("frames", "violation"),
    [
        ([AUDIO], "audio before run-task"),
        ([RUN, AUDIO], "audio before task-started"),
        ([command("run-task", "1")], "a task id that is not 32 hex digits"),
        ([command("run-task", **ASR)], "format is not pcm"),
        ([RUN, AWAIT_START, command("continue-task")], "continue-task in place of audio"),
        ([RUN, AWAIT_START, command("finish-task", "b" * 32)], "finish-task with another task's"),
    ],
)
async def test_the_stand_in_catches_a_client_that_breaks_the_protocol(server, frames, violation):
    server.script_tasks(MODEL, Fault("start", waits(0.1)))
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as session,
        session.ws_connect(dashscope_client.socket_url(server.url)) as socket,
    ):
        for frame in frames:
            if frame is AWAIT_START:
                await socket.receive()
            else:
                await (socket.send_bytes if frame is AUDIO else socket.send_json)(frame)
        assert (await socket.receive_json())["header"]["event"] == "task-failed"
    assert server.violations.pop().startswith(violation)


async def test_the_stand_in_serves_chat_on_the_same_port(server):
    server.script("qwen", says("hello"))
    async with aiohttp.ClientSession() as session:
        response = await session.post(f"{server.url}/chat/completions", json={"model": "qwen"})
        assert "hello" in await response.text()
