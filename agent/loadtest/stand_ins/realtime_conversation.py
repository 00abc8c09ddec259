"""The items of one session of the speech-to-speech stand-in."""

import base64
import itertools
from collections.abc import Callable

import numpy as np

from ...client.audio import SAMPLE_RATE
from .realtime_dialects import Json, OpenAI, RefusedError, new_id
from .replies import BYTES_A_SECOND, timed_words


class Conversation:
    def __init__(
        self, dialect: OpenAI, send: Callable[..., None], transcribe: Callable[[bytes], str]
    ) -> None:
        self._dialect, self._send, self._transcribe = dialect, send, transcribe
        self.items: list[Json] = []
        self.audio: dict[str, bytes] = {}
        """Each item's audio by the item's id, at the rate at which it was sent."""
        self._cached: list[tuple[str, int, int]] = []

    def create(self, event: Json) -> None:
        item = self._dialect.accepted_item(event["item"])
        item = item | {"id": item.get("id") or new_id("item"), "status": "completed"}
        if any(each["id"] == item["id"] for each in self.items):
            raise RefusedError("item_create_duplicate_item_id", f"'{item['id']}' already exists.")
        calls = [each.get("call_id") for each in self.items if each["type"] == "function_call"]
        if item["type"] == "function_call_output" and item["call_id"] not in calls:
            message = f"Tool call ID '{item['call_id']}' not found in conversation."
            raise RefusedError("invalid_tool_call_id", message)
        match event.get("previous_item_id"):
            case None:
                position = len(self.items)
            case "root":
                position = 0
            case previous:
                position = self.position(previous, "item_create_invalid_previous_item_id") + 1
        for part in item.get("content", ()):
            if part.get("audio"):
                self.audio[item["id"]] = base64.b64decode(part["audio"])
        self.insert(item, position)

    def delete(self, event: Json) -> None:
        del self.items[self.position(event["item_id"], "item_delete_invalid_item_id")]
        self._send("conversation.item.deleted", item_id=event["item_id"])

    def truncate(self, event: Json) -> None:
        item = self.items[self.position(event["item_id"], "item_truncate_invalid_item_id")]
        if item.get("role") != "assistant" or item["id"] not in self.audio:
            message = "Only model output audio messages can be truncated."
            raise RefusedError("unsupported_content_type", message)
        audio, kept = self.audio[item["id"]], event["audio_end_ms"] * BYTES_A_SECOND // 1000
        if kept > len(audio):
            message = f"Audio content is already shorter than {event['audio_end_ms']}ms"
            raise RefusedError("invalid_value", message)
        self.audio[item["id"]] = audio[:kept]
        heard = (word for start, word in timed_words(self.words_of(item)) if start < kept)
        item["content"] = [{"type": "output_audio", "transcript": "".join(heard)}]
        place = {key: event[key] for key in ("item_id", "content_index", "audio_end_ms")}
        self._send("conversation.item.truncated", **place)

    def insert(self, item: Json, position: int) -> None:
        self.items.insert(position, item)
        previous = self.id_before(position)
        self._send("conversation.item.added", item=item, previous_item_id=previous)
        if item["status"] == "completed":
            self._send("conversation.item.done", item=item, previous_item_id=previous)

    def position(self, item_id: str, error_code: str) -> int:
        for position, item in enumerate(self.items):
            if item["id"] == item_id:
                return position
        raise RefusedError(error_code, f"The item with id '{item_id}' does not exist.")

    def id_before(self, position: int) -> str | None:
        return self.items[position - 1]["id"] if position else None

    def words_of(self, item: Json) -> str:
        """What the model understands from a message."""
        if item["role"] == "user" and (audio := self.audio.get(item.get("id", ""))):
            samples = np.frombuffer(audio, "<i2", len(audio) // 2)
            times = np.arange(0, len(samples), self._dialect.input_rate / SAMPLE_RATE)
            resampled = np.interp(times, np.arange(len(samples)), samples)
            return self._transcribe(resampled.astype("<i2").tobytes())
        return "".join(part.get("text") or part.get("transcript") or "" for part in item["content"])

    def usage(self, prompt: str, context: list[Json], output: list[Json]) -> Json:
        """Whatever begins like the last response's input and output counts as cached."""
        read = [(prompt, len(prompt) // 4, 0), *map(self._tokens, context)]
        written = [*map(self._tokens, output)]
        pairs = zip(read, self._cached, strict=False)
        cached = [new for new, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
        self._cached = read + written
        inputs, hits, outputs = (
            {"text_tokens": sum(t for _, t, _ in each), "audio_tokens": sum(a for *_, a in each)}
            for each in (read, cached, written)
        )
        caching = {"cached_tokens": sum(hits.values()), "cached_tokens_details": hits}
        return {
            "total_tokens": sum(inputs.values()) + sum(outputs.values()),
            "input_tokens": sum(inputs.values()),
            "output_tokens": sum(outputs.values()),
            "input_token_details": inputs | caching,
            "output_token_details": outputs,
        }

    def _tokens(self, item: Json) -> tuple[str, int, int]:
        """An item's id, text tokens and audio tokens: 10 a second heard, and 20 a second spoken."""
        item_id, is_heard = item.get("id", ""), item.get("role") == "user"
        texts = [item.get("arguments"), item.get("output")]
        texts += [part.get("text") or part.get("transcript") for part in item.get("content", ())]
        bytes_a_token = 2 * self._dialect.input_rate // 10 if is_heard else BYTES_A_SECOND // 20
        audio_tokens = len(self.audio.get(item_id, b"")) // bytes_a_token
        return item_id, len("".join(filter(None, texts))) // 4 + 1, audio_tokens
