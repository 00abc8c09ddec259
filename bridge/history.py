"""Converts LiveKit's chat context to the model layer's messages."""

import itertools
from collections.abc import Iterable

from livekit.agents import llm
from pydantic import TypeAdapter

from model_layer.messages import Image, Message, Part, Text, ToolCall, ToolResult

FILTERED = "filtered"  # in a message's `extra`: a content filter ended its turn
LEDGER = "ledger"  # in a function call's `extra`: the original call, with its reasoning
THOUGHT = "thought"  # in a message's `extra`: a part of its text that was the model's thought

_PARTS = TypeAdapter(tuple[Part, ...])


def to_messages(items: Iterable[llm.ChatItem]) -> tuple[Message, ...]:
    messages: list[Message] = []
    for kind, run in itertools.groupby(items, lambda item: item.type):
        if kind == "function_call":  # calls made together share one message
            parts = (part for item in run for part in _parts(item))
            messages.append(Message("assistant", tuple(parts)))
        else:
            messages += filter(lambda message: message.parts, map(_message, run))
    return tuple(messages)


def _message(item: llm.ChatItem) -> Message:
    if item.type != "message":
        return Message("tool", _parts(item))
    role = "system" if item.role == "developer" else item.role
    return Message(role, _parts(item), FILTERED in item.extra)


def _parts(item: llm.ChatItem) -> tuple[Part, ...]:
    match item:
        case llm.ChatMessage():
            pictures = (each.image for each in item.content if isinstance(each, llm.ImageContent))
            images = (Image(url) for url in pictures if isinstance(url, str))
            return (Text(text), *images) if (text := _without_thought(item)) else tuple(images)
        case llm.FunctionCall():
            issued = item.extra.get(LEDGER) or [ToolCall(item.call_id, item.name, item.arguments)]
            return _PARTS.validate_python(issued)
        case llm.FunctionCallOutput():
            return (ToolResult(item.call_id, item.output, item.is_error),)
    return ()


def _without_thought(message: llm.ChatMessage) -> str:
    text, thought = message.text_content or "", message.extra.get(THOUGHT, "").strip()
    if not thought:
        return text
    if thought.startswith(text.strip()):  # interrupted before the answer began
        return ""
    return text.replace(thought, "", 1).strip()
