"""A stand-in model that keeps the chat contract, in OpenAI's format or in Anthropic's."""

import json

from . import chat_contract as contract
from .stand_in import DONE, answers, claude, claude_events, delta, says, streams, tokens

KEY = "sk-the-vendors-own-key"
WINDOW = 2000

_NUMBERS = "One, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve."
_CHARACTERS_A_TOKEN = 4


async def keeps_the_contract(request, seen):
    is_claude = seen.path.endswith("/messages")
    behaviour = _refusal(seen, is_claude) or _answer(seen.body, is_claude)
    return await behaviour(request, seen)


def _refusal(seen, is_claude):
    if KEY not in seen.headers.get("x-api-key" if is_claude else "Authorization", ""):
        code = {"type": "authentication_error"} if is_claude else {"code": "invalid_api_key"}
        return answers({"error": {"message": "Incorrect API key provided", **code}}, 401)
    if len(json.dumps(seen.body)) > WINDOW * _CHARACTERS_A_TOKEN:
        error = {"type": "invalid_request_error", "message": "prompt is too long"}
        code = {} if is_claude else {"code": "context_length_exceeded", "message": "Too long."}
        return answers({"error": error | code}, 400)
    return None


def _answer(body, is_claude):
    said = json.dumps(body["messages"], ensure_ascii=False)
    if body.get("tools") and contract.STATUS not in said:
        return _tool_call(is_claude)
    if contract.STATUS in said:
        text = f"It is {contract.STATUS}."
    elif contract.CHINESE in said:
        text = "你好，欢迎光临。"
    elif contract.STORY in said:
        text = "".join(f"On day {day} the wind rose. " for day in range(100))
    else:
        text = _NUMBERS
    limit = body.get("max_tokens") or body["max_completion_tokens"]
    pieces, is_cut = tokens(text)[:limit], len(tokens(text)) > limit
    if is_claude:
        events = claude_events(*pieces, stop="max_tokens" if is_cut else "end_turn")
        return streams(events)
    return says("".join(pieces), finish="length" if is_cut else "stop")


def _tool_call(is_claude):
    if is_claude:
        call = {"type": "tool_use", "id": "toolu_1", "name": "ticket_status"}
        return claude(call | {"input": {"number": 7}}, stop="tool_use")
    function = {"name": "ticket_status", "arguments": '{"number": 7}'}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return streams(delta(role="assistant", tool_calls=[call]), delta("tool_calls"), DONE)
