"""The real LiteLLM proxy, between the gateway and stand-ins for OpenAI and Anthropic."""

from contextlib import aclosing

import pytest
import yaml

from agent.launcher.ports import free_port
from model_layer import Endpoint, Gateway, Policy, Registry
from tests.support import contract_model, speech_contract
from tests.support.chat_contract import CHECKS, Target
from tests.support.fakes import HELLO
from tests.support.speech_to_speech import SpeechToSpeechStandIn
from tests.support.stand_in import answers, fails, says

KEY = "sk-the-proxys-key"
SPEAKER = "gpt-realtime-2.1"
MODELS = {"gpt": "openai/gpt", "claude": "anthropic/claude", "backup": "openai/backup"}
MODELS[SPEAKER] = f"openai/{SPEAKER}"
QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.fixture(scope="module")
def vendor():
    with SpeechToSpeechStandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def proxy(serving, vendor, tmp_path_factory):
    def entry(name, model):
        url = vendor.url.removesuffix("/v1") if name == "claude" else vendor.url
        settings = {"model": model, "api_base": url, "api_key": contract_model.KEY}
        return {"model_name": name, "litellm_params": settings}

    config, port = tmp_path_factory.mktemp("config") / "litellm.yaml", free_port()
    settings = {
        "model_list": [entry(*each) for each in MODELS.items()],
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "general_settings": {"master_key": KEY},
    }
    config.write_text(yaml.safe_dump(settings))
    url, arguments = f"http://127.0.0.1:{port}", ["--config", config, "--port", port]
    arguments += ["--host", "127.0.0.1"]
    with serving(
        "litellm", arguments, f"{url}/health/liveliness", LITELLM_LOCAL_MODEL_COST_MAP="True"
    ):
        yield Endpoint(base_url=f"{url}/v1", api_key_env="PROXY_KEY")


@pytest.fixture(autouse=True)
def _fresh(monkeypatch, vendor):
    monkeypatch.setenv("PROXY_KEY", KEY)
    vendor.seen.clear()
    vendor.script("backup", says("The backup answered."))


@pytest.mark.parametrize("model", ["gpt", "claude"])
@pytest.mark.parametrize("check", CHECKS)
async def test_the_chat_contract(proxy, vendor, model, check):
    vendor.script(model, contract_model.keeps_the_contract)
    await check(Target(proxy, model, window=contract_model.WINDOW))


async def test_the_speech_to_speech_contract(proxy, vendor):
    vendor.replies(*speech_contract.RIGHT_REPLIES)
    for check in speech_contract.CHECKS:
        await check(Target(proxy, SPEAKER))
    assert vendor.sessions[-1].history[1] == ("assistant", "One, two, three,")
    assert not any(session.errors for session in vendor.sessions)


@pytest.mark.parametrize("fault", ["fail", "silent", "close", "expire"])
async def test_a_chat_model_answers_when_speech_to_speech_fails(proxy, vendor, fault):
    vendor.fail(fault, once=True)
    async with speech_contract.gateway_to(Target(proxy, SPEAKER), "backup") as gateway:
        reply = await gateway.complete(HELLO)
    assert (reply.text, reply.attempts[0].outcome) == ("The backup answered.", "error")


def anthropic_error(status, kind, message):
    return answers({"type": "error", "error": {"type": kind, "message": message}}, status)


async def reply_when(proxy, vendor, model, behaviour):
    vendor.script(model, behaviour)
    policy = Policy(primary=f"p:{model}", fallback="p:backup", hedge_after="off", backoff=0.01)
    async with aclosing(Registry({"p": proxy})) as registry, Gateway(policy, registry) as gateway:
        return await gateway.complete(HELLO)


@pytest.mark.parametrize(
    "behaviour",
    [
        fails(400, "content_filter", "The response was filtered."),
        fails(400, "content_policy_violation", "Rejected as a result of our safety system."),
        fails(400, "data_inspection_failed", "Input data may contain inappropriate content."),
        says("", finish="content_filter"),
    ],
)
async def test_a_content_filter_is_not_answered_by_the_backup(proxy, vendor, behaviour):
    reply = await reply_when(proxy, vendor, "gpt", behaviour)
    assert (reply.finish, vendor.asked("backup")) == ("content_filter", [])


@pytest.mark.parametrize(
    ("model", "behaviour", "requests"),
    [
        ("gpt", fails(429, "insufficient_quota", QUOTA), 1),
        ("gpt", fails(401, "invalid_api_key", "Incorrect API key provided."), 1),
        ("gpt", fails(429, "rate_limit_exceeded", "Rate limit reached."), 2),
        ("gpt", fails(503), 2),
        (
            "claude",
            anthropic_error(400, "invalid_request_error", "Your credit balance is too low"),
            1,
        ),
        ("claude", anthropic_error(529, "overloaded_error", "Overloaded"), 2),
    ],
)
async def test_only_a_passing_failure_is_retried(proxy, vendor, model, behaviour, requests):
    reply = await reply_when(proxy, vendor, model, behaviour)
    assert (reply.text, len(vendor.asked(model))) == ("The backup answered.", requests)
