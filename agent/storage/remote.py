"""The web server's store, for a worker on another machine."""

import asyncio
import logging
import secrets
from collections.abc import Sequence

import httpx
from pydantic import BaseModel, Field, TypeAdapter

from model_layer import Message
from model_layer.network import client_for
from model_layer.tasks import TaskSet

from .schema import CallUpdate, Spent
from .store import Store

log = logging.getLogger(__name__)

_TRIES, _PAUSE_SECONDS = 60, 1.0  # long enough for the web server to restart
_MOST_WAITING = 200
_CLOSING_SECONDS = 3
_HISTORY = TypeAdapter[list[Message] | None](list[Message] | None)


class AppendRequest(BaseModel):
    project: str
    session: str
    messages: Sequence[Message] = ()
    replacing: int = Field(0, ge=0)
    write_id: str = Field(default_factory=lambda: secrets.token_hex(8))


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
        try:
            found = await self._post("history", AppendRequest(project=project, session=session))
            return _HISTORY.validate_json(found)
        except (httpx.HTTPError, ValueError) as error:
            log.error("going on without the conversation so far: %s", _cause(error))
            return None

    def append(
        self,
        project: str,
        session: str,
        messages: Sequence[Message],
        *,
        replacing: int = 0,
    ) -> asyncio.Future[None]:
        body = AppendRequest(
            project=project, session=session, messages=messages, replacing=replacing
        )
        return self._queue("append", body)

    def reword(self, session: str, old: str, new: str) -> asyncio.Future[None]:
        return self._queue("reword", RewordRequest(session=session, old=old, new=new))

    def note(self, entry: CallUpdate) -> asyncio.Future[None]:
        return self._queue("note", entry)

    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        await self._waiting.wait()
        body = SpentRequest(project=project, timezone=timezone, call=call)
        try:
            return Spent.model_validate_json(await self._post("spent", body))
        except (httpx.HTTPError, ValueError) as error:
            raise OSError(_cause(error)) from None

    async def aclose(self) -> None:
        await self._waiting.wait(_CLOSING_SECONDS)
        self._waiting.cancel()
        await self._http.aclose()

    def _queue(self, route: str, body: BaseModel) -> asyncio.Future[None]:
        return self._logging_failure(self._waiting.start(self._deliver(route, body)))

    async def _deliver(self, route: str, body: BaseModel) -> None:
        if len(self._waiting) > _MOST_WAITING:
            raise OSError("too much is waiting for NEVERMUTE_WEB_URL")
        async with self._in_order:
            for tries_left in reversed(range(_TRIES)):
                try:
                    await self._post(route, body)
                    return
                except httpx.HTTPError as error:
                    if not (tries_left and _is_transient(error)):
                        raise OSError(_cause(error)) from None
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _post(self, route: str, body: BaseModel) -> bytes:
        response = await self._http.post(route, content=body.model_dump_json())
        return response.raise_for_status().content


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
        return "the web server refuses this worker's NEVERMUTE_OPERATOR_TOKEN"
    return f"NEVERMUTE_WEB_URL answered HTTP {status}"
