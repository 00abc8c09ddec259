"""Recorded streams, and the property that chunking changes nothing."""

import asyncio
import itertools
import json
import os
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model_layer import Endpoint, Gateway, ModelError, Policy, Registry, Tool, ToolCall
from model_layer.messages import Reasoning
from model_layer.providers.http import HttpProvider
from model_layer.vendors import BUILT_IN
from tests.support.fakes import HELLO
from tests.support.stand_in import DONE, claude_events, delta, event, streams

RECORDINGS = Path(
    os.environ.get("RECORDED_STREAMS") or Path(__file__).parents[3] / "shared" / "streams"
)


@pytest.fixture
def replay(lab, registry):
    if not RECORDINGS.is_dir():
        pytest.skip("pydantic-ai's recordings are not here; RECORDED_STREAMS names their folder")
    registry.register("claude", Endpoint(base_url=lab.url, dialect=BUILT_IN["anthropic"].dialect))
    return lambda *names: lab.script(
        "m", *(streams((RECORDINGS / f"{name}.sse").read_bytes()) for name in names)
    )


@pytest.mark.parametrize(
    ("name", "spec", "ending", "tokens", "thoughts"),
    [
        ("anthropic_thinking", "claude:m", "when crossing streets.", (43, 282), 1),
        ("deepseek_reasoning", "lab:m", "How can I help you today?", (6, 212), 1),
        ("snowflake_no_finish_reason", "lab:m", "4", (22, 5), 0),
        ("vllm_text", "lab:m", "1, 2, 3, 4, 5", (46, 14), 0),
    ],
)
async def test_recorded_answers(replay, ask, name, spec, ending, tokens, thoughts):
    replay(name)
    reply = await ask(spec)
    assert (reply.text.endswith(ending), reply.finish) == (True, "stop")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == tokens
    assert len(reply.messages[0].all(Reasoning)) == thoughts


@pytest.mark.parametrize(
    ("name", "cause"),
    [("groq_error_event", "tool_use_failed"), ("openrouter_late_error", "Token limit reached")],
)
async def test_recorded_failures(replay, ask, name, cause):
    replay(name)
    with pytest.raises(ModelError, match=cause):
        await ask()


async def test_a_recorded_tool_loop(replay, ask):
    async def get_capital(country: str):
        return {"UK": "London"}[country]

    replay("openai_tool_round_1", "openai_tool_round_2")
    reply = await ask(tools=[Tool.of(get_capital)])
    assert (reply.text, reply.usage.input_tokens) == ("The capital of the UK is London.", 53 + 78)
    assert reply.messages[1].parts[0].text == "London"


TEXT = "你好\u2028🙂 a<b, é"
STREAMS = {
    "openai": "".join(
        [
            ": keep-alive\n\n",
            delta(reasoning_content="想"),
            *(delta(content=piece) for piece in ("<thi", "nk>秘密</th", "ink>\n\n你好\u2028")),
            'data: {"choices": [{"delta": {"content": "\\ud83d"}}]}\n\n',
            'data: {"choices": [{"delta": {"content": "\\ude42 a<b, é"}}]}\n\n',
            delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": "f"}}]),
            delta("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": '{"城": 1}'}}]),
            event({"choices": [], "usage": {"prompt_tokens": 15, "completion_tokens": 7}}),
            DONE,
        ]
    ),
    "anthropic": claude_events(
        TEXT, {"type": "tool_use", "id": "c", "name": "f", "input": {"城": 1}}
    ),
}


def chunks(data, whole):
    edges = sorted(data.draw(st.sets(st.integers(0, len(whole)), max_size=60)) | {0, len(whole)})
    one_by_one = data.draw(st.booleans())
    return [
        whole[a:b] for a, b in itertools.pairwise(range(len(whole) + 1) if one_by_one else edges)
    ]


@settings(max_examples=100)
@given(st.sampled_from(list(STREAMS)), st.sampled_from(["\n", "\r\n", "\r"]), st.data())
def test_any_chunking_gives_the_same_message(vendor, newline, data):
    """The transport is a mock here, because a socket would join the chunks again."""

    async def body():
        for chunk in chunks(data, STREAMS[vendor].replace("\n", newline).encode()):
            yield chunk

    async def main():
        response = httpx.Response(
            200, headers={"content-type": "text/event-stream"}, content=body()
        )
        provider = HttpProvider(replace(BUILT_IN[vendor], api_key_env=None))
        provider.client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: response))
        async with aclosing(Registry({"v": provider})) as registry:
            gateway = Gateway(Policy(primary="v:m", max_attempts=1), registry)
            return await gateway.complete(replace(HELLO, tools=[Tool("f", "", {})]))

    reply = asyncio.run(main())
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == (TEXT, 15, 7)
    assert reply.messages[0].all(ToolCall) == [ToolCall("c", "f", '{"城": 1}', "v:m")]


async def test_an_emoji_split_in_reasoning_or_arguments_is_made_whole(lab, ask):
    def half(text):
        call = {"index": 0, "id": "c", "function": {"name": "f", "arguments": text}}
        chunk = {"choices": [{"delta": {"reasoning": text, "tool_calls": [call]}}]}
        return f"data: {json.dumps(chunk)}\n\n"

    lab.script("m", streams(half('{"a": "\ud83d'), half('\ude42"}'), DONE))
    thought, call = (await ask(tools=[Tool("f", "", {})])).messages[0].parts
    assert thought.payload["reasoning"] == call.arguments == '{"a": "🙂"}'
