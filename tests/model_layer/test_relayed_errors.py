"""Errors that a proxy relays. tests/interop has the real LiteLLM; these add older forms."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_layer import Gateway, ModelError, Policy
from model_layer.classification import classify
from tests.support.fakes import HELLO
from tests.support.stand_in import answers, says

QUOTA = "You exceeded your current quota, please check your plan and billing details."
ADVICE = "\n\nLiteLLM: model group 'k2-thinking' failed with the error above."
OLD_ADVICE = ". Received Model Group=k2-thinking\nAvailable Model Group Fallbacks=None"
SPENT = {"error": {"message": "Pay.", "code": "insufficient_quota"}}
DAILY = {"error": {"message": QUOTA, "details": [{"quotaId": "RequestsPerDay"}]}}


def litellm(text, code=None, advice=ADVICE):
    fields = {"provider_specific_fields": {"code": code}} if code else {}
    return {"error": {"message": f"litellm.{text}{advice}", **fields}}


def openrouter(raw):
    return {"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps(raw)}}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, litellm("BadRequestError: OpenAIException - no", "content_filter"), "ContentFilter"),
        (400, litellm("BadRequestError: litellm.ContentPolicyViolationError: no"), "ContentFilter"),
        (400, litellm("ContextWindowExceededError: BedrockException - no"), "ContextOverflow"),
        (400, litellm("BadRequestError: ZaiException - no", "1301"), "ContentFilter"),
        (400, litellm("BadRequestError: OpenAIException - no"), "BadRequest"),
        (400, litellm("BadRequestError: OpenAIException - no", advice=OLD_ADVICE), "BadRequest"),
        (400, litellm(f"BadRequestError: OpenAIException - you wrote {SPENT}"), "BadRequest"),
        (429, litellm(f"RateLimitError: OpenAIException - {QUOTA}", advice=OLD_ADVICE), "Account"),
        (429, litellm(f"RateLimitError: OpenAIException - Error code: 429 - {SPENT}"), "Account"),
        (429, litellm(f"RateLimitError: VertexAIException - {QUOTA}"), "RateLimit"),
        (429, litellm(f"RateLimitError: GeminiException - {json.dumps(DAILY).encode()}"), "Quota"),
        (
            429,
            litellm(f"RateLimitError: DashscopeException - {QUOTA}", "insufficient_quota"),
            "RateLimit",
        ),
        (None, litellm("APIConnectionError: no", "data_inspection_failed"), "ContentFilter"),
        (400, openrouter({"error": {"code": "content_filter"}}), "ContentFilter"),
        (
            429,
            litellm(f"RateLimitError: OpenrouterException - {json.dumps(openrouter(SPENT))}"),
            "Account",
        ),
    ],
)
def test_the_vendors_error_decides(status, body, kind):
    error = classify(status, body)
    assert (type(error).__name__, error.is_relayed) == (f"{kind}Error", True)


@pytest.mark.parametrize(
    ("status", "fields", "kind"),
    [
        (400, {"type": "budget_exceeded"}, "Account"),
        (401, {"type": "key_model_access_denied"}, "ModelNotFound"),
        (400, {"message": "{'error': 'Violated guardrail policy'}"}, "ContentFilter"),
    ],
)
def test_the_proxys_own_errors(status, fields, kind):
    error = classify(status, {"error": fields})
    assert (type(error).__name__, error.is_relayed) == (f"{kind}Error", False)


def test_the_message_is_the_vendors_and_quotes_no_chunk():
    text = "APIConnectionError: OpenAIException - It broke. Received Chunk={'reasoning': 'secret'}"
    assert str(classify(500, litellm(text))) == "HTTP 500: It broke"


async def test_one_vendors_empty_account_does_not_rest_the_proxys_other_models(lab, registry):
    lab.script("gpt", answers(litellm(f"RateLimitError: OpenAIException - {QUOTA}"), 429))
    lab.script("claude", says("Hello."))
    gateway = Gateway(Policy(primary="lab:gpt", fallback=["lab:claude"]), registry)
    assert [(await gateway.complete(HELLO)).text for _ in range(2)] == ["Hello."] * 2
    assert len(lab.asked("gpt")) == 1


@given(
    st.lists(st.sampled_from([*"{}[]'\":,1", "b'", "'error'", '"error"', '"metadata"', "\0", "é"])),
    st.sampled_from([1, 3000]),
)
def test_any_relayed_text_gives_an_error(pieces, times):
    text = "".join(pieces) * times
    for body in (litellm(f"APIError: XException - {text}"), {"metadata": {"raw": text}}):
        assert isinstance(classify(400, body), ModelError)
