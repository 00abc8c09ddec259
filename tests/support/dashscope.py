"""A stand-in for DashScope, for tests only: a loopback server that enforces the task protocol.

It is written from the published protocol, and has never been compared with the real service.
"""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from aiohttp import WSMsgType, web

from .stand_in import Seen, StandIn

KEY = "sk-stand-in-key"
PATH = "/api-ws/v1/inference"

_FUNCTIONS = {"asr": "recognition", "tts": "SpeechSynthesizer"}
_PARAMETERS = {
    "asr": {"language_hints", "vocabulary_id", "max_sentence_silence", "heartbeat"},
    "tts": {"text_type", "voice", "volume", "rate", "pitch"},
}
_RATES = (8000, 16_000, 22_050, 24_000, 44_100, 48_000)
_FRAME_BYTES = 4801  # odd, so that frames end in the middle of a sample
_STARTING_SECONDS = 0.01  # long enough to catch a client that does not wait


class DashScopeStandIn(StandIn):
    """Serves chat too. Each task is in `seen`, with the payload of its run-task as the body."""

    def __init__(self, key=KEY):
        super().__init__()
        self.key = key
        self.transcript = "你好。"
        """What it hears: one sentence, or a list of them."""
        self.heard = []
        """The audio of each recognition task, so far."""
        self.spoken = []
        self.violations = []
        self.handshake = None
        """A behaviour such as `fails(503)` or `hangs`, to take the place of the upgrade."""
        self.connections = []
        """Those that are open."""
        self._faults = {}

    def script_tasks(self, model, *faults):
        """Each task takes the next `Fault`, or None to go well, and the last one repeats."""
        self._faults[model] = list(faults)

    def to_every_connection(self, *steps):
        for connection in list(self.connections):
            self._run(connection.follow(steps))

    def next_fault(self, model):
        faults = self._faults.get(model, [None])
        return faults.pop(0) if len(faults) > 1 else faults[0]

    async def _serve(self, request):
        if request.path != PATH:
            if "Upgrade" in request.headers:
                self.violations.append(f"a WebSocket at {request.path}")
            return await super()._serve(request)
        if (given := request.headers.get("Authorization")) != f"Bearer {self.key}":
            self.violations.append("the wrong key")
            refusal = {"code": "InvalidApiKey", "message": f"Invalid API-key provided: {given}"}
            return web.json_response(refusal, status=401)
        if self.handshake:
            return await self.handshake(request, None)
        connection = _Connection(self, request)
        self.connections.append(connection)
        try:
            return await connection.serve()
        finally:
            self.connections.remove(connection)


class Fault:
    """Steps to take at one moment of a task, which then goes on if it can.

    "start" is before task-started, "middle" after the first output, "end" before task-finished.
    """

    def __init__(self, at: Literal["start", "middle", "end"], *steps):
        self.at, self.steps = at, steps


Step = Callable[["_Connection"], Awaitable[object]]


def task_fails(code, message="scripted failure") -> Step:
    return lambda connection: connection.fail(code, message)


def sends(text) -> Step:
    return lambda connection: connection.socket.send_str(text)


def emits(event, payload=None) -> Step:
    return lambda connection: connection.emit(event, payload)


def waits(seconds) -> Step:
    return lambda _: asyncio.sleep(seconds)


async def stalls(_):
    await asyncio.Event().wait()


async def closes(connection):
    await connection.socket.close()


async def resets(connection):
    connection.request.transport.abort()


def tone(text, rate=24_000):
    """What it says for `text`."""
    moments = np.arange(int(rate * 0.02 * len(text))) / rate
    return (8000 * np.sin(2 * np.pi * 440 * moments)).astype(np.int16).tobytes()


class _ViolationError(Exception):
    pass


def _require(condition, violation):
    if not condition:
        raise _ViolationError(violation)


@dataclass
class _Connection:
    server: DashScopeStandIn
    request: web.Request

    def __post_init__(self):
        self.socket = web.WebSocketResponse(timeout=0.1)
        self._task_ids = [""]
        self._fault = None

    async def serve(self):
        await self.socket.prepare(self.request)
        try:
            while True:
                await self._serve_task()
        except _ViolationError as violation:
            self.server.violations.append(str(violation))
            await self.fail("CLIENT_ERROR", str(violation))
        except ConnectionError:
            pass
        return self.socket

    async def follow(self, steps):
        for step in steps:
            await step(self)

    async def emit(self, event, payload=None, **header):
        header |= {"task_id": self._task_ids[-1], "event": event, "attributes": {}}
        await self.socket.send_json({"header": header, "payload": payload or {}})

    async def fail(self, code, message):
        await self.emit("task-failed", error_code=code, error_message=message)
        await self.socket.close()

    async def _serve_task(self):
        action, payload = await self._receive()
        _require(action == "run-task", f"{action} before run-task")
        _check_task(payload)
        port = self.request.transport.get_extra_info("peername")[1]
        seen = Seen(PATH, payload, self.request.headers.copy(), port)
        self.server.seen.append(seen)
        self._fault = self.server.next_fault(payload["model"])
        try:
            await self._start()
            await (self._listen() if payload["task"] == "asr" else self._speak(payload))
            await self._reach("end")
            await self.emit("task-finished", {"output": {}})
        finally:
            seen.open = False

    async def _start(self):
        await self._reach("start")
        try:
            async with asyncio.timeout(_STARTING_SECONDS):
                action, _ = await self._receive()
        except TimeoutError:
            await self.emit("task-started")
        else:
            raise _ViolationError(f"{action} before task-started")

    async def _listen(self):
        self.server.heard.append(audio := bytearray())
        transcript = self.server.transcript
        sentences = [transcript] if isinstance(transcript, str) else transcript
        async for chunk in self._inputs("audio"):
            _require(chunk and len(chunk) % 2 == 0, "audio that is not whole 16-bit samples")
            is_first = not audio
            audio += chunk
            if is_first:
                await self._result("".join(sentences)[:1], end_time=None, sentence_end=False)
                await self._reach("middle")
        if not audio:
            await self.fail("NO_VALID_AUDIO_ERROR", "NO_VALID_AUDIO_ERROR")
        for sentence in filter(None, sentences):
            await self._result(sentence, end_time=len(audio) // 32, sentence_end=True)

    async def _speak(self, task):
        text = ""
        async for payload in self._inputs("continue-task"):
            match payload:
                case {"input": {"text": str(piece)}} if piece:
                    text += piece
                case _:
                    _require(payload.get("input") == {"flush": True}, "continue-task with no text")
        self.server.spoken.append(text)
        await self.emit("result-generated", {"output": {"sentence": {"words": []}}})
        audio = tone(text, task["parameters"]["sample_rate"])
        for position in range(0, len(audio), _FRAME_BYTES):
            await self.socket.send_bytes(audio[position : position + _FRAME_BYTES])
            await self._reach("middle")

    async def _result(self, text, **fields):
        sentence = {"text": text, "begin_time": 0} | fields
        await self.emit("result-generated", {"output": {"sentence": sentence}})

    async def _reach(self, moment):
        if self._fault and self._fault.at == moment:
            fault, self._fault = self._fault, None
            await self.follow(fault.steps)

    async def _inputs(self, expected):
        while True:
            action, payload = await self._receive()
            if action == "finish-task":
                _require(payload.get("input") == {}, "finish-task without an empty input")
                return
            _require(action == expected, f"{action} in place of {expected}")
            yield payload

    async def _receive(self):
        frame = await self.socket.receive()
        if frame.type is WSMsgType.BINARY:
            return "audio", frame.data
        if frame.type is not WSMsgType.TEXT:
            raise ConnectionResetError
        try:
            command = json.loads(frame.data)
            header, payload = command["header"], dict(command["payload"])
            action, task_id = header["action"], str(header["task_id"])
        except (ValueError, LookupError, TypeError):
            raise _ViolationError("a malformed command") from None
        _require(header.get("streaming") == "duplex", "streaming is not duplex")
        _require(re.fullmatch("[0-9a-f]{32}", task_id), "a task id that is not 32 hex digits")
        if action == "run-task":
            _require(task_id not in self._task_ids, "a task id used before")
            self._task_ids.append(task_id)
        _require(task_id == self._task_ids[-1], f"{action} with another task's id")
        return action, payload


def _check_task(payload):
    task, parameters = payload.get("task"), payload.get("parameters") or {}
    _require(payload.get("task_group") == "audio", "task_group is not audio")
    _require(task in _FUNCTIONS, "an unknown task")
    _require(payload.get("function") == _FUNCTIONS[task], "the wrong function")
    _require(payload.get("model"), "no model")
    allowed = {"context"} if payload.get("model", "").startswith("fun-asr") else set()
    _require(set(payload.get("input", {"missing"})) <= allowed, "run-task with a wrong input")
    _require(parameters.get("format") == "pcm", "format is not pcm")
    _require(parameters.get("sample_rate") in _RATES, "an unknown sample_rate")
    unknown = set(parameters) - _PARAMETERS[task] - {"format", "sample_rate"}
    _require(not unknown, f"unknown parameters {sorted(unknown)}")
    _require(isinstance(parameters.get("language_hints", []), list), "hints that are no list")
    if task == "tts":
        _require(parameters.get("text_type") == "PlainText", "text_type is not PlainText")
        _require(parameters.get("voice"), "no voice")
