"""Reads the events of one Realtime response, as a model's stream."""

import asyncio
import base64
import codecs
import itertools
import math
from collections.abc import AsyncGenerator, Iterator

from model_layer import Finish, ModelError, TextDelta, ToolCall, TransientError
from model_layer.classification import classify
from model_layer.errors import RunawayError
from model_layer.events import ModelEvent, Progress
from model_layer.failover import now
from model_layer.output.words import WholeWords
from model_layer.usage import AudioUsage

from ...speaking.speaker import from_first_sound
from ...speech_services.chain import BYTES_A_SECOND
from ...text.speaking_time import seconds_to_say
from .dialects import Json
from .items import Item, decoded
from .session import Events

_ENOUGH_SECONDS = 1.5  # of unplayed audio. With less, a pause in the stream counts as a stall
_POLL_SECONDS = 0.2
_LONGEST_SECONDS = 300


class _Transcript:
    """It mostly comes before its audio, so words are held until there is audio enough for them."""

    def __init__(self) -> None:
        self._of_item = self._unsaid = ""
        self._characters = codecs.getincrementaldecoder("utf-16-le")("replace")
        self._words, self._spare_seconds = WholeWords(opens_reply=False), 0.0
        self.has_words = False

    def add(self, text: str) -> None:
        """An emoji's two halves may come in two pieces."""
        self._of_item += text
        self._unsaid += self._characters.decode(text.encode("utf-16-le", "surrogatepass"))
        self.has_words |= bool(text.strip())

    def complete(self, whole: str) -> None:
        """Adds what the deltas have left out of an item's text."""
        if whole.startswith(self._of_item):
            self.add(whole.removeprefix(self._of_item))

    def begin_item(self) -> None:
        self.add(" " if self._of_item else "")
        self._of_item = ""

    def said_in(self, seconds: float) -> str:
        self._spare_seconds += seconds
        ends = itertools.accumulate(map(seconds_to_say, self._unsaid))
        covered = [*itertools.takewhile(self._spare_seconds.__ge__, ends)]
        said, self._unsaid = self._unsaid[: len(covered)], self._unsaid[len(covered) :]
        self._spare_seconds -= max(covered, default=0)
        return self._words.feed(said)

    def rest(self) -> str:
        unsaid, self._unsaid, self._spare_seconds = self._unsaid, "", 0
        return self._words.feed(unsaid) + self._words.flush()


async def read_response(
    events: Events, spec: str, *, needs_words: bool
) -> AsyncGenerator[ModelEvent, None]:
    """Only sound is progress, so a model that writes and does not speak loses the race.

    With `needs_words`, the sound is held until the transcript begins.
    """
    transcript, sounded, held = _Transcript(), 0.0, b""
    enough_until = -math.inf
    while True:
        try:
            async with asyncio.timeout(_POLL_SECONDS if now() < enough_until else None):
                event = await events.get()
        except TimeoutError:
            yield TextDelta("", spec)  # it is not late while its audio still plays
            continue
        if isinstance(event, ModelError):
            raise event
        # Qwen-Omni has the older names, without "output_".
        match event["type"].replace(".output_audio", ".audio"):
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                yield Progress.TOOL_CALL
            case "response.output_item.added":
                transcript.begin_item()
            case "response.function_call_arguments.delta":
                yield Progress.TOOL_CALL
            case "response.audio_transcript.delta":
                transcript.add(event.get("delta") or "")
                if late_words := transcript.said_in(0):
                    yield TextDelta(late_words, spec, audio=b"")
            case "response.audio_transcript.done":
                transcript.complete(event.get("transcript") or "")
            case "response.audio.delta":
                held += base64.b64decode(event.get("delta") or "")
                ready = 0 if needs_words and not transcript.has_words else len(held) // 2 * 2
                audio, held = held[:ready], held[ready:]
                if audio := audio if sounded else from_first_sound(audio):
                    seconds = len(audio) / BYTES_A_SECOND
                    if (sounded := sounded + seconds) > _LONGEST_SECONDS:
                        raise RunawayError(f"its reply is longer than {_LONGEST_SECONDS} seconds")
                    enough_until = max(enough_until, now() - _ENOUGH_SECONDS) + seconds
                    yield TextDelta(transcript.said_in(seconds), spec, audio=audio)
            case "response.output_item.done" if event["item"].get("status") == "completed":
                if sounded and (rest := transcript.rest()):
                    yield TextDelta(rest, spec, audio=b"")  # so that a backup repeats none of it
            case "response.done":
                lacks = None if sounded else "transcript" if needs_words and held else "sound"
                for ending in _ending(event["response"], transcript, spec, lacks):
                    yield ending
                return


def _ending(
    response: Json, transcript: _Transcript, spec: str, lacks: str | None
) -> Iterator[ModelEvent]:
    """`lacks` says why nothing was played."""
    if usage := response.get("usage"):
        yield _usage(usage)
    items = [*map(decoded, response["output"])]
    finish = _finish(response, items, spec)
    if not transcript.has_words:
        transcript.add(" ".join(item.text for item in items if item.kind == "assistant"))
    if finish.reason == "stop" and lacks:
        raise TransientError(f"the response had no {lacks}")
    if finish.reason != "content_filter" and not lacks:
        yield TextDelta(transcript.rest(), spec, audio=b"")
    yield finish


def _finish(response: Json, items: list[Item], spec: str) -> Finish:
    match response["status"], response.get("status_details") or {}:
        case "completed", _:
            calls = [ToolCall(x.call_id, x.name, x.text, spec) for x in items if x.kind == "call"]
            return Finish("tool_calls" if calls else "stop", tuple(calls))
        case _, {"reason": "content_filter"}:
            return Finish("content_filter")
        case _, {"error": dict(error)}:
            raise classify(None, error)
        case status, details:
            raise TransientError(f"the response was {status} ({details.get('reason')})")


def _usage(usage: Json) -> AudioUsage:
    def details(side: str) -> Json:  # Qwen-Omni writes "tokens"
        return usage.get(f"{side}_token_details") or usage.get(f"{side}_tokens_details") or {}

    def count(counts: Json, name: str) -> int | None:
        value = counts.get(f"{name}_tokens")
        return value if isinstance(value, int) and value >= 0 else None

    taken, made = details("input"), details("output")
    spoken = count(made, "audio") if made else count(usage, "output")  # so no budget is passed
    return AudioUsage(
        count(usage, "input"),
        count(usage, "output"),
        count(taken, "cached"),
        input_audio_tokens=count(taken, "audio") or 0,
        output_audio_tokens=spoken or 0,
        cached_audio_tokens=count(taken.get("cached_tokens_details") or {}, "audio") or 0,
    )
