"""Estimates tokens without a tokenizer, since each model in a chain has its own."""

import json
import math
from collections.abc import Iterable

from .messages import Image, Message, Part, Reasoning, Text, ToolCall, ToolResult
from .tools import Tool

# A little on the safe side for today's tokenizers. An overflow error corrects what they miss.
_TOKENS_PER_ASCII, _TOKENS_PER_OTHER = 0.3, 1.2
_IMAGE_TOKENS = 1100
_MESSAGE_TOKENS = 6


def count(text: str) -> int:
    """About how many tokens. A Chinese character weighs as much as four English letters."""
    ascii_length = len(text.encode("ascii", "ignore"))
    other_length = len(text) - ascii_length
    return math.ceil(ascii_length * _TOKENS_PER_ASCII + other_length * _TOKENS_PER_OTHER)


def head(text: str, tokens: int) -> str:
    """As much of the beginning of `text` as fits."""
    while text and (size := count(text)) > tokens:
        text = text[: max(0, len(text) * tokens // size)]
    return text


def tokens_in(messages: Iterable[Message]) -> int:
    return sum(_MESSAGE_TOKENS + sum(map(_part_tokens, message.parts)) for message in messages)


def tool_tokens(tools: Iterable[Tool]) -> int:
    return sum(_MESSAGE_TOKENS * 3 + count(schema_text(tool)) for tool in tools)


def schema_text(tool: Tool) -> str:
    return json.dumps([tool.name, tool.description, dict(tool.parameters)], ensure_ascii=False)


def _part_tokens(part: Part) -> int:
    match part:
        case Text():
            return count(part.text)
        case Image():
            return _IMAGE_TOKENS
        case Reasoning():
            return count(str(part.payload))
        case ToolCall():
            return _MESSAGE_TOKENS * 4 + count(part.name + part.arguments)
        case ToolResult():
            return _MESSAGE_TOKENS * 3 + count(part.text)
