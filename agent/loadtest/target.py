"""The deployment under test, as it is reached over HTTP."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

import httpx

from model_layer.network import client_for

from ..client.caller import Caller, call
from ..errors import SetupError
from ..logs import redact
from ..storage.schema import TurnRecord
from .spoken_turn import FRAME_MS

_RECORDS_SECONDS = 20
_READERS = 8


@dataclass(frozen=True)
class Target:
    url: str
    project: str
    bearer: str = field(default="", repr=False)
    """The project's key, or the operator's token."""

    @property
    def say_path(self) -> str:
        return f"api/run/{quote(self.project, safe='')}/say"

    @property
    def public_url(self) -> str:
        """The URL without its user and password, because reports are shared."""
        return str(httpx.URL(self.url).copy_with(userinfo=b""))

    def dial(self) -> AbstractAsyncContextManager[Caller]:
        return call(self.url, self.project, key=self.bearer, frame_ms=FRAME_MS)

    def client(self, timeout: float | None = None) -> httpx.AsyncClient:
        http = client_for(self.url, timeout=timeout)
        if self.bearer:
            http.headers["Authorization"] = f"Bearer {self.bearer}"
        return http

    async def check(self) -> None:
        """Check the URL, project and key with an empty question, which costs nothing."""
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
        raise SetupError(f"no nevermute server answers at {redact(self.url)}; try --stand-ins")

    async def records(self, rooms: Sequence[str]) -> dict[str, list[TurnRecord]]:
        """Each room's spoken turns. A room is left out if access is refused or time runs out."""
        found: dict[str, list[TurnRecord]] = {}
        unread = iter(rooms)

        async def read(http: httpx.AsyncClient) -> None:
            for room in unread:
                with suppress(httpx.HTTPError, ValueError):
                    match (await http.get(f"api/calls/{room}")).json():
                        case {"turns": list(turns)}:
                            records = map(TurnRecord.model_validate, turns)
                            found[room] = [each for each in records if each.source == "speech"]
                        case {"error": {"code": "unauthorized"}}:
                            return

        with suppress(TimeoutError):
            async with asyncio.timeout(_RECORDS_SECONDS), self.client() as http:
                await asyncio.gather(*(read(http) for _ in range(_READERS)))
        return found
