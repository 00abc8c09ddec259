"""A stand-in speech-to-speech service. It keeps a conversation and refuses what a real one does."""

import asyncio
import base64
import itertools
import json
import secrets
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from aiohttp import web

from ...client.audio import SAMPLE_RATE
from . import FIRST_SOUND_SECONDS, REALTIME_HERTZ, Fault, Faults
from .realtime_dialects import Json, OpenAI, Qwen, RefusedError
from .replies import TOKEN, tone_for, usual_reply

_BYTES_A_SECOND = 2 * SAMPLE_RATE
_CHUNK_BYTES = _BYTES_A_SECOND // 5
_TRANSCRIPT_LEAD_BYTES = _BYTES_A_SECOND // 2
_SHORTEST_COMMIT_MS = 100
_FRAME_MS = 20
_PADDING_MS = 300
_LOUD = 100  # RMS, of 32,767


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Json]] = ()
    """The name and arguments of each tool that is called after the text, if it is on offer."""


@dataclass
class Response:
    id: str
    settings: Json
    """The session's settings, with this response's own over them."""
    context: list[Json]
    output: list[Json] = field(default_factory=list)
    status: str = "in_progress"

    @property
    def in_conversation(self) -> bool:
        return self.settings.get("conversation") != "none"

    def offers(self, tool: str) -> bool:
        names = [each.get("function", each)["name"] for each in self.settings["tools"]]
        return tool in names and self.settings["tool_choice"] != "none"


class Realtime:
    def __init__(
        self, transcribe: Callable[[bytes], str], reply: Callable[[str], str] = usual_reply
    ) -> None:
        self.transcribe, self.reply_to = transcribe, reply
        self.script = deque[Reply]()
        """Each response takes the next of these. Without one, it answers with `reply`."""
        self.faults = Faults()
        self.first_sound_seconds = FIRST_SOUND_SECONDS
        self.speed = 4.0
        """Seconds of audio that are sent in a second."""

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if status := self.faults.refusal:
            error = {"message": "the stand-in refuses on purpose"}
            return web.json_response({"error": error}, status=status)
        socket = web.WebSocketResponse(max_msg_size=2**25, compress=False)
        await socket.prepare(request)
        await self.session_for(request).run(socket)
        return socket

    def session_for(self, request: web.Request) -> "Session":
        return Session(self, request.query["model"])

    def take_fault(self) -> Fault | None:
        fault = self.faults.fault
        if self.faults.once:
            self.faults.fault = None
        return fault


class Session:
    def __init__(self, service: Realtime, model: str) -> None:
        self._service = service
        self.dialect = Qwen() if model.startswith("qwen") else OpenAI()
        self._seconds = service.faults.session_seconds or self.dialect.session_seconds
        self.settings: Json = {
            "id": _new_id("sess"),
            "object": "realtime.session",
            "model": model,
            "instructions": "",
            "tools": [],
            "tool_choice": "auto",
        } | self.dialect.defaults(expires_at=int(time.time() + self._seconds))
        self.items: list[Json] = []
        self.audio: dict[str, bytes] = {}
        """Each item's audio by the item's id, at the rate at which it was sent."""
        self.buffer = bytearray()
        self.responses: list[Response] = []
        self.is_open = True
        self._outbox = asyncio.Queue[str | None]()
        self._tasks: set[asyncio.Task[None]] = set()
        self._active: dict[str, tuple[Response, asyncio.Task[None]]] = {}
        self._bytes_a_ms = 2 * self.dialect.input_rate // 1000
        self._unjudged = bytearray()
        self._judged_ms = self._quiet_ms = 0
        self._speech_id: str | None = None
        self._cached: list[tuple[str, int, int]] = []

    async def run(self, socket: web.WebSocketResponse) -> None:
        self._start(self._write(socket))
        limit = asyncio.get_running_loop().call_later(self._seconds, self.expire)
        self.send("session.created", session=self.settings)
        try:
            async for message in socket:
                if message.type is web.WSMsgType.TEXT and self.is_open:
                    self.receive(json.loads(message.data))
        finally:
            self.is_open = False
            limit.cancel()
            for task in self._tasks:
                task.cancel()

    def receive(self, event: Json) -> None:
        handlers: dict[str, Callable[[Json], None]] = {
            "session.update": self._update,
            "input_audio_buffer.append": self._append,
            "input_audio_buffer.clear": self._clear,
            "input_audio_buffer.commit": self._commit,
            "input_image_buffer.append": lambda _: None,
            "conversation.item.create": self._create,
            "conversation.item.delete": self._delete,
            "conversation.item.truncate": self._truncate,
            "response.create": self._respond,
            "response.cancel": self._cancel,
        }
        try:
            if (kind := event["type"]) not in handlers or kind in self.dialect.refuses:
                raise RefusedError("invalid_value", f"Invalid value: '{kind}'.")
            handlers[kind](event)
        except KeyError as key:
            self.refuse(RefusedError("missing_required_parameter", f"Missing {key}."), event)
        except RefusedError as error:
            self.refuse(error, event)

    def refuse(self, error: RefusedError, event: Json) -> None:
        self.send("error", error=error.details | {"event_id": event.get("event_id")})

    def send(self, kind: str, **fields: Any) -> None:
        event = self.dialect.written({"type": kind, "event_id": _new_id("event"), **fields})
        if event and self.is_open:
            self._outbox.put_nowait(json.dumps(event))

    def expire(self) -> None:
        self.refuse(RefusedError("session_expired", "Your session hit the maximum duration."), {})
        self.close()

    def close(self) -> None:
        self.is_open = False
        self._outbox.put_nowait(None)

    def words_of(self, item: Json) -> str:
        """What the model understands from a message."""
        if item["role"] == "user" and (audio := self.audio.get(item.get("id", ""))):
            samples = np.frombuffer(audio, "<i2", len(audio) // 2)
            times = np.arange(0, len(samples), self.dialect.input_rate / SAMPLE_RATE)
            resampled = np.interp(times, np.arange(len(samples)), samples)
            return self._service.transcribe(resampled.astype("<i2").tobytes())
        return "".join(part.get("text") or part.get("transcript") or "" for part in item["content"])

    async def _write(self, socket: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            while text := await self._outbox.get():
                await socket.send_str(text)
            await asyncio.shield(socket.close())

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _update(self, event: Json) -> None:
        self.dialect.check_settings(event["session"])
        self.settings = _merged(self.settings, event["session"])
        self.send("session.updated", session=self.settings)

    # The visitor's audio

    def _append(self, event: Json) -> None:
        self.buffer += (audio := base64.b64decode(event["audio"]))
        if detection := self.dialect.detection(self.settings):
            self._unjudged += audio
            while len(self._unjudged) >= (size := _FRAME_MS * self._bytes_a_ms):
                frame, self._unjudged = self._unjudged[:size], self._unjudged[size:]
                self._detect_turn(bool(np.frombuffer(frame, "<i2").std() > _LOUD), detection)

    def _detect_turn(self, is_loud: bool, detection: Json) -> None:
        self._judged_ms += _FRAME_MS
        self._quiet_ms = 0 if is_loud else self._quiet_ms + _FRAME_MS
        if is_loud and not self._speech_id:
            self._speech_id = _new_id("item")
            del self.buffer[: -len(self._unjudged) - _PADDING_MS * self._bytes_a_ms]
            start = {"audio_start_ms": max(0, self._judged_ms - _PADDING_MS)}
            self.send("input_audio_buffer.speech_started", item_id=self._speech_id, **start)
            if detection.get("interrupt_response") is not False and (response := self._speaking()):
                self._stop(response, "turn_detected")
        elif self._speech_id and self._quiet_ms >= (detection.get("silence_duration_ms") or 500):
            end = {"audio_end_ms": self._judged_ms}
            self.send("input_audio_buffer.speech_stopped", item_id=self._speech_id, **end)
            self._commit({})
            if detection.get("create_response") is not False:
                self._respond({})

    def _clear(self, _: Json) -> None:
        self.buffer.clear()
        self.send("input_audio_buffer.cleared")

    def _commit(self, _: Json) -> None:
        if (length := len(self.buffer) // self._bytes_a_ms) < _SHORTEST_COMMIT_MS:
            message = f"Expected at least 100ms of audio, but buffer only has {length}ms of audio."
            raise RefusedError("input_audio_buffer_commit_empty", message)
        item_id, self._speech_id = self._speech_id or _new_id("item"), None
        self.audio[item_id], self.buffer = bytes(self.buffer), bytearray()
        previous = self._id_before(len(self.items))
        self.send("input_audio_buffer.committed", item_id=item_id, previous_item_id=previous)
        content = [{"type": "input_audio", "transcript": None}]
        item = {"id": item_id, "type": "message", "role": "user", "content": content}
        self._insert(item | {"status": "completed"}, len(self.items))
        if self.dialect.transcribes(self.settings):
            self._start(self._send_transcript(item, length / 1000))

    async def _send_transcript(self, item: Json, seconds: float) -> None:
        """Like a real one, the transcript comes after the reply has begun."""
        await asyncio.sleep(1.5 * self._service.first_sound_seconds)
        self.send(
            "conversation.item.input_audio_transcription.completed",
            item_id=item["id"],
            content_index=0,
            transcript=self.words_of(item),
            usage={"type": "duration", "seconds": seconds},
        )

    # The conversation

    def _create(self, event: Json) -> None:
        item = self.dialect.accepted_item(event["item"])
        item = item | {"id": item.get("id") or _new_id("item"), "status": "completed"}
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
                position = self._position(previous, "item_create_invalid_previous_item_id") + 1
        for part in item.get("content", ()):
            if part.get("audio"):
                self.audio[item["id"]] = base64.b64decode(part["audio"])
        self._insert(item, position)

    def _delete(self, event: Json) -> None:
        del self.items[self._position(event["item_id"], "item_delete_invalid_item_id")]
        self.send("conversation.item.deleted", item_id=event["item_id"])

    def _truncate(self, event: Json) -> None:
        item = self.items[self._position(event["item_id"], "item_truncate_invalid_item_id")]
        if item.get("role") != "assistant" or item["id"] not in self.audio:
            message = "Only model output audio messages can be truncated."
            raise RefusedError("unsupported_content_type", message)
        audio, kept = self.audio[item["id"]], event["audio_end_ms"] * _BYTES_A_SECOND // 1000
        if kept > len(audio):
            message = f"Audio content is already shorter than {event['audio_end_ms']}ms"
            raise RefusedError("invalid_value", message)
        if (response := self._speaking()) and item in response.output:
            self._stop(response, "client_cancelled")
        self.audio[item["id"]] = audio[:kept]
        heard = (word for start, word in _timed(self.words_of(item)) if start < kept)
        item["content"] = [{"type": "output_audio", "transcript": "".join(heard)}]
        place = {key: event[key] for key in ("item_id", "content_index", "audio_end_ms")}
        self.send("conversation.item.truncated", **place)

    def _insert(self, item: Json, position: int) -> None:
        self.items.insert(position, item)
        previous = self._id_before(position)
        self.send("conversation.item.added", item=item, previous_item_id=previous)
        if item["status"] == "completed":
            self.send("conversation.item.done", item=item, previous_item_id=previous)

    def _position(self, item_id: str, error_code: str) -> int:
        for position, item in enumerate(self.items):
            if item["id"] == item_id:
                return position
        raise RefusedError(error_code, f"The item with id '{item_id}' does not exist.")

    def _id_before(self, position: int) -> str | None:
        return self.items[position - 1]["id"] if position else None

    # Responses

    def _speaking(self) -> Response | None:
        return next((each for each, _ in self._active.values() if each.in_conversation), None)

    def _respond(self, event: Json) -> None:
        options = self.dialect.response_options(event.get("response") or {})
        context = [
            self.items[self._position(item["id"], "invalid_value")]
            if item["type"] == "item_reference"
            else item
            for item in (self.items if options.get("input") is None else options["input"])
        ]
        settings = self.settings | {key: each for key, each in options.items() if each is not None}
        response = Response(_new_id("resp"), settings, [dict(item) for item in context])
        if response.in_conversation and (active := self._speaking()):
            message = f"Conversation already has an active response in progress: {active.id}."
            raise RefusedError("conversation_already_has_active_response", message)
        self.responses.append(response)
        match fault := self._service.take_fault():
            case "hang":
                pass
            case "close":
                self.close()
            case "expire":
                self.expire()
            case _:
                self.send("response.created", response=_described(response))
                self._active[response.id] = response, self._start(self._answer(response, fault))

    def _cancel(self, event: Json) -> None:
        response = self._speaking()
        if named := event.get("response_id"):
            response = self._active[named][0] if named in self._active else None
        if response is None:
            raise RefusedError(*self.dialect.nothing_to_cancel)
        self._stop(response, "client_cancelled")

    def _stop(self, response: Response, reason: str) -> None:
        self._active[response.id][1].cancel()
        if response.output and response.output[-1]["status"] == "in_progress":
            self._end_item(response, "incomplete")
        self._finish(response, "cancelled", reason=reason)

    async def _answer(self, response: Response, fault: Fault | None) -> None:
        due = time.monotonic() + self._service.first_sound_seconds
        reply = Reply() if fault in ("fail", "silent") else self._reply_for(response)
        await asyncio.sleep(due - time.monotonic())
        if fault == "fail":
            error = {"type": "server_error", "code": None, "message": "failed on purpose"}
            self._finish(response, "failed", error=error)
            return
        if reply.text:
            await self._say(response, reply.text, fault)
        for name, arguments in reply.calls:
            self._call(response, name, json.dumps(arguments))
            if fault == "close-after-tool-call":
                self.close()
        self._finish(response, "completed")

    def _reply_for(self, response: Response) -> Reply:
        reply = self._service.script.popleft() if self._service.script else Reply()
        calls = [call for call in reply.calls if response.offers(call[0])]
        if reply.text or calls:
            return Reply(reply.text, calls)
        asked = [item for item in response.context if item.get("role") == "user"]
        return Reply(self._service.reply_to(self.words_of(asked[-1]) if asked else ""))

    async def _say(self, response: Response, text: str, fault: Fault | None) -> None:
        item: Json = {"type": "message", "role": "assistant", "content": []}
        place = self._begin_item(response, item) | {"content_index": 0}
        modalities = response.settings.get("output_modalities", response.settings.get("modalities"))
        if modalities == ["text"]:
            self.send("response.content_part.added", part={"type": "text", "text": ""}, **place)
            item["content"] = [{"type": "output_text", "text": text}]
            self.send("response.output_text.delta", delta=text, **place)
            self._end_item(response, "completed")
            return
        self.send("response.content_part.added", part={"type": "audio", "transcript": ""}, **place)
        item["content"] = [part := {"type": "output_audio", "transcript": ""}]
        audio, words = tone_for(text, hertz=REALTIME_HERTZ), deque(_timed(text))
        fails_at = min(len(audio) // 2, self._service.faults.after_seconds * _BYTES_A_SECOND)
        for start in range(0, len(audio), _CHUNK_BYTES):
            if fault in ("stall", "close-mid-answer") and start >= fails_at:
                if fault == "close-mid-answer":
                    self.close()
                await asyncio.Event().wait()
            end = start + _CHUNK_BYTES
            while words and words[0][0] < end + _TRANSCRIPT_LEAD_BYTES:
                part["transcript"] += (word := words.popleft()[1])
                self.send("response.output_audio_transcript.delta", delta=word, **place)
            self.audio[item["id"]] = audio[:end]
            delta = base64.b64encode(audio[start:end]).decode()
            self.send("response.output_audio.delta", delta=delta, **place)
            await asyncio.sleep(_CHUNK_BYTES / _BYTES_A_SECOND / self._service.speed)
        self._end_item(response, "completed")

    def _call(self, response: Response, name: str, arguments: str) -> None:
        item = {"type": "function_call", "name": name, "call_id": _new_id("call"), "arguments": ""}
        place = self._begin_item(response, item) | {"call_id": item["call_id"]}
        item["arguments"] = arguments
        self.send("response.function_call_arguments.delta", delta=arguments, **place)
        self.send("response.function_call_arguments.done", name=name, arguments=arguments, **place)
        self._end_item(response, "completed")

    def _begin_item(self, response: Response, item: Json) -> Json:
        item |= {"id": _new_id("item"), "status": "in_progress"}
        response.output.append(item)
        self.send("response.output_item.added", item=item, **_place(response))
        if response.in_conversation:
            self._insert(item, len(self.items))
        return _place(response) | {"item_id": item["id"]}

    def _end_item(self, response: Response, status: str) -> None:
        item = response.output[-1]
        item["status"] = status
        place = _place(response) | {"item_id": item["id"], "content_index": 0}
        for part in item.get("content", ()):
            if "text" in part:
                self.send("response.output_text.done", text=part["text"], **place)
            else:
                self.send("response.output_audio.done", **place)
                words = part["transcript"]
                self.send("response.output_audio_transcript.done", transcript=words, **place)
            kind = part["type"].removeprefix("output_")
            self.send("response.content_part.done", part=part | {"type": kind}, **place)
        if item in self.items:
            previous = self._id_before(self.items.index(item))
            self.send("conversation.item.done", item=item, previous_item_id=previous)
        self.send("response.output_item.done", item=item, **_place(response))

    def _finish(self, response: Response, status: str, **details: Any) -> None:
        del self._active[response.id]
        response.status = status
        ending = {
            "status_details": {"type": status, **details} if details else None,
            "usage": self._usage(response),
        }
        self.send("response.done", response=_described(response) | ending)

    def _usage(self, response: Response) -> Json:
        """Whatever begins like the last response's input and output counts as cached."""
        prompt = response.settings["instructions"] + json.dumps(response.settings["tools"])
        read = [(prompt, len(prompt) // 4, 0), *map(self._tokens, response.context)]
        written = [*map(self._tokens, response.output)]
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
        bytes_a_token = 100 * self._bytes_a_ms if is_heard else _BYTES_A_SECOND // 20
        audio_tokens = len(self.audio.get(item_id, b"")) // bytes_a_token
        return item_id, len("".join(filter(None, texts))) // 4 + 1, audio_tokens


def _new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _timed(text: str) -> list[tuple[int, str]]:
    """Each word, after the byte of the audio at which it starts."""
    return [(len(tone_for(text[: word.start()])), word[0]) for word in TOKEN.finditer(text)]


def _place(response: Response) -> Json:
    return {"response_id": response.id, "output_index": len(response.output) - 1}


def _described(response: Response) -> Json:
    return {
        "object": "realtime.response",
        "id": response.id,
        "status": response.status,
        "output": response.output,
        "conversation_id": "conv_stand_in" if response.in_conversation else None,
        "metadata": response.settings.get("metadata"),
    }
