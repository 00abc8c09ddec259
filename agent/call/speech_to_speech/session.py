"""One Realtime session. Before each response, its conversation is made equal to the request's.

So the model knows only what is in our history, and any session can take any turn.
"""

import asyncio
import base64
import itertools
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from livekit import rtc

from model_layer import ModelError, Request, TransientError
from model_layer.failover import now, passed
from model_layer.tasks import TaskSet

from ...speech_services.interfaces import INPUT_SAMPLE_RATE, frame_of
from ...speech_services.openai_realtime import next_event
from ...speech_services.sockets import ClosedError, Socket, drop, send
from .dialects import Dialect, Json
from .items import Item, as_instructions, decoded, items_of

_APPEND_BYTES = 2 * INPUT_SAMPLE_RATE  # in one event
_CANCEL_SECONDS = 1.0  # a server that takes longer to stop a response is hung
_RENEWAL_SHARE = 0.8  # of its lifetime
_ASSUMED_LIFETIME = 25 * 60  # if the server states none

Events = asyncio.Queue[Json | ModelError]
"""One response's events, or the error that ends them."""


@dataclass
class _Held:
    item: Item | None
    """None for a part of a response that did not complete."""
    id: str | None = None


class Session:
    """It takes requests at once, and sends them when it has connected."""

    def __init__(self, dialect: Dialect, settings: Callable[[Request], Json]) -> None:
        self.failure: ModelError | None = None
        """Why it can take no more requests."""
        self._dialect, self._settings = dialect, settings
        self._renew_at, self._cancelled_until = now() + _ASSUMED_LIFETIME, math.inf
        self._outbox, self._inbox = asyncio.Queue[Json](), Events()
        self._is_free = asyncio.Event()
        self._is_free.set()
        self._held: list[_Held] = []
        self._output: dict[str | None, Json] = {}
        """The items of the response so far, by id. Some servers leave them out of its end."""
        self._sent_settings: Json = {}
        self._history = ""
        self._buffered = self._committed = b""
        self._resampler: rtc.AudioResampler | None = None
        self._configure(Request(()))

    @property
    def is_due_for_renewal(self) -> bool:
        return self._is_free.is_set() and passed(self._renew_at)

    @property
    def is_hung(self) -> bool:
        return passed(self._cancelled_until)

    async def run(self, connect: Callable[[], Awaitable[Socket]]) -> None:
        """Returns when the session is over."""
        try:
            socket = await connect()
            try:
                async with aclosing(TaskSet()) as tasks:
                    tasks.start(self._write(socket))
                    while True:
                        self._take(await next_event(socket))
            finally:
                await drop(socket)
        except ModelError as error:
            self.failure = error
        except (LookupError, TypeError, AttributeError):
            self.failure = TransientError("malformed event")
        finally:
            self.failure = self.failure or ClosedError("the session was replaced")
            self._inbox.put_nowait(self.failure)
            self._is_free.set()

    def hear(self, audio: bytes) -> None:
        """Makes the server's buffer hold `audio`. Usually that adds to what it holds."""
        if audio != self._committed or self._buffered:
            self._buffer(audio)

    async def can_take(self, request: Request) -> bool:
        """Waits for a cancelled response to end."""
        try:
            async with asyncio.timeout_at(min(self._cancelled_until, now() + _CANCEL_SECONDS)):
                await self._is_free.wait()
        except TimeoutError:
            return False
        if self.failure or not self._is_free.is_set():
            return False
        stale, new = self._changes(items_of(request))
        if self._dialect.edits_history:
            return all(each.id for each in stale)
        return not self._held or (not stale and all(item.kind == "result" for item in new))

    def ask(self, request: Request) -> Events:
        stale, new = self._changes(items_of(request))
        is_in_instructions = not (self._dialect.edits_history or self._held)
        typed = new[-1] if new and new[-1].kind == "user" and not new[-1].audio else None
        if is_in_instructions:
            self._history = as_instructions([item for item in new if item is not typed])
        self._configure(request)
        for each in stale:
            self._send("conversation.item.delete", item_id=each.id)
        del self._held[len(self._held) - len(stale) :]
        for item in new:
            is_question = item.audio or item is typed
            id = self._add(item) if is_question or not is_in_instructions else ""
            self._held.append(_Held(item, id))
        self._inbox = Events()
        self._is_free.clear()
        self._send("response.create")
        return self._inbox

    def cancel(self, response: Events) -> None:
        if response is self._inbox and not self._is_free.is_set():
            self._cancelled_until = now() + _CANCEL_SECONDS
            self._send("response.cancel")

    def _changes(self, items: Sequence[Item]) -> tuple[list[_Held], Sequence[Item]]:
        """What to delete and what to add, after the start that they have in common."""
        pairs = zip(self._held, items, strict=False)
        same = len([*itertools.takewhile(lambda pair: pair[0].item == pair[1], pairs)])
        return self._held[same:], items[same:]

    def _configure(self, request: Request) -> None:
        persona = "".join(each.text for each in request.messages if each.role == "system")
        settings = self._settings(request) | {"instructions": persona + self._history}
        if settings != self._sent_settings:
            fixed = ("audio",) if self._sent_settings else ()  # a voice cannot be set after a reply
            self._sent_settings = settings
            self._send(
                "session.update", session={k: settings[k] for k in settings if k not in fixed}
            )

    def _add(self, item: Item) -> str | None:
        """Returns its id. The server gives the id of audio later."""
        if not item.audio:
            id = f"item_{secrets.token_hex(10)}"
            self._send("conversation.item.create", item=item.encoded() | {"id": id})
            return id
        self._buffer(item.audio)
        self._append(self._resampler.flush() if self._resampler else ())
        self._send("input_audio_buffer.commit")
        self._buffered, self._committed = b"", item.audio
        return None

    def _buffer(self, audio: bytes) -> None:
        if not audio.startswith(self._buffered):
            self._send("input_audio_buffer.clear")
            self._buffered = b""
        if audio and not self._buffered and (rate := self._dialect.input_rate) != INPUT_SAMPLE_RATE:
            self._resampler = rtc.AudioResampler(INPUT_SAMPLE_RATE, rate)
        for start in range(len(self._buffered), len(audio), _APPEND_BYTES):
            frame = frame_of(audio[start : start + _APPEND_BYTES])
            self._append(self._resampler.push(frame) if self._resampler else [frame])
        self._buffered = audio

    def _append(self, frames: Sequence[rtc.AudioFrame]) -> None:
        if samples := b"".join(frame.data.tobytes() for frame in frames):
            self._send("input_audio_buffer.append", audio=base64.b64encode(samples).decode())

    def _send(self, kind: str, **fields: object) -> None:
        self._outbox.put_nowait({"type": kind} | fields)

    async def _write(self, socket: Socket) -> None:
        while True:
            await send(socket, await self._outbox.get())

    def _take(self, event: Json) -> None:
        is_awaited = not self._is_free.is_set() and self._cancelled_until == math.inf
        match event:
            case {"type": "session.created", "session": {"expires_at": int(end) | float(end)}}:
                # The two clocks may differ, so a lifetime that seems over is not believed.
                if (lifetime := end - time.time()) > 0:
                    self._renew_at = now() + _RENEWAL_SHARE * lifetime
            case {"type": "input_audio_buffer.committed", "item_id": str(id)}:
                for each in [x for x in self._held if x.item and x.item.audio and not x.id][:1]:
                    each.id = id
            case {"type": "response.output_item.added" | "response.output_item.done"}:
                self._output[event["item"].get("id")] = event["item"]
            case {"type": "response.function_call_arguments.done"}:
                call = self._output.get(item_id := event.get("item_id"), {}) | event
                self._output[item_id] = call | {"type": "function_call", "id": item_id}
            case {"type": "response.output_audio.delta" | "response.audio.delta"}:
                item_id = event.get("item_id")
                self._output.setdefault(item_id, {"type": "message", "id": item_id})
            case {"type": "response.done"}:
                self._end_response(event["response"])
        if is_awaited and event["type"].startswith("response."):
            self._inbox.put_nowait(event)

    def _end_response(self, response: Json) -> None:
        """Also fills in the fields that it lacks."""
        response["status"] = response.get("status") or "completed"
        response["output"] = response.get("output") or [*self._output.values()]
        for output in response["output"]:
            item = decoded(output) if response["status"] == "completed" else None
            self._held.append(_Held(item, output.get("id")))
        self._output, self._cancelled_until = {}, math.inf
        self._is_free.set()
