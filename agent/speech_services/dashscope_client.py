"""DashScope's WebSocket protocol. Each request is a task, which has a socket to itself."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType

from model_layer import Endpoint
from model_layer.classification import Kind, classify
from model_layer.errors import AuthError, BadRequestError, ModelError, TransientError

from .sockets import ClosedError, Sockets, drop

Fields = Mapping[str, Any]

# A failed task has no HTTP status, so these error codes classify it.
_CODES: dict[str, Kind] = {
    "invalidparameter": BadRequestError,
    "no_valid_audio_error": BadRequestError,
    "accessdenied": AuthError,
}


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
            raise ClosedError(str(error))  # a connection error, such as an idle timeout
        raise error

    async def _command(self, action: str, payload: Fields) -> None:
        header = {"action": action, "task_id": self._id, "streaming": "duplex"}
        await self._write(json.dumps({"header": header, "payload": payload}))

    async def _write(self, data: bytes | str) -> None:
        # `receive` reports the failure, since it may still get the server's reason for closing.
        with contextlib.suppress(ClientError, OSError):
            if isinstance(data, str):
                await self.socket.send_str(data)
            else:
                await self.socket.send_bytes(data)


def socket_url(base_url: str) -> str:
    parts = urlsplit(base_url)
    scheme = "wss" if parts.scheme in ("https", "wss") else "ws"
    return f"{scheme}://{parts.netloc}/api-ws/v1/inference"


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._sockets = Sockets(endpoint, socket_url(endpoint.base_url))

    def warm(self) -> None:
        self._sockets.warm()

    async def run(
        self, payload: Fields, inputs: AsyncIterable[bytes | str]
    ) -> AsyncGenerator[bytes | Fields, None]:
        """Sends `inputs` as they come, and meanwhile yields audio and the payloads of results."""
        try:
            task = await self._start(payload)
            async with contextlib.aclosing(self._exchange(task, inputs)) as outputs:
                async for output in outputs:
                    yield output
        except ModelError as error:
            error.args = (self._sockets.safe_message(error),)
            raise error from None

    async def aclose(self) -> None:
        await self._sockets.aclose()

    async def _start(self, payload: Fields) -> Task:
        if idle := await self._sockets.take_idle():
            with contextlib.suppress(ClosedError):  # no task started, so this is not a retry
                return await self._start_on(idle, payload)
        return await self._start_on(await self._sockets.open(), payload)

    async def _start_on(self, socket: ClientWebSocketResponse, payload: Fields) -> Task:
        task = Task(socket, self._endpoint.dialect.codes)
        try:
            await task.start(payload)
        except BaseException:
            await drop(socket)
            raise
        return task

    async def _exchange(
        self, task: Task, inputs: AsyncIterable[bytes | str]
    ) -> AsyncGenerator[bytes | Fields, None]:
        sending = asyncio.create_task(task.send(inputs))
        try:
            while True:
                match await task.receive():
                    case bytes(audio):
                        yield audio
                    case Event("result-generated", result):
                        yield result
                    case Event("task-finished"):
                        break
            if not task.all_sent:
                raise TransientError("the task finished before its input did")
            await sending
        except BaseException:
            sending.cancel()
            await drop(task.socket)
            await asyncio.wait([sending])
            raise
        self._sockets.keep(task.socket)
