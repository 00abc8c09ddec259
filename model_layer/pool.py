"""Keeps connections open between requests, at a cost that does not grow with their number.

httpx's own pool looks over every connection for every waiting request, and offers them all the same
idle one. With 200 streams at once, that takes more of the processor than the streams do.
"""

from collections.abc import AsyncIterator, Awaitable, Callable

import httpx

_MOST_IDLE = 32


class Pool(httpx.AsyncBaseTransport):
    """Gives each request its own transport, so no transport holds more than one connection."""

    def __init__(self, new_transport: Callable[[], httpx.AsyncBaseTransport]) -> None:
        self._new_transport = new_transport
        self._idle = [new_transport()]  # an unusable proxy is found out here
        self._open = set(self._idle)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        transport = self._idle.pop() if self._idle else self._new_transport()
        self._open.add(transport)

        async def give_back(reusable: bool) -> None:
            if reusable and len(self._idle) < _MOST_IDLE:
                self._idle.append(transport)
            else:
                self._open.discard(transport)
                await transport.aclose()

        try:
            response = await transport.handle_async_request(request)
        except BaseException:
            await give_back(False)
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, give_back)
        return response

    async def aclose(self) -> None:
        self._idle.clear()
        while self._open:
            await self._open.pop().aclose()


class _Body(httpx.AsyncByteStream):
    """A response body. Its connection is reused only if the body was read to the end."""

    def __init__(
        self, stream: httpx.AsyncByteStream, on_close: Callable[[bool], Awaitable[None]]
    ) -> None:
        self._stream = stream
        self._on_close = on_close
        self._ended = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield chunk
        self._ended = True

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._on_close(self._ended)
