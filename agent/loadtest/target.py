"""The deployment under test, as it is reached over HTTP."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

import httpx

from model_layer.network import client_for

from ..caller import Caller, call
from ..errors import SetupError
from ..storage.shapes import TurnRecord
from .spoken import FRAME_MS

_RECORDS_SECONDS = 10


@dataclass(frozen=True)
class Target:
    url: str
    project: str
    bearer: str = field(default="", repr=False)
    """The operator's token, or else the project's key."""

    @property
    def say_path(self) -> str:
        return f"api/run/{quote(self.project, safe='')}/say"

    @property
    def public_url(self) -> str:
        """Without any password, for a report that will be passed around."""
        return str(httpx.URL(self.url).copy_with(userinfo=b""))

    def dial(self) -> AbstractAsyncContextManager[Caller]:
        return call(self.url, self.project, key=self.bearer, frame_ms=FRAME_MS)

    def client(self, timeout: float | None = None) -> httpx.AsyncClient:
        http = client_for(self.url, timeout=timeout)
        if self.bearer:
            http.headers["Authorization"] = f"Bearer {self.bearer}"
        return http

    async def check(self) -> None:
        """An empty question costs nothing, and is refused as such only if all else is right."""
        body = None
        with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError):
            _ = urlsplit(self.url).port  # raises if out of range, which httpx does not check
            async with self.client(timeout=10) as http:
                body = (await http.post(self.say_path, json={"text": ""})).json()
        match body:
            case {"error": {"code": "empty_text" | "rate_limited"}}:
                return
            case {"error": {"message": str(message)}}:
                raise SetupError(message)
        raise SetupError(f"no nevermute server answers at {self.url}; try --stand-ins")

    async def records(self, rooms: Sequence[str]) -> list[TurnRecord]:
        """Of the spoken turns, as far as we may read them and they come in time."""
        turns: list[TurnRecord] = []
        with suppress(httpx.HTTPError, ValueError, TimeoutError):
            async with asyncio.timeout(_RECORDS_SECONDS), self.client() as http:
                for room in rooms:
                    response = await http.get(f"api/calls/{room}")
                    if response.status_code in (401, 403):
                        break
                    turns += map(TurnRecord.model_validate, response.json().get("turns", ()))
        return [turn for turn in turns if turn.source == "speech"]
