"""Runs tasks from start to finish, any number at once."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable

from aiohttp import ClientWebSocketResponse

from model_layer import Endpoint
from model_layer.errors import AuthError, ModelError, TransientError

from .sockets import Sockets, drop
from .task import ClosedError, Event, Fields, Task

_LONGEST_ERROR = 300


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
            error.args = (self._fit_to_show(error),)
            raise error from None

    async def aclose(self) -> None:
        await self._sockets.aclose()

    async def _start(self, payload: Fields) -> Task:
        if idle := await self._sockets.take_idle():
            with contextlib.suppress(ClosedError):  # no task began, so this is no retry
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

    def _fit_to_show(self, error: ModelError) -> str:
        """Providers echo a wrong key, and a proxy's error is a whole web page."""
        key, hint = self._endpoint.key, self._endpoint.dialect.key_hint
        text = " ".join((str(error).replace(key, "***") if key else str(error)).split())
        text = text[:_LONGEST_ERROR].encode(errors="replace").decode()
        return f"{text} ({hint})" if hint and isinstance(error, AuthError) else text
