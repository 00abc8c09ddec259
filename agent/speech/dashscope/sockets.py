"""WebSockets to one endpoint, kept open between tasks to save a handshake."""

import asyncio
import contextlib
import json
import time
from urllib.parse import urlsplit

import aiohttp
from aiohttp import ClientWebSocketResponse as Socket

from model_layer import Endpoint
from model_layer.errors import AuthError, TransientError
from model_layer.failures import classify
from model_layer.network import proxy_for, tls_context

# The server allows 60 s, and a router may forget a quiet connection without telling either end.
_KEEP_ALIVE_SECONDS = 50


def socket_url(base_url: str) -> str:
    parts = urlsplit(base_url)
    scheme = "wss" if parts.scheme in ("https", "wss") else "ws"
    return f"{scheme}://{parts.netloc}/api-ws/v1/inference"


async def drop(socket: Socket) -> None:
    """Says goodbye but waits for no answer, which a hung server would never give."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0):
            await socket.close()


class Sockets:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None
        self._idle: list[tuple[float, Socket]] = []

    def keep(self, socket: Socket) -> None:
        self._idle.append((time.monotonic() + _KEEP_ALIVE_SECONDS, socket))

    async def take_idle(self) -> Socket | None:
        """The server may have closed it meanwhile."""
        while self._idle and self._idle[0][0] <= time.monotonic():
            await drop(self._idle.pop(0)[1])
        return self._idle.pop()[1] if self._idle else None

    async def open(self) -> Socket:
        if problem := self._endpoint.key_problem:
            raise AuthError(problem)
        url = socket_url(self._endpoint.base_url)
        proxy = proxy_for(url)
        if proxy and proxy.lower().startswith("socks"):
            # Going direct instead would send the visitor's voice by a route that nobody chose.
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
        """aiohttp's own error leaves out the body, which alone tells arrears from a bad request."""
        if response.status != 101:
            body = (await response.read()).decode(errors="replace")
            with contextlib.suppress(ValueError):
                body = json.loads(body)
            raise classify(response.status, body, response.headers, self._endpoint.dialect.codes)


def _cause(error: Exception) -> str:
    """Without any URL, since a proxy's may hold a password."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{type(error).__name__}: {error.status} {error.message}"
    if isinstance(error, OSError):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__
