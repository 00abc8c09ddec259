import pytest
from livekit.agents import APIError, llm

from bridge import GatewayLLM
from model_layer.errors import AuthError
from tests.support.fakes import FOREVER, FakeModel, gateway_over


def chat(*models):
    context = llm.ChatContext.empty()
    context.add_message(role="developer", content="Be kind.")
    context.add_message(role="user", content="Hello")
    return GatewayLLM(gateway_over(*models)).chat(chat_ctx=context)


async def test_text_comes_as_chunks_that_name_their_model():
    backup = FakeModel(["Hi", " there"])
    async with chat(FakeModel([AuthError("no")]), backup) as stream:
        deltas = [chunk.delta async for chunk in stream if chunk.delta]
    assert "".join(delta.content for delta in deltas) == "Hi there"
    assert {delta.extra["model"] for delta in deltas} == {"b:m"}
    assert [message.role for message in backup.requests[0].messages] == ["system", "user"]


async def test_livekit_does_not_retry_what_the_gateway_gave_up_on():
    model = FakeModel([AuthError("no")])
    with pytest.raises(APIError, match="every model failed"):
        await chat(model).collect()
    assert len(model.requests) == 1


async def test_closing_the_stream_closes_the_request():
    model = FakeModel(["Hi", FOREVER])
    async with chat(model) as stream:
        await anext(stream)
    assert model.open == 0
