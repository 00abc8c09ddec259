"""The web server's store, for a worker on another machine."""

import asyncio
import hmac
import secrets
from collections.abc import Sequence

import httpx
from pydantic import BaseModel, Field, TypeAdapter

from model_layer import Message
from model_layer.network import client_for
from model_layer.tasks import TaskSet

from ..config.environment import setting
from .database import CLOSING_SECONDS, StoreError
from .leases import Lease, LeaseLostError
from .schema import CallUpdate, Spent
from .store import Store, Written

_PAUSE_SECONDS = 0.5
_WRITE_TRIES = 240  # long enough for the web server or its database to restart
_READ_TRIES = 3  # a load balancer may send the next one to another server
_MOST_WAITING = 200
_HISTORY = TypeAdapter[list[Message] | None](list[Message] | None)


class AppendRequest(BaseModel):
    project: str
    session: str
    messages: Sequence[Message] = ()
    replacing: int = Field(0, ge=0)
    lease: Lease | None = None
    write_id: str = Field(default_factory=lambda: secrets.token_hex(8))


class LeaseRequest(BaseModel):
    lease: Lease
    by_force: bool = False


class RewordRequest(BaseModel):
    session: str
    old: str
    new: str


class SpentRequest(BaseModel):
    project: str
    timezone: str | None = None
    call: str | None = None


class RemoteStore(Store):
    def __init__(self, url: str, token: str) -> None:
        self._http = client_for(f"{url.rstrip('/')}/api/store/", timeout=5)
        self._http.headers["Content-Type"] = "application/json"
        if token:
            self._http.headers["Authorization"] = f"Bearer {token}"
        self._in_order = asyncio.Lock()
        self._waiting = TaskSet(logs_failures=False)

    async def history(self, project: str, session: str) -> list[Message] | None:
        body = AppendRequest(project=project, session=session)
        try:
            return _HISTORY.validate_json(await self._send("history", body, _READ_TRIES))
        except ValueError as error:
            raise StoreError(_cause(error)) from None

    def append(
        self,
        project: str,
        session: str,
        messages: Sequence[Message],
        *,
        replacing: int = 0,
        lease: Lease | None = None,
    ) -> Written:
        body = AppendRequest(
            project=project, session=session, messages=messages, replacing=replacing, lease=lease
        )
        return self._queue("append", body)

    def reword(self, session: str, old: str, new: str) -> Written:
        return self._queue("reword", RewordRequest(session=session, old=old, new=new))

    def note(self, entry: CallUpdate) -> Written:
        return self._queue("note", entry)

    def hold(self, lease: Lease, *, by_force: bool = False) -> Written:
        return self._queue("hold", LeaseRequest(lease=lease, by_force=by_force))

    def release(self, lease: Lease) -> Written:
        return self._queue("release", LeaseRequest(lease=lease))

    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        await self._waiting.wait()
        body = SpentRequest(project=project, timezone=timezone, call=call)
        return Spent.model_validate_json(await self._send("spent", body, tries=1))

    async def aclose(self) -> None:
        await self._waiting.wait(CLOSING_SECONDS)
        self._waiting.cancel()
        await self._http.aclose()

    def _queue(self, route: str, body: BaseModel) -> Written:
        return self._written(self._waiting.start(self._write(route, body)))

    async def _write(self, route: str, body: BaseModel) -> None:
        if len(self._waiting) > _MOST_WAITING:
            raise StoreError("too much is waiting for NEVERMUTE_WEB_URL")
        async with self._in_order:
            await self._send(route, body, _WRITE_TRIES)

    async def _send(self, route: str, body: BaseModel, tries: int) -> bytes:
        while True:
            try:
                return await self._post(route, body)
            except httpx.HTTPError as error:
                if not ((tries := tries - 1) and _is_transient(error)):
                    raise StoreError(_cause(error)) from None
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _post(self, route: str, body: BaseModel) -> bytes:
        response = await self._http.post(route, content=body.model_dump_json())
        if response.status_code == httpx.codes.CONFLICT:
            raise LeaseLostError
        return response.raise_for_status().content


def worker_token() -> str:
    """A token for the store's routes alone. Web servers and workers both have LiveKit's secret."""
    secret = setting("LIVEKIT_API_SECRET")
    return secret and hmac.digest(secret.encode(), b"nevermute store", "sha256").hex()


def _is_transient(error: httpx.HTTPError) -> bool:
    """Whether to retry. The failed write may have been stored, so writes must be idempotent."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (502, 503, 504)  # from a proxy
    return isinstance(
        error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
    )


def _cause(error: Exception) -> str:
    if not isinstance(error, httpx.HTTPStatusError):
        return f"NEVERMUTE_WEB_URL does not answer as it should ({type(error).__name__})"
    if (status := error.response.status_code) == 401:
        return "the web server refuses this worker's NEVERMUTE_OPERATOR_TOKEN or LIVEKIT_API_SECRET"
    return f"NEVERMUTE_WEB_URL answered HTTP {status}"
