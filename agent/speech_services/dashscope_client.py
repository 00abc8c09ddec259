"""DashScope's WebSocket protocol. Each request is a task, which has a socket to itself."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType

from model_layer import Endpoint
from model_layer.classification import Kind, classify
from model_layer.errors import AuthError, BadRequestError, ModelError, TransientError
from model_layer.network import proxy_for, tls_context

_LONGEST_ERROR = 300

Fields = Mapping[str, Any]

# A failed task has no HTTP status, so these error codes classify it.
_CODES: dict[str, Kind] = {
    "invalidparameter": BadRequestError,
    "no_valid_audio_error": BadRequestError,
    "accessdenied": AuthError,
}

# The server allows 60 s idle, and a router may drop an idle connection without telling either end.
_KEEP_ALIVE_SECONDS = 50


class ClosedError(TransientError):
    """The server closed the connection, or said that it would."""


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


async def drop(socket: ClientWebSocketResponse) -> None:
    """Closes the socket without waiting for an answer, which a hung server would never give."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0):
            await socket.close()


class Sockets:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None
        self._idle: list[tuple[float, ClientWebSocketResponse]] = []

    def keep(self, socket: ClientWebSocketResponse) -> None:
        self._idle.append((time.monotonic() + _KEEP_ALIVE_SECONDS, socket))

    async def take_idle(self) -> ClientWebSocketResponse | None:
        """An idle socket, or None. The server may already have closed it."""
        while self._idle and self._idle[0][0] <= time.monotonic():
            await drop(self._idle.pop(0)[1])
        return self._idle.pop()[1] if self._idle else None

    async def open(self) -> ClientWebSocketResponse:
        if problem := self._endpoint.key_problem:
            raise AuthError(problem)
        url = socket_url(self._endpoint.base_url)
        proxy = proxy_for(url)
        if proxy and proxy.lower().startswith("socks"):
            # Connecting directly would bypass the proxy that the user chose for the audio.
            raise TransientError(
                "DashScope's speech cannot use a SOCKS proxy; "
                "set HTTPS_PROXY to an HTTP proxy, or add the host to NO_PROXY"
            )
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=None), raise_for_status=self._check_handshake
        )
        headers = {"Authorization": f"Bearer {self._endpoint.key}"}
        try:
            return await self._session.ws_connect(
                url, headers=headers, proxy=proxy, ssl=tls_context(), autoclose=False
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise TransientError(f"connection failed ({_cause(error)})") from None

    async def aclose(self) -> None:
        while self._idle:
            await drop(self._idle.pop()[1])
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _check_handshake(self, response: aiohttp.ClientResponse) -> None:
        """Raises with the body, unlike aiohttp. Only the body shows that a bill is unpaid."""
        if response.status != 101:
            body = (await response.read()).decode(errors="replace")
            with contextlib.suppress(ValueError):
                body = json.loads(body)
            raise classify(response.status, body, response.headers, self._endpoint.dialect.codes)


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._sockets = Sockets(endpoint)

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
            error.args = (self._safe_message(error),)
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

    def _safe_message(self, error: ModelError) -> str:
        """A short message with no key. Providers quote a bad key, and proxies send web pages."""
        key, hint = self._endpoint.key, self._endpoint.dialect.key_hint
        text = " ".join((str(error).replace(key, "***") if key else str(error)).split())
        text = text[:_LONGEST_ERROR].encode(errors="replace").decode()
        return f"{text} ({hint})" if hint and isinstance(error, AuthError) else text


def _cause(error: Exception) -> str:
    """Describes the error without any URL, since a proxy's URL may hold a password."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{type(error).__name__}: {error.status} {error.message}"
    if isinstance(error, OSError):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__
