"""The OpenAI-compatible chat format."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from ..events import Finish, FinishReason, Usage
from ..messages import Request
from .failures import classify

PATH = "chat/completions"

_FINISH_REASONS: dict[str, FinishReason] = {"length": "length", "content_filter": "content_filter"}


def encode(name: str, request: Request) -> dict[str, Any]:
    """Neighbours of one role are merged and a user speaks first, as the strictest servers want."""
    spoken = (message for message in request.messages if message.text.strip())
    messages = [
        {"role": role, "content": "\n".join(message.text for message in run)}
        for role, run in itertools.groupby(spoken, lambda message: message.role)
    ]
    opening = next((i for i, each in enumerate(messages) if each["role"] != "system"), None)
    if opening is not None and messages[opening]["role"] == "assistant":
        messages.insert(opening, {"role": "user", "content": "…"})
    return {
        "model": name,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


class Decoder:
    """Reads one response, an event at a time."""

    def __init__(self) -> None:
        self.finished = False
        self._reason: FinishReason = "stop"
        self._usage = Usage()

    def feed(self, event: str, data: str) -> Iterator[str]:
        if data.strip() == "[DONE]":
            self.finished = True
            return
        chunk = json.loads(data)
        if event == "error" or chunk.get("error"):
            raise classify(None, chunk)
        if usage := chunk.get("usage"):
            self._usage = Usage(usage.get("prompt_tokens"), usage.get("completion_tokens"))
        for choice in (chunk.get("choices") or [])[:1]:
            if text := (choice.get("delta") or choice.get("message") or {}).get("content"):
                yield "" + text  # which refuses anything but text
            if reason := choice.get("finish_reason"):
                self.finished = True
                self._reason = _FINISH_REASONS.get(reason, "stop")

    def finish(self) -> Finish:
        return Finish(self._reason, self._usage)
