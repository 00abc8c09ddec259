"""A response in Anthropic's Messages format."""

import json
from collections.abc import Iterator

from ...classification import classify
from ...dialects import Dialect
from ...errors import TransientError
from ...events import Finish, FinishReason, ModelEvent, Progress, TextDelta
from ...messages import Reasoning, ToolCall
from ...usage import Usage
from ..wire import Json, text, tokens, with_whole_characters

_FINISH_REASONS: dict[str, FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_UNFINISHED = ("schema_enforcement_failed", "pause_turn")
_THOUGHTS = ("thinking", "redacted_thinking")


class Decoder:
    def __init__(self, spec: str, dialect: Dialect) -> None:
        self.finished = False
        self._spec = spec
        self._dialect = dialect
        self._reason: str | None = None
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}

    def feed(self, event: str, data: str) -> Iterator[ModelEvent]:
        chunk = json.loads(data)
        match chunk.get("type", event):
            case "error":
                raise classify(None, chunk, own_codes=self._dialect.codes)
            case "message_start":  # its output count is not final
                yield self._count({**(chunk["message"].get("usage") or {}), "output_tokens": None})
            case "content_block_start":
                yield from self._open(chunk["index"], chunk["content_block"])
            case "content_block_delta":
                yield from self._extend(self._blocks.setdefault(chunk["index"], {}), chunk["delta"])
            case "message_delta":
                yield self._count(chunk.get("usage") or {})
                self._stop(chunk["delta"].get("stop_reason"))
            case "message_stop":
                self.finished = True
            case "message":  # from a server that does not stream
                for index, block in enumerate(chunk["content"]):
                    yield from self._open(index, block)
                yield self._count(chunk.get("usage") or {})
                self._stop(chunk.get("stop_reason"))

    def finish(self) -> Finish:
        parts: list[Reasoning | ToolCall] = []
        for block in map(with_whole_characters, self._blocks.values()):
            if block.get("type") in _THOUGHTS:
                parts.append(Reasoning(self._spec, block))
            elif block.get("type") == "tool_use":
                arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
                parts.append(ToolCall(block["id"], block["name"], arguments, self._spec))
        return Finish(_FINISH_REASONS.get(self._reason or "", "stop"), tuple(parts), self._reason)

    def _open(self, index: int, block: Json) -> Iterator[ModelEvent]:
        self._blocks[index] = block
        if block["type"] in _THOUGHTS:
            yield Progress.REASONING
        elif block["type"] == "tool_use":
            block |= {"id": text(block["id"]), "name": text(block["name"])}
            yield Progress.TOOL_CALL
        elif opening := text(block.get("text")):
            yield TextDelta(opening, self._spec)

    def _extend(self, block: Json, delta: Json) -> Iterator[ModelEvent]:
        if more := text(delta.get("text")):
            yield TextDelta(more, self._spec)
        for key in ("thinking", "signature", "partial_json"):
            if more := text(delta.get(key)):
                block[key] = text(block.get(key)) + more
                yield Progress.TOOL_CALL if key == "partial_json" else Progress.REASONING

    def _stop(self, reason: str | None) -> None:
        if reason in _UNFINISHED:
            raise TransientError(f"the provider ended the stream with {reason!r}")
        if reason:
            self.finished, self._reason = True, text(reason)

    def _count(self, usage: Json) -> Usage:
        """Counts are cumulative, and `input_tokens` leaves out whatever the cache held or took."""
        known = self._usage = self._usage | {k: v for k, v in usage.items() if v is not None}
        fresh, read, written = (
            tokens(known.get(f"{kind}input_tokens"))
            for kind in ("", "cache_read_", "cache_creation_")
        )
        return Usage(
            None if fresh is None else fresh + (read or 0) + (written or 0),
            tokens(known.get("output_tokens")),
            read,
            written,
            tokens(known.get("output_tokens_details", {}).get("thinking_tokens")),
        )
