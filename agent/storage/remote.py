"""The web server's store, for a worker on another machine."""

import asyncio
import hmac
import math
import time

import httpx
from pydantic import ValidationError

from model_layer.network import client_for
from model_layer.tasks import TaskSet

from ..config.environment import setting
from .database import CLOSING_SECONDS, MOST_WAITING, StoreError
from .leases import LeaseLostError
from .requests import Answer, Read, Request, Write
from .store import Store

_PAUSE_SECONDS = 0.5
_READ_TRIES = 3  # a load balancer may send the next one to another server
_EARLIER_WRITES_SECONDS = 2  # after this, a read goes ahead of them


class RemoteStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__(keeps_failed=True)  # a wrong token or a full disk there can be mended
        self._http = client_for(f"{url.rstrip('/')}/api/store/", timeout=5)
        self._http.headers["Content-Type"] = "application/json"
        if token := worker_token():
            self._http.headers["Authorization"] = f"Bearer {token}"
        self._in_order = asyncio.Lock()
        self._sending = TaskSet(logs_failures=False)

    async def read(self, read: Read[Answer]) -> Answer:
        await self._sending.wait(_EARLIER_WRITES_SECONDS)
        return await self._ask(read, _READ_TRIES, time.monotonic())

    def send(self, write: Write[Answer]) -> asyncio.Future[Answer]:
        return self._sending.start(self._send_in_order(write, time.monotonic()))

    async def aclose(self) -> None:
        await self._waiting.aclose(self._close())

    async def _close(self) -> None:
        await self._sending.wait(CLOSING_SECONDS)
        await self._sending.aclose()
        await self._http.aclose()

    async def _send_in_order(self, write: Write[Answer], made: float) -> Answer:
        if len(self._sending) > MOST_WAITING:
            raise StoreError("too much is waiting for NEVERMUTE_WEB_URL")
        async with self._in_order:
            return await self._ask(write, math.inf, made)

    async def _ask(self, request: Request[Answer], tries: float, made: float) -> Answer:
        while True:
            try:
                return await self._post(request.after(time.monotonic() - made))
            except (httpx.HTTPError, ValidationError) as error:
                if not ((tries := tries - 1) and _is_transient(error)):
                    raise StoreError(cause_of(error)) from None
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _post(self, request: Request[Answer]) -> Answer:
        response = await self._http.post(request.route, content=request.model_dump_json())
        if response.status_code == httpx.codes.CONFLICT:
            raise LeaseLostError
        return request.answer_type().validate_json(response.raise_for_status().content)


def worker_token() -> str:
    """A token for the store's routes alone. Web servers and workers both have LiveKit's secret."""
    secret = setting("LIVEKIT_API_SECRET")
    return secret and hmac.digest(secret.encode(), b"nevermute store", "sha256").hex()


def _is_transient(error: Exception) -> bool:
    """Whether to retry. The failed write may have been stored, so writes must be idempotent."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (408, 429, 502, 503, 504)  # from a proxy
    return isinstance(
        error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
    )


def cause_of(error: Exception) -> str:
    if not isinstance(error, httpx.HTTPStatusError):
        return f"NEVERMUTE_WEB_URL does not answer as it should ({type(error).__name__})"
    if (status := error.response.status_code) == 401:
        return "the web server refuses this worker's LIVEKIT_API_SECRET"
    return f"NEVERMUTE_WEB_URL answered HTTP {status}"
