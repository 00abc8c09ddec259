"""The frames of one task, which has a socket to itself while it runs."""

import contextlib
import json
import uuid
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType

from model_layer.errors import AuthError, BadRequestError, TransientError
from model_layer.failures import Kind, classify

Fields = Mapping[str, Any]

# Over HTTP the status tells these apart, but a failed task has none.
_CODES: dict[str, Kind] = {
    "invalidparameter": BadRequestError,
    "no_valid_audio_error": BadRequestError,
    "accessdenied": AuthError,
}


class ClosedError(TransientError):
    """The server hung up, or said that it was about to."""


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    payload: Fields


class Task:
    def __init__(self, socket: ClientWebSocketResponse, codes: Mapping[str, Kind]) -> None:
        self.socket = socket
        self.all_sent = False
        self._codes = {**_CODES, **codes}
        self._id = uuid.uuid4().hex

    async def start(self, payload: Fields) -> None:
        await self._command("run-task", {"task_group": "audio", "input": {}, **payload})
        answer = await self.receive()
        if not (isinstance(answer, Event) and answer.name == "task-started"):
            raise TransientError("the server answered without starting the task")

    async def send(self, inputs: AsyncIterable[bytes | str]) -> None:
        async for piece in inputs:
            if isinstance(piece, str):
                await self._command("continue-task", {"input": {"text": piece}})
            else:
                await self._write(piece)
        self.all_sent = True
        await self._command("finish-task", {"input": {}})

    async def receive(self) -> bytes | Event:
        try:
            frame = await self.socket.receive()
        except (ClientError, OSError):  # from answering a ping
            raise ClosedError("the connection broke before the task finished") from None
        if frame.type is WSMsgType.BINARY:
            return bytes(frame.data)
        if frame.type is WSMsgType.TEXT:
            return self._decode(frame.data)
        reason = f" ({frame.data} {frame.extra})" if frame.extra else ""
        raise ClosedError(f"the connection closed before the task finished{reason}")

    def _decode(self, text: str) -> Event:
        try:
            frame = json.loads(text)
            header = frame["header"]
            event = Event(header["event"], frame.get("payload") or {})
        except (ValueError, LookupError, TypeError):
            raise TransientError(f"malformed frame: {text}") from None
        if event.name != "task-failed":
            return event
        body = {"code": header.get("error_code"), "message": header.get("error_message")}
        error = classify(None, body, own_codes=self._codes)
        if header.get("task_id") != self._id and type(error) is TransientError:
            raise ClosedError(str(error))  # about the connection, such as that it sat idle
        raise error

    async def _command(self, action: str, payload: Fields) -> None:
        header = {"action": action, "task_id": self._id, "streaming": "duplex"}
        await self._write(json.dumps({"header": header, "payload": payload}))

    async def _write(self, data: bytes | str) -> None:
        # Left to `receive`, which may yet find the server's reason for hanging up.
        with contextlib.suppress(ClientError, OSError):
            if isinstance(data, str):
                await self.socket.send_str(data)
            else:
                await self.socket.send_bytes(data)
