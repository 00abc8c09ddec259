"""OpenAI's Responses format, over real sockets."""

from dataclasses import replace

import pytest

from model_layer import Dialect, Endpoint, Gateway, Policy, Settings, Tool, Usage, errors
from tests.support.fakes import HELLO
from tests.support.stand_in import RESET, event, responds, response_events, says, streams

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "private"}
CALL = {"type": "function_call", "call_id": "call_1", "name": "search", "arguments": '{"word":"a"}'}


async def search(word: str):
    return f"found {word}"


SEARCHING = replace(HELLO, tools=[Tool.of(search)], settings=Settings(reasoning="low"))


@pytest.fixture(autouse=True)
def _provider(lab, registry):
    registry.register("r", Endpoint(base_url=lab.url, dialect=Dialect(wire="responses")))


async def test_a_tool_round_sends_the_reasoning_back_and_stores_nothing(lab, ask):
    lab.script("m", responds(THOUGHT, CALL), responds("It is found."))
    reply = await ask("r:m", SEARCHING)
    assert (reply.text, reply.usage) == ("It is found.", Usage(20, 14, 6, None, 4))
    seen = lab.seen[1]
    assert (seen.path, seen.body["store"]) == ("/v1/responses", False)
    result = {"type": "function_call_output", "call_id": "call_1", "output": "found a"}
    assert seen.body["input"][1:] == [THOUGHT, CALL, result]


async def test_a_backup_in_another_format_finishes_and_never_sees_the_reasoning(lab, registry):
    begun = response_events("We open at nine. ")[:-2]
    lab.script("m", responds(THOUGHT, CALL), streams(*begun, 0.05, RESET))
    lab.script("b", says("We close at five."))
    gateway = Gateway(Policy(primary="r:m", fallback="lab:b", max_attempts=1), registry)
    assert (await gateway.complete(SEARCHING)).text == "We open at nine. We close at five."
    assert "found a" in lab.seen[-1].texts
    assert "private" not in str(lab.seen[-1].body)


@pytest.mark.parametrize(
    ("reason", "finish"), [("max_output_tokens", "length"), ("content_filter", "content_filter")]
)
async def test_an_incomplete_response(lab, ask, reason, finish):
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    lab.script("m", responds("We open at nine.", **ending))
    assert (await ask("r:m")).finish == finish


@pytest.mark.parametrize(
    ("behaviour", "kind"),
    [
        (responds(status="failed", error={"code": "server_error"}), errors.TransientError),
        (streams(event({"type": "error", "code": "insufficient_quota"})), errors.AccountError),
        (streams(*response_events("Hi")[:-1]), errors.TransientError),
        (streams(event({"type": "response.output_item.added"})), errors.TransientError),
    ],
)
async def test_a_failure_in_the_stream(lab, ask, behaviour, kind):
    lab.script("m", behaviour)
    with pytest.raises(kind):
        await ask("r:m")
