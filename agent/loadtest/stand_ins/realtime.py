"""A stand-in speech-to-speech service. It keeps a conversation and refuses what a real one does."""

import asyncio
import base64
import json
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import numpy as np
from aiohttp import web

from . import FIRST_SOUND_SECONDS, Fault, Faults
from .realtime_conversation import Conversation
from .realtime_dialects import Json, OpenAI, Qwen, RefusedError, new_id
from .realtime_responses import Reply, Responses
from .replies import usual_reply

_SHORTEST_COMMIT_MS = 100
_FRAME_MS = 20
_PADDING_MS = 300
_LOUD = 100  # RMS, of 32,767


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
