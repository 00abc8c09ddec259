"""Recovers a vendor's error from the error of a proxy that relays it: LiteLLM or OpenRouter."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

# As in "litellm.RateLimitError: RateLimitError: OpenAIException - <the vendor's message or body>".
_LITELLM_OPENING = re.compile(
    r"(?P<classes>litellm\.\w+: (?:[\w.]+Error: )*)"
    r"(?:(?P<vendor>\w+)(?:Exception|Error)(?: \w+)? - )?(?:Error code: \d+ - )?"
)
# What follows names the model or quotes a chunk, and may hold any word.
_LITELLM_ADVICE = re.compile(
    r"\n\nLiteLLM: |\nmodel=|\.? Received (Model Group|Chunk)=| LiteLLM Retried: "
)
_LITELLM_CODES = {
    "ContentPolicyViolationError": "content_filter",
    "ContextWindowExceededError": "context_length_exceeded",
}
# Older versions of LiteLLM drop the code. Other vendors use these words for a rate limit.
_OPENAI_QUOTA = "You exceeded your current quota"
_LONGEST_BODY = 20_000


def unwrapped(body: Any) -> dict[str, Any]:
    """The error in a response's body."""
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": body}


def relayed(error: dict[str, Any]) -> dict[str, Any] | None:
    """The error with the vendor's own fields restored, or None if no proxy relayed it.

    `vendor` and `proxy_code` are added, if the proxy names the vendor or the kind of error.
    """
    metadata = error.get("metadata")
    if opening := _LITELLM_OPENING.match(str(error.get("message"))):
        inner = _from_litellm(opening, error.get("provider_specific_fields"))
    elif isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter
        inner = {"metadata": metadata | {"raw": None}} | _parsed(str(metadata["raw"]))
    else:
        return None
    return {"status_code": error.get("code")} | error | {k: v for k, v in inner.items() if v}


def _from_litellm(opening: re.Match[str], fields: Any) -> dict[str, Any]:
    text = _LITELLM_ADVICE.split(opening.string[opening.end() :], maxsplit=1)[0]
    vendor = (opening["vendor"] or "").lower()
    code = next((code for name, code in _LITELLM_CODES.items() if name in opening["classes"]), None)
    error = {"vendor": vendor, "proxy_code": code}
    if vendor == "openai" and text.startswith(_OPENAI_QUOTA):
        error["code"] = "insufficient_quota"
    return error | (fields if isinstance(fields, dict) else {}) | _parsed(text)


def _parsed(text: str) -> dict[str, Any]:
    """The text is a plain message, or a body: as JSON, or as Python prints a dict or bytes."""
    body: Any = text
    if len(text) <= _LONGEST_BODY:
        if text.startswith(("b'", 'b"', "{'", "[{'")):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                body = ast.literal_eval(text)
        with suppress(ValueError, TypeError, RecursionError):
            body = json.loads(body)
    return unwrapped(body)
