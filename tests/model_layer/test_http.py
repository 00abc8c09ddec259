"""The HTTP provider, over real loopback sockets."""

import asyncio

import pytest

from model_layer import Endpoint, Gateway, Message, Policy, Request, SpecError
from model_layer.errors import AuthError, TransientError
from tests.support.fakes import HELLO
from tests.support.processes import eventually
from tests.support.stand_in import DONE, HANG, RESET, answers, delta, fails, says, streams


async def test_text_and_usage_arrive_and_the_connection_is_used_again(lab, ask):
    lab.script("m", says("你好, world"))
    reply = await ask()
    await ask()
    assert reply.text == "你好, world"
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 4)
    assert len({seen.client_port for seen in lab.seen}) == 1


@pytest.mark.parametrize(
    "behaviour",
    [
        streams(delta(content="Hi"), DONE),
        streams(delta(content="Hi"), delta("stop")),
        streams(delta(content="Hi"), delta("stop"), DONE, "data: bye\n\n"),
        streams("event: ping\ndata: ping\n\n", delta(content="Hi"), DONE),
        streams(delta(content="Hi"), delta("stop"), HANG),
        streams(
            ": ping\r\n\r\n", delta(content=None), delta("stop", content="Hi").replace(" ", "")
        ),
        answers({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}),
    ],
)
async def test_the_ways_in_which_servers_end_a_good_reply(lab, ask, behaviour):
    lab.script("m", behaviour)
    assert (await ask()).text == "Hi"


@pytest.mark.parametrize(
    "behaviour",
    [
        streams(delta(content="Hi")),
        streams(delta(content="Hi"), RESET),
        streams("data: {broken\n\n"),
        streams("data: [1]\n\n"),
        streams(delta(content=7), DONE),
        streams("<html>Welcome to the hotel's wifi</html>", content_type="text/html"),
    ],
)
async def test_a_broken_stream_is_a_retryable_failure(lab, ask, behaviour):
    lab.script("m", behaviour)
    with pytest.raises(TransientError):
        await ask()


async def test_a_timed_out_request_closes_its_connection(lab, registry):
    lab.script("stuck", streams(": keep-alive\n\n", HANG))
    lab.script("m", says("Hi"))
    policy = Policy(primary="lab:stuck", fallback=("lab:m",), timeout=0.5, max_attempts=1)
    assert (await Gateway(policy, registry).complete(HELLO)).model == "lab:m"
    assert eventually(lambda: not lab.asked("stuck")[0].open)


async def test_a_key_goes_only_to_its_provider_and_never_into_an_error(
    lab, registry, ask, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-another-vendor")
    monkeypatch.setenv("LAB_KEY", " sk-of-the-lab\n")
    registry.register("keyed", Endpoint(base_url=lab.url, api_key_env="LAB_KEY"))
    lab.script("m", says("Hi"), fails(401, message="密钥 sk-of-the-lab 无效" + "啊" * 999))
    await ask()
    with pytest.raises(AuthError, match=r"密钥 \*\*\* 无效") as raised:
        await ask("keyed:m")
    assert len(str(raised.value)) < 400
    keys = [seen.headers["Authorization"] for seen in lab.seen]
    assert keys == ["Bearer no-key", "Bearer sk-of-the-lab"]


async def test_the_history_takes_a_shape_that_strict_servers_accept(lab, ask):
    lab.script("m", says("Hi"))
    said = [Message.assistant("Welcome"), Message.user("a"), Message.assistant(" ")]
    await ask(request=Request((Message.system("Be kind"), *said, Message.user("b"))))
    messages = lab.seen[0].body["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert messages[-1]["content"] == "a\nb"


async def test_a_spec_splits_at_its_first_colon(lab, registry, ask):
    lab.script("qwen3:8b", says("Hi"))
    assert (await ask(" Lab:qwen3:8b")).text == "Hi"
    with pytest.raises(SpecError, match="did you mean 'openai'"):
        registry.resolve("opnai:gpt")
    with pytest.raises(SpecError, match="provider:model"):
        registry.resolve("gpt")


async def test_a_crowd_leaves_some_connections_for_the_next_crowd(lab, ask):
    lab.script("m", says("Hi", after=0.3))
    for _ in range(2):
        await asyncio.gather(*(ask() for _ in range(40)))
    first, second = ({seen.client_port for seen in half} for half in (lab.seen[:40], lab.seen[40:]))
    assert len(first & second) == 32
