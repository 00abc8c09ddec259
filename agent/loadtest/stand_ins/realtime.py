"""A stand-in speech-to-speech service. It keeps a conversation and refuses what a real one does."""

import asyncio
import base64
import json
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from aiohttp import web

from . import FIRST_SOUND_SECONDS, REALTIME_HERTZ, Fault, Faults
from .realtime_conversation import Conversation
from .realtime_dialects import Json, OpenAI, Qwen, RefusedError, new_id
from .replies import BYTES_A_SECOND, timed_words, tone_for, usual_reply

_SHORTEST_COMMIT_MS = 100
_FRAME_MS = 20
_PADDING_MS = 300
_LOUD = 100  # RMS, of 32,767
_CHUNK_BYTES = BYTES_A_SECOND // 5
_TRANSCRIPT_LEAD_BYTES = BYTES_A_SECOND // 2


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
        self.service = service
        self.dialect = Qwen() if model.startswith("qwen") else OpenAI()
        self._seconds = service.faults.session_seconds or self.dialect.session_seconds
        self.settings: Json = {
            "id": new_id("sess"),
            "object": "realtime.session",
            "model": model,
            "instructions": "",
            "tools": [],
            "tool_choice": "auto",
        } | self.dialect.defaults(expires_at=int(time.time() + self._seconds))
        self.buffer = bytearray()
        self.conversation = Conversation(self.dialect, self.send, service.transcribe)
        self.answers = Responses(self)
        self.is_open = True
        self._outbox = asyncio.Queue[str | None]()
        self._tasks: set[asyncio.Task[None]] = set()
        self._bytes_a_ms = 2 * self.dialect.input_rate // 1000
        self._unjudged = bytearray()
        self._judged_ms = self._quiet_ms = 0
        self._speech_id: str | None = None

    async def run(self, socket: web.WebSocketResponse) -> None:
        self.start(self._write(socket))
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
            "conversation.item.create": self.conversation.create,
            "conversation.item.delete": self.conversation.delete,
            "conversation.item.truncate": self._truncate,
            "response.create": self._respond,
            "response.cancel": self.answers.cancel,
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
        event = self.dialect.written({"type": kind, "event_id": new_id("event"), **fields})
        if event and self.is_open:
            self._outbox.put_nowait(json.dumps(event))

    def expire(self) -> None:
        self.refuse(RefusedError("session_expired", "Your session hit the maximum duration."), {})
        self.close()

    def close(self) -> None:
        self.is_open = False
        self._outbox.put_nowait(None)

    async def _write(self, socket: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            while text := await self._outbox.get():
                await socket.send_str(text)
            await asyncio.shield(socket.close())

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _update(self, event: Json) -> None:
        self.dialect.check_settings(event["session"])
        self.settings = _merged(self.settings, event["session"])
        self.send("session.updated", session=self.settings)

    def _respond(self, event: Json) -> None:
        options = self.dialect.response_options(event.get("response") or {})
        self.answers.create(self.settings, options)

    def _truncate(self, event: Json) -> None:
        self.conversation.truncate(event)
        response = self.answers.speaking()
        if response and any(item["id"] == event["item_id"] for item in response.output):
            self.answers.stop(response, "client_cancelled")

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
            self._speech_id = new_id("item")
            del self.buffer[: -len(self._unjudged) - _PADDING_MS * self._bytes_a_ms]
            start = {"audio_start_ms": max(0, self._judged_ms - _PADDING_MS)}
            self.send("input_audio_buffer.speech_started", item_id=self._speech_id, **start)
            if detection.get("interrupt_response") is not False and (
                response := self.answers.speaking()
            ):
                self.answers.stop(response, "turn_detected")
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
        item_id, self._speech_id = self._speech_id or new_id("item"), None
        self.conversation.audio[item_id], self.buffer = bytes(self.buffer), bytearray()
        previous = self.conversation.id_before(len(self.conversation.items))
        self.send("input_audio_buffer.committed", item_id=item_id, previous_item_id=previous)
        content = [{"type": "input_audio", "transcript": None}]
        item = {"id": item_id, "type": "message", "role": "user", "content": content}
        self.conversation.insert(item | {"status": "completed"}, len(self.conversation.items))
        if self.dialect.transcribes(self.settings):
            self.start(self._send_transcript(item, length / 1000))

    async def _send_transcript(self, item: Json, seconds: float) -> None:
        """Like a real one, the transcript comes after the reply has begun."""
        await asyncio.sleep(1.5 * self.service.first_sound_seconds)
        self.send(
            "conversation.item.input_audio_transcription.completed",
            item_id=item["id"],
            content_index=0,
            transcript=self.conversation.words_of(item),
            usage={"type": "duration", "seconds": seconds},
        )


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


class Responses:
    def __init__(self, session: Session) -> None:
        self._session, self._send = session, session.send
        self._service, self._conversation = session.service, session.conversation
        self.all: list[Response] = []
        self._active: dict[str, tuple[Response, asyncio.Task[None]]] = {}

    def speaking(self) -> Response | None:
        return next((each for each, _ in self._active.values() if each.in_conversation), None)

    def create(self, settings: Json, options: Json) -> None:
        context = [
            self._conversation.items[self._conversation.position(item["id"], "invalid_value")]
            if item["type"] == "item_reference"
            else item
            for item in (
                self._conversation.items if options.get("input") is None else options["input"]
            )
        ]
        settings = settings | {key: each for key, each in options.items() if each is not None}
        response = Response(new_id("resp"), settings, [dict(item) for item in context])
        if response.in_conversation and (active := self.speaking()):
            message = f"Conversation already has an active response in progress: {active.id}."
            raise RefusedError("conversation_already_has_active_response", message)
        self.all.append(response)
        match fault := self._service.take_fault():
            case "hang":
                pass
            case "close":
                self._session.close()
            case "expire":
                self._session.expire()
            case _:
                self._send("response.created", response=_described(response))
                self._active[response.id] = (
                    response,
                    self._session.start(self._answer(response, fault)),
                )

    def cancel(self, event: Json) -> None:
        response = self.speaking()
        if named := event.get("response_id"):
            response = self._active[named][0] if named in self._active else None
        if response is None:
            raise RefusedError(*self._session.dialect.nothing_to_cancel)
        self.stop(response, "client_cancelled")

    def stop(self, response: Response, reason: str) -> None:
        self._active[response.id][1].cancel()
        if response.output and response.output[-1]["status"] == "in_progress":
            self._end_item(response, "incomplete")
        self._finish(response, "cancelled", reason=reason)

    async def _answer(self, response: Response, fault: Fault | None) -> None:
        clock = asyncio.get_running_loop().time
        due = clock() + self._service.first_sound_seconds
        reply = Reply() if fault in ("fail", "silent") else self._reply_for(response)
        await asyncio.sleep(due - clock())
        if fault == "fail":
            error = {"type": "server_error", "code": None, "message": "failed on purpose"}
            self._finish(response, "failed", error=error)
            return
        if reply.text:
            await self._say(response, reply.text, fault)
        for name, arguments in reply.calls:
            self._call(response, name, json.dumps(arguments))
            if fault == "close-after-tool-call":
                self._session.close()
        self._finish(response, "completed")

    def _reply_for(self, response: Response) -> Reply:
        reply = self._service.script.popleft() if self._service.script else Reply()
        calls = [call for call in reply.calls if response.offers(call[0])]
        if reply.text or calls:
            return Reply(reply.text, calls)
        asked = [item for item in response.context if item.get("role") == "user"]
        return Reply(
            self._service.reply_to(self._conversation.words_of(asked[-1]) if asked else "")
        )

    async def _say(self, response: Response, text: str, fault: Fault | None) -> None:
        item: Json = {"type": "message", "role": "assistant", "content": []}
        place = self._begin_item(response, item) | {"content_index": 0}
        modalities = response.settings.get("output_modalities", response.settings.get("modalities"))
        if modalities == ["text"]:
            self._send("response.content_part.added", part={"type": "text", "text": ""}, **place)
            item["content"] = [{"type": "output_text", "text": text}]
            self._send("response.output_text.delta", delta=text, **place)
            self._end_item(response, "completed")
            return
        self._send("response.content_part.added", part={"type": "audio", "transcript": ""}, **place)
        item["content"] = [part := {"type": "output_audio", "transcript": ""}]
        audio, words = tone_for(text, hertz=REALTIME_HERTZ), deque(timed_words(text))
        fails_at = min(len(audio) // 2, self._service.faults.after_seconds * BYTES_A_SECOND)
        for start in range(0, len(audio), _CHUNK_BYTES):
            if fault in ("stall", "close-mid-answer") and start >= fails_at:
                if fault == "close-mid-answer":
                    self._session.close()
                await asyncio.Event().wait()
            end = start + _CHUNK_BYTES
            while words and words[0][0] < end + _TRANSCRIPT_LEAD_BYTES:
                part["transcript"] += (word := words.popleft()[1])
                self._send("response.output_audio_transcript.delta", delta=word, **place)
            self._conversation.audio[item["id"]] = audio[:end]
            delta = base64.b64encode(audio[start:end]).decode()
            self._send("response.output_audio.delta", delta=delta, **place)
            await asyncio.sleep(_CHUNK_BYTES / BYTES_A_SECOND / self._service.speed)
        self._end_item(response, "completed")

    def _call(self, response: Response, name: str, arguments: str) -> None:
        item = {"type": "function_call", "name": name, "call_id": new_id("call"), "arguments": ""}
        place = self._begin_item(response, item) | {"call_id": item["call_id"]}
        item["arguments"] = arguments
        self._send("response.function_call_arguments.delta", delta=arguments, **place)
        self._send("response.function_call_arguments.done", name=name, arguments=arguments, **place)
        self._end_item(response, "completed")

    def _begin_item(self, response: Response, item: Json) -> Json:
        item |= {"id": new_id("item"), "status": "in_progress"}
        response.output.append(item)
        self._send("response.output_item.added", item=item, **_place(response))
        if response.in_conversation:
            self._conversation.insert(item, len(self._conversation.items))
        return _place(response) | {"item_id": item["id"]}

    def _end_item(self, response: Response, status: str) -> None:
        item = response.output[-1]
        item["status"] = status
        place = _place(response) | {"item_id": item["id"], "content_index": 0}
        for part in item.get("content", ()):
            if "text" in part:
                self._send("response.output_text.done", text=part["text"], **place)
            else:
                self._send("response.output_audio.done", **place)
                words = part["transcript"]
                self._send("response.output_audio_transcript.done", transcript=words, **place)
            kind = part["type"].removeprefix("output_")
            self._send("response.content_part.done", part=part | {"type": kind}, **place)
        if item in self._conversation.items:
            previous = self._conversation.id_before(self._conversation.items.index(item))
            self._send("conversation.item.done", item=item, previous_item_id=previous)
        self._send("response.output_item.done", item=item, **_place(response))

    def _finish(self, response: Response, status: str, **details: Any) -> None:
        del self._active[response.id]
        response.status = status
        prompt = response.settings["instructions"] + json.dumps(response.settings["tools"])
        ending = {
            "status_details": {"type": status, **details} if details else None,
            "usage": self._conversation.usage(prompt, response.context, response.output),
        }
        self._send("response.done", response=_described(response) | ending)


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
