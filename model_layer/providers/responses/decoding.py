"""A response in OpenAI's Responses format."""

import json
import secrets
from collections.abc import Iterator

from ...classification import classify
from ...dialects import Dialect
from ...errors import ModelError, TransientError
from ...events import Finish, FinishReason, ModelEvent, Progress, TextDelta
from ...messages import Reasoning, ToolCall
from ...usage import Usage
from ..wire import Json, original_name, text, tokens, with_whole_characters

_INCOMPLETE: dict[str, FinishReason] = {
    "max_output_tokens": "length",
    "max_tokens": "length",  # as older servers spell it
    "content_filter": "content_filter",
}
_PROGRESS = {"reasoning": Progress.REASONING, "function_call": Progress.TOOL_CALL}
_REASONING_KEYS = ("type", "id", "summary", "content", "encrypted_content")


class Decoder:
    def __init__(self, spec: str, dialect: Dialect) -> None:
        self.finished = False
        self._spec = spec
        self._dialect = dialect
        self._reason: str | None = None
        self._refused = False
        self._items: dict[int, Json] = {}
        self._has_closed_any = False
        self._with_text: set[int] = set()

    def feed(self, event: str, data: str) -> Iterator[ModelEvent]:
        if self.finished:
            return
        chunk = json.loads(data)
        if chunk.get("object") == "response":  # from a server that does not stream
            yield from self._end(chunk, chunk.get("status") or "completed")
            return
        kind = chunk.get("type", event).removeprefix("response.")
        if kind == "error" or chunk.get("error"):
            raise self._failure(chunk.get("error") or chunk)
        index = chunk.get("output_index", 0)
        match kind:
            case "output_item.added":
                self._items[index] = item = chunk["item"]
                if progress := _PROGRESS.get(item["type"]):
                    yield progress
            case "output_item.done":
                yield from self._close(index, chunk["item"])
            case "output_text.delta":
                yield from self._say(index, text(chunk["delta"]))
            case "function_call_arguments.delta":
                item, more = self._items.setdefault(index, {}), text(chunk["delta"])
                item["arguments"] = text(item.get("arguments")) + more
                if more.strip():
                    yield Progress.TOOL_CALL
            case "reasoning_text.delta" | "reasoning_summary_text.delta":
                yield Progress.REASONING
            case "refusal.delta" | "refusal.done":
                self._refused = True
            case "completed" | "incomplete" | "failed":
                response = chunk.get("response") or {}
                yield from self._end(response, response.get("status") or kind)

    def finish(self) -> Finish:
        parts: list[Reasoning | ToolCall] = []
        thoughts: list[Json] = []  # since the last text or call
        for item in map(with_whole_characters, self._items.values()):
            kind, call_id = item.get("type"), None
            if kind == "reasoning" and (item.get("encrypted_content") or item.get("content")):
                # With neither, it only refers to an item that was never stored.
                kept = {key: item[key] for key in _REASONING_KEYS if item.get(key)}
                thoughts.append({"summary": [], **kept})
            if kind == "function_call":
                call_id = text(item.get("call_id")) or f"call_{secrets.token_hex(8)}"
                name = original_name(text(item.get("name")), self._dialect)
                parts.append(ToolCall(call_id, name, text(item.get("arguments")), self._spec))
            elif kind != "message":
                continue
            parts += [Reasoning(self._spec, thought, call_id) for thought in thoughts]
            thoughts = []
            if phase := item.get("phase"):  # the model does worse if it is not sent back
                parts.append(Reasoning(self._spec, {"type": "message", "phase": phase}))
        reason = "content_filter" if self._refused else _INCOMPLETE.get(self._reason or "", "stop")
        return Finish(reason, tuple(parts), self._reason)

    def _say(self, index: int, words: str) -> Iterator[TextDelta]:
        if words:
            follows_another = bool(self._with_text) and index not in self._with_text
            self._with_text.add(index)
            yield TextDelta(f"\n{words}" if follows_another else words, self._spec)

    def _close(self, index: int, item: Json) -> Iterator[ModelEvent]:
        self._items[index] = item
        self._has_closed_any = True
        if item["type"] == "message":
            content = item.get("content") or ()
            self._refused = self._refused or any(part["type"] == "refusal" for part in content)
            if index not in self._with_text:
                yield from self._say(index, "".join(text(part.get("text")) for part in content))

    def _end(self, response: Json, status: str) -> Iterator[ModelEvent]:
        if usage := response.get("usage"):
            yield _usage(usage)
        if error := response.get("error"):  # only the error, since the rest holds the prompt
            raise self._failure(error)
        reason = text((response.get("incomplete_details") or {}).get("reason")) or status
        if status != "completed" and reason not in _INCOMPLETE:
            raise TransientError(f"the provider ended the stream with {reason!r}")
        if not self._has_closed_any:  # some servers send whole items only here
            for index, item in enumerate(response.get("output") or ()):
                if item["type"] != "message" or index in self._with_text or not self._with_text:
                    yield from self._close(index, item)
        self.finished, self._reason = True, reason

    def _failure(self, error: Json) -> ModelError:
        if "image" in str(error.get("code")):  # a bad picture is not an outage
            error = {**error, "status": 400}
        return classify(None, error, own_codes=self._dialect.codes)


def _usage(usage: Json) -> Usage:
    taken = usage.get("input_tokens_details") or {}
    return Usage(
        tokens(usage.get("input_tokens")),
        tokens(usage.get("output_tokens")),
        tokens(taken.get("cached_tokens")),
        tokens(taken.get("cache_write_tokens")),
        tokens((usage.get("output_tokens_details") or {}).get("reasoning_tokens")),
    )
