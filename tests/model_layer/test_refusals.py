"""A model that the vendor table does not know is refused once, and that is remembered."""

from dataclasses import replace

import pytest

from model_layer import AllModelsFailedError, Gateway, Policy, Registry, Settings, Tool
from model_layer.failover.health import Health
from model_layer.vendors import BUILT_IN
from tests.support.fakes import HELLO
from tests.support.stand_in import claude, fails, responds, says


def search(word: str):
    return word


REQUEST = replace(
    HELLO,
    tools=[Tool.of(search)],
    settings=Settings(temperature=0.3, seed=1, max_output_tokens=50, tool_choice="required"),
)
NEEDS_RESPONSES = (
    "Function tools with reasoning_effort are not supported for next in /v1/chat/completions. "
    "To use function tools, use /v1/responses."
)


def refusing(*rules):
    """Each rule is a test of the request, and the message that refuses it."""

    async def behave(request, seen):
        answer = {"messages": claude, "responses": responds}.get(seen.path.split("/")[-1], says)
        refusals = (fails(400, message=text) for is_refused, text in rules if is_refused(seen.body))
        return await next(refusals, answer("Hi."))(request, seen)

    return behave


@pytest.mark.parametrize(
    ("vendor", "rules", "sent"),
    [
        (
            "openai",
            [
                (
                    lambda body: body.get("reasoning_effort") == "none",
                    "Unsupported value: 'reasoning_effort' does not support 'none' with this "
                    "model. Supported values are: 'low', 'medium', and 'high'.",
                ),
                (lambda body: "messages" in body and "tools" in body, NEEDS_RESPONSES),
            ],
            {"reasoning": {"effort": "low"}, "temperature": None},
        ),
        (
            "anthropic",
            [
                (lambda body: "thinking" in body, "thinking.type: not supported for this model"),
                (
                    lambda body: body["tool_choice"]["type"] != "auto",
                    'tool_choice: type "tool" and "any" are not supported for this model.',
                ),
            ],
            {"thinking": None, "tool_choice": {"type": "auto"}},
        ),
        (
            "vllm",
            [
                (lambda body: "seed" in body, "Unrecognized request argument supplied: seed"),
                (lambda body: "temperature" in body, "invalid temperature: only 1 is allowed"),
                (lambda body: "max_tokens" in body, "No 'max_tokens'; use 'max_completion_tokens'"),
            ],
            {"seed": None, "temperature": None, "max_completion_tokens": 50},
        ),
    ],
)
async def test_the_first_turn_is_answered_and_the_next_call_asks_once(lab, vendor, rules, sent):
    lab.script("next", refusing(*rules))
    endpoint, health = replace(BUILT_IN[vendor], base_url=lab.url, api_key_env=None), Health()
    attempts = []
    for _ in range(2):
        registry = Registry({"v": endpoint})
        reply = await Gateway(Policy(primary="v:next"), registry, health=health).complete(REQUEST)
        attempts.append(len(reply.attempts))
        await registry.aclose()
    assert (reply.text, attempts[0] > 1, attempts[1]) == ("Hi.", True, 1)
    assert {key: lab.seen[-1].body.get(key) for key in sent} == sent


async def test_a_model_that_refuses_everything_teaches_nothing(lab, registry):
    lab.script("m", fails(400, message="bad temperature, seed, tool_choice and max_tokens"))
    gateway = Gateway(Policy(primary="lab:m"), registry)
    with pytest.raises(AllModelsFailedError):
        await gateway.complete(REQUEST)
    assert len(lab.seen) < 6
    lab.script("m", says("Hi."))
    await gateway.complete(REQUEST)
    assert lab.seen[-1].body == lab.seen[0].body
