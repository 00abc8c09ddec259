import pytest
from livekit.agents import APIError, llm

from bridge import GatewayLLM
from model_layer import Finish, ModelError, ToolCall, ToolResult
from model_layer.errors import AuthError
from model_layer.messages import Reasoning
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


async def test_livekits_tools_go_out_and_come_back_with_their_reasoning():
    @llm.function_tool
    async def book(seats: int):
        """Book a table."""

    thought, asked = Reasoning("a:m", {"reasoning": "hm"}), ToolCall("x.1", "book", "{}", "a:m")
    model = FakeModel([Finish("tool_calls", (thought, asked))], ["Booked."])
    bridge, context = GatewayLLM(gateway_over(model)), llm.ChatContext.empty()
    context.add_message(role="user", content="Book")

    (made,) = (
        await bridge.chat(chat_ctx=context, tools=[book], tool_choice="required").collect()
    ).tool_calls
    context.items += [
        llm.FunctionCall(**made.model_dump(exclude={"type"})),
        llm.FunctionCallOutput(call_id=made.call_id, output="7", is_error=False),
    ]
    await bridge.chat(chat_ctx=context, tools=[book]).collect()

    first, second = model.requests
    assert (first.tools[0].parameters["required"], first.settings.tool_choice) == (
        ["seats"],
        "required",
    )
    assert [m.parts for m in second.messages[1:]] == [(thought, asked), (ToolResult("x.1", "7"),)]


@pytest.mark.looptime
async def test_metrics_name_the_model_of_each_of_two_overlapping_streams():
    primary = FakeModel([ModelError("not this request")], [1, "From a."])
    bridge = GatewayLLM(gateway_over(primary, FakeModel(["From b.", FOREVER]), hedge_after="off"))
    context = llm.ChatContext.empty()
    context.add_message(role="user", content="Hello")

    async with bridge.chat(chat_ctx=context) as interrupted:
        named = {}
        bridge.on("metrics_collected", lambda m: named.update({m.cancelled: m.metadata.model_name}))
        assert (await anext(interrupted)).delta.extra["model"] == "b:m"
        assert (await bridge.chat(chat_ctx=context).collect()).text == "From a."
    assert named == {True: "b:m", False: "a:m"}
    assert bridge.model == "a:m"
