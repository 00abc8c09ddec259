"""LiveKit's chat context as the model layer's messages, and back."""

from collections.abc import Iterable

from livekit.agents import llm

from model_layer.messages import Message, Text

FILTERED = "filtered"  # in a message's `extra`: a content filter ended its turn


def to_messages(items: Iterable[llm.ChatItem]) -> tuple[Message, ...]:
    return tuple(
        Message(
            "system" if item.role == "developer" else item.role,
            (Text(text),),
            FILTERED in item.extra,
        )
        for item in items
        if item.type == "message" and (text := item.text_content)
    )


def to_chat_context(messages: Iterable[Message]) -> llm.ChatContext:
    context = llm.ChatContext.empty()
    for message in messages:
        if message.role != "tool" and message.text:
            extra = {FILTERED: True} if message.filtered else {}
            context.add_message(role=message.role, content=message.text, extra=extra)
    return context
