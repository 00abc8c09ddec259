"""The LiveKit server's API: is it there, and a fresh room with an agent for one visitor."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self
from urllib.parse import urlsplit

import aiohttp
from google.protobuf.message import DecodeError
from livekit import api
from pydantic import BaseModel

from model_layer.language import Language
from model_layer.network import proxy_for

from .config.environment import setting
from .errors import RefusedError, SetupError

AGENT_NAME = "nevermute"
MODEL_TOPIC = "nevermute.model"  # says which model wrote the words that follow
PICTURE_TOPIC = "images"  # a byte stream from the visitor, named as in LiveKit's own examples
READY_ATTRIBUTE = "nevermute.ready"  # set on the agent once its greeting is over

_TOKEN_LIFETIME = timedelta(minutes=2)  # to join; the server renews it during the call
_API_TIMEOUT = aiohttp.ClientTimeout(total=5)
_WORKER_WAIT_SECONDS = 6


class Ticket(BaseModel):
    """What the web server tells the agent that it dispatches."""

    project: str
    session: str
    visitor: str
    language: Language | None = None
    """The browser's language, which stands until the visitor speaks."""


@dataclass(frozen=True, slots=True)
class LiveKit:
    url: str
    api_key: str
    api_secret: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        names = ("LIVEKIT_URL", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET")
        if missing := [name for name in names if not setting(name)]:
            raise SetupError(
                f"set {' and '.join(missing)} to reach a LiveKit server "
                "(`nevermute up` starts one itself when LIVEKIT_URL is not set)"
            )
        url, key, secret = map(setting, names)
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in ("ws", "wss", "http", "https") or not _has_address(url):
            raise SetupError("LIVEKIT_URL must look like ws://host:port or wss://host")
        return cls(f"{scheme.lower().replace('http', 'ws')}://{rest.rstrip('/')}", key, secret)

    @property
    def proxy(self) -> str | None:
        """LiveKit's clients speak to HTTP proxies only."""
        proxy = proxy_for(self.url)
        return proxy if proxy and proxy.startswith("http") else None

    async def check(self) -> None:
        async with self._api() as server:
            await server.room.list_rooms(api.ListRoomsRequest(names=[AGENT_NAME]))

    async def open_room(self, ticket: Ticket) -> tuple[str, str]:
        """The name of a fresh room that a worker has taken, and the visitor's token for it."""
        room = f"nevermute-{ticket.project}-{secrets.token_hex(8)}"
        async with self._api() as server:
            await server.room.create_room(
                api.CreateRoomRequest(name=room, empty_timeout=int(_TOKEN_LIFETIME.total_seconds()))
            )
            await server.agent_dispatch.create_dispatch(
                api.CreateAgentDispatchRequest(
                    room=room, agent_name=AGENT_NAME, metadata=ticket.model_dump_json()
                )
            )
            if not await _taken(server, room):
                await server.room.delete_room(api.DeleteRoomRequest(room=room))
                raise RefusedError("busy", "no worker is running or free; try again shortly")
        grants = api.VideoGrants(room_join=True, room=room, can_publish_sources=["microphone"])
        token = api.AccessToken(self.api_key, self.api_secret).with_identity(ticket.visitor)
        return room, token.with_grants(grants).with_ttl(_TOKEN_LIFETIME).to_jwt()

    @asynccontextmanager
    async def _api(self) -> AsyncIterator[api.LiveKitAPI]:
        try:
            async with aiohttp.ClientSession(timeout=_API_TIMEOUT, proxy=self.proxy) as http:
                yield api.LiveKitAPI(self.url, self.api_key, self.api_secret, session=http)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"is unreachable ({str(error) or 'timed out'}); check LIVEKIT_URL"
        except DecodeError:
            problem = "does not answer as LiveKit does; check LIVEKIT_URL"
        except api.TwirpError as error:
            problem = f"answered HTTP {error.status}; check LIVEKIT_URL"
            if error.status == 401:
                problem = "refuses LIVEKIT_API_KEY and LIVEKIT_API_SECRET"
        else:
            return
        raise RefusedError("livekit_unavailable", f"the LiveKit server at {self.url} {problem}")


def bypass_proxy_if_exempt(url: str) -> None:
    """LiveKit's native client ignores NO_PROXY, so hide the proxies from native code alone."""
    if proxy_for(url) is None:
        for name in os.environ:
            if name.lower().endswith("_proxy"):
                os.unsetenv(name)  # which leaves `os.environ`, where Python's clients look


def _has_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:  # a port that is no number, or an unclosed bracket
        return False


async def _taken(server: api.LiveKitAPI, room: str) -> bool:
    """The server says nothing when it has no worker, so watch for the agent to appear."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + _WORKER_WAIT_SECONDS
    while clock() < deadline:
        if (
            await server.room.list_participants(api.ListParticipantsRequest(room=room))
        ).participants:
            return True
        await asyncio.sleep(0.05)
    return False
