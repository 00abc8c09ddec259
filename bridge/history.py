"""LiveKit's chat context as the model layer's messages, and back."""

from collections.abc import Iterable

from livekit.agents import llm

from model_layer.messages import Message, Text


def to_messages(items: Iterable[llm.ChatItem]) -> tuple[Message, ...]:
    return tuple(
        Message("system" if item.role == "developer" else item.role, (Text(text),))
        for item in items
        if item.type == "message" and (text := item.text_content)
    )


def to_chat_context(messages: Iterable[Message]) -> llm.ChatContext:
    context = llm.ChatContext.empty()
    for message in messages:
        context.add_message(role=message.role, content=message.text)
    return context
