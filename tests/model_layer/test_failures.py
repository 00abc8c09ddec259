"""Each vendor's errors, over real sockets, and the class that each one gets."""

import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from model_layer import AllModelsFailedError, Gateway, ModelError, Policy, errors
from model_layer.classification import classify
from model_layer.vendors import BUILT_IN
from tests.support.fakes import HELLO
from tests.support.stand_in import DONE, answers, delta, event, streams


def error(message="scripted", **fields):
    return {"error": {"message": message, **fields}}


def gemini(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "7s"}]
    return [error("You exceeded your current quota", code=429, details=details)]


@pytest.fixture
def failure(lab, registry):
    async def failure(vendor, behaviour):
        registry.register("v", replace(BUILT_IN[vendor], base_url=lab.url, api_key_env=None))
        lab.script("m", behaviour)
        with pytest.raises(ModelError) as raised:
            [event async for event in registry.resolve("v:m").stream(HELLO)]
        return type(raised.value).__name__.removesuffix("Error")

    return failure


@pytest.mark.parametrize(
    ("vendor", "status", "body", "kind"),
    [
        ("openai", 400, error("you sent 429 items; retry 503 times"), "BadRequest"),
        ("openai", 500, error("401 of 404 shards: maximum context length"), "Transient"),
        ("openai", 429, error(code="rate_limit_exceeded"), "RateLimit"),
        ("openai", 429, error(type="insufficient_quota", code=None), "Account"),
        ("openai", 429, error(code="project_spend_limit_exceeded"), "Account"),
        ("openai", 429, error("Request too large", code="rate_limit_exceeded"), "ContextOverflow"),
        ("openai", 400, error(code="context_length_exceeded"), "ContextOverflow"),
        ("openai", 403, error(code="model_not_found"), "ModelNotFound"),
        ("openai", 413, "too big", "ContextOverflow"),
        ("openai", 400, error("Unrecognized argument: reasoning_effort"), "ReasoningRefused"),
        ("dashscope", 429, error("check your billing", code="insufficient_quota"), "RateLimit"),
        ("dashscope", 429, error("Free allocated quota exceeded", code="Throttling"), "Quota"),
        ("dashscope", 403, error(code="AllocationQuota.FreeTierOnly"), "Quota"),
        ("dashscope", 400, {"code": "Arrearage", "message": "pay"}, "Account"),
        ("dashscope", 400, error(code="DataInspectionFailed"), "ContentFilter"),
        ("dashscope", 400, error("Range of input length should be [1, 9]"), "ContextOverflow"),
        ("dashscope", 400, error("Range of max_tokens should be [1, 9]"), "BadRequest"),
        ("dashscope", 400, error("Model not exist."), "ModelNotFound"),
        ("deepseek", 402, error(), "Account"),
        ("anthropic", 529, error(type="overloaded_error"), "Transient"),
        (
            "anthropic",
            429,
            error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
            "Account",
        ),
        ("anthropic", 400, error("Your credit balance is too low"), "Account"),
        ("anthropic", 400, error("Invalid `signature` in `thinking` block"), "StaleReasoning"),
        ("gemini", 429, gemini("RequestsPerMinute"), "RateLimit"),
        ("gemini", 429, gemini("RequestsPerDayPerProject"), "Quota"),
        ("gemini", 400, [error(details=[{"reason": "API_KEY_INVALID"}])], "Auth"),
        ("ollama", 400, {"error": "the input exceeds the context length"}, "ContextOverflow"),
        ("llamacpp", 400, error(type="exceed_context_size_error"), "ContextOverflow"),
        ("openrouter", 403, error(code=403, metadata={"reasons": ["x"]}), "ContentFilter"),
        ("openrouter", 400, error(metadata={"raw": "prompt is too long"}), "ContextOverflow"),
        ("moonshot", 429, error(type="exceeded_current_quota_error"), "Account"),
        ("zhipu", 429, error(code="1113"), "Account"),
        ("zhipu", 400, error(code="1301"), "ContentFilter"),
        ("openai", 400, error(code="1301"), "BadRequest"),
        ("ark", 400, error(code="InputTextSensitiveContentDetected"), "ContentFilter"),
        ("ark", 429, error(code="RateLimitExceeded.EndpointRPMExceeded"), "RateLimit"),
    ],
    ids=lambda value: str(value)[-30:],
)
async def test_refusals(failure, vendor, status, body, kind):
    assert await failure(vendor, answers(body, status)) == kind


THROTTLED = 'id:1\nevent:error\n:HTTP_STATUS/429\ndata:{"code":"Throttling","message":"slow"}\n\n'


@pytest.mark.parametrize(
    ("vendor", "behaviour", "kind"),
    [
        ("openai", streams(event(error(type="server_error"))), "Transient"),
        ("openrouter", streams(event(error(code=429) | {"choices": []})), "RateLimit"),
        ("openrouter", answers(error(code=402)), "Account"),
        ("dashscope", streams(THROTTLED), "RateLimit"),
        ("dashscope", streams(delta(content=THROTTLED), DONE), "RateLimit"),
        ("dashscope", streams(event(error(code="data_inspection_failed"))), "ContentFilter"),
        ("deepseek", streams(delta("insufficient_system_resource"), DONE), "Transient"),
        (
            "anthropic",
            streams("event: error\n", event(error(type="rate_limit_error"))),
            "RateLimit",
        ),
    ],
)
async def test_errors_after_a_200(failure, vendor, behaviour, kind):
    assert await failure(vendor, behaviour) == kind


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, {}, 0.25),
        ({"retry-after": "1.5"}, {}, 1.5),
        ({}, gemini("PerMinute"), 7),
        ({}, error("please try again after 3 seconds"), 3),
        *(({"retry-after": odd}, {}, None) for odd in ("-1", "inf", "nan", "soon", "")),
    ],
)
def test_retry_after(headers, body, seconds):
    assert classify(429, body, headers).retry_after == seconds


def test_retry_after_as_a_date_and_advice_not_to_retry():
    date = formatdate(time.time() + 1000, usegmt=True)
    assert 900 < classify(503, {}, {"retry-after": date}).retry_after <= 1000
    assert classify(503, {}, {"x-should-retry": "false"}).action is errors.Action.NEXT


@pytest.mark.parametrize("fields", [{"error": {"code": 500}}, {"code": 500}])
def test_an_error_with_no_message_does_not_quote_the_reasoning_beside_it(fields):
    chunk = fields | {"choices": [{"delta": {"reasoning": "secret"}}]}
    assert "secret" not in str(classify(None, chunk))


async def test_a_refusal_that_only_mentions_thinking_does_not_turn_thinking_on(lab, registry):
    registry.register("v", replace(BUILT_IN["deepseek"], base_url=lab.url, api_key_env=None))
    refusal = answers(error("invalid input: 'I was thinking of Friday'"), 400)
    lab.script("m", refusal)
    gateway = Gateway(Policy(primary="v:m"), registry)
    with pytest.raises(AllModelsFailedError):
        await gateway.complete(HELLO)
    lab.script("m", streams(delta(content="Hi"), DONE))
    await gateway.complete(HELLO)
    assert lab.seen[-1].body["thinking"] == {"type": "disabled"}
