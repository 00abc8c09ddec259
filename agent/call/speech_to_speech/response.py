"""Reads the events of one Realtime response, as a model's stream."""

import asyncio
import base64
import itertools
import math
from collections.abc import AsyncGenerator

from model_layer import Finish, ModelError, TextDelta, ToolCall, TransientError
from model_layer.classification import classify
from model_layer.events import ModelEvent, Progress
from model_layer.failover import now
from model_layer.output.words import WholeWords
from model_layer.usage import AudioUsage

from ...speaking.speaker import from_first_sound
from ...speech_services.chain import BYTES_A_SECOND
from .dialects import Json
from .items import decoded
from .session import Events

_ENOUGH_SECONDS = 1.5  # of unplayed audio. With less, a pause in the stream counts as a stall
_POLL_SECONDS = 0.2
# A little slower than people speak, so that a backup may repeat a word but skips none.
_SECONDS_A_LETTER, _SECONDS_A_SYLLABLE = 0.07, 0.26


def seconds_to_say(character: str) -> float:
    is_syllable = character.isdigit() or (character >= "\u3000" and character.isalpha())
    return _SECONDS_A_SYLLABLE if is_syllable else _SECONDS_A_LETTER


class _Transcript:
    """It arrives before its audio, so words are held until there is audio enough for them."""

    def __init__(self) -> None:
        self.unsaid = ""
        self._words, self._spare_seconds = WholeWords(opens_reply=False), 0.0

    def said_in(self, seconds: float) -> str:
        self._spare_seconds += seconds
        ends = itertools.accumulate(map(seconds_to_say, self.unsaid))
        covered = [*itertools.takewhile(self._spare_seconds.__ge__, ends)]
        said, self.unsaid = self.unsaid[: len(covered)], self.unsaid[len(covered) :]
        self._spare_seconds -= max(covered, default=0)
        return self._words.feed(said)

    def rest(self) -> str:
        return self._words.feed(self.unsaid) + self._words.flush()


async def read_response(events: Events, spec: str) -> AsyncGenerator[ModelEvent, None]:
    """Only sound is progress, so a model that writes and does not speak loses the race."""
    transcript, has_sounded, odd_byte = _Transcript(), False, b""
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
            case "response.output_item.added" if has_sounded:
                transcript.unsaid += " "
            case "response.function_call_arguments.delta":
                yield Progress.TOOL_CALL
            case "response.audio_transcript.delta":
                transcript.unsaid += event["delta"]
            case "response.audio.delta":
                audio = odd_byte + base64.b64decode(event["delta"])
                audio, odd_byte = audio[: len(audio) // 2 * 2], audio[len(audio) // 2 * 2 :]
                if audio := audio if has_sounded else from_first_sound(audio):
                    seconds, has_sounded = len(audio) / BYTES_A_SECOND, True
                    enough_until = max(enough_until, now() - _ENOUGH_SECONDS) + seconds
                    yield TextDelta(transcript.said_in(seconds), spec, audio=audio)
            case "response.done":
                response = event["response"]
                if usage := response.get("usage"):
                    yield _usage(usage)
                finish = _finish(response, spec)
                if finish.reason in ("stop", "tool_calls") and has_sounded:
                    yield TextDelta(transcript.rest(), spec, audio=b"")
                elif finish.reason == "stop":
                    raise TransientError("the response had no sound")
                yield finish
                return


def _finish(response: Json, spec: str) -> Finish:
    match response["status"], response.get("status_details") or {}:
        case "completed", _:
            items = map(decoded, response.get("output") or ())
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

    taken, made = details("input"), details("output")
    return AudioUsage(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        taken.get("cached_tokens"),
        input_audio_tokens=taken.get("audio_tokens") or 0,
        output_audio_tokens=made.get("audio_tokens") or 0,
        cached_audio_tokens=(taken.get("cached_tokens_details") or {}).get("audio_tokens") or 0,
    )
