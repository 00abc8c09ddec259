"""A client for the LiveKit server: creates rooms, dispatches agents and sends them commands."""

import asyncio
import hmac
import logging
import math
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self
from urllib.parse import urlsplit

import aiohttp
from google.protobuf.message import DecodeError
from livekit import api
from livekit.api.sip_service import SipService
from livekit.protocol.sip import STS_TRANSFER_ONGOING, STS_TRANSFER_SUCCESSFUL

from model_layer.network import proxy_for

from ..config.environment import setting
from ..config.ticket import Ticket
from ..errors import RefusedError, SetupError
from . import topics
from .commands import AgentCommand
from .presence import Presence

log = logging.getLogger(__name__)

AGENT_NAME = "nevermute"
JOIN_SECONDS = 120

# The seconds after a dispatch at which to look for its agent. Each look is a request, and LiveKit
# Cloud limits those. A worker that has accepted may need until the last to have a process ready.
QUICK_LOOKS = (0.1, 0.2, 0.35, 0.55, 0.8, 1.2, 1.8, 2.6, 3.6, 4.8, 6)  # `/connect` is waiting
STEADY_LOOKS = (1.5, 3, 4.5, 6)
ONE_LOOK = (6,)

_LIVENESS_CHECKS, _LIVENESS_SECONDS = 3, 0.5
_TOKEN_LIFETIME = timedelta(seconds=JOIN_SECONDS)  # the server renews it during the call
_REQUEST_SECONDS = 5
_OFFER_SECONDS = 1.1  # a dispatch that found no worker is not offered to one that registers later
_LEAVING_SECONDS = 2
_VARIABLES = ("LIVEKIT_URL", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET")


@dataclass(frozen=True, slots=True)
class LiveKit:
    url: str
    api_key: str
    api_secret: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        if missing := [name for name in _VARIABLES if not setting(name)]:
            raise SetupError(
                f"set {' and '.join(missing)} to reach a LiveKit server "
                "(`nevermute up` starts one itself when LIVEKIT_URL is not set)"
            )
        url, key, secret = map(setting, _VARIABLES)
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in ("ws", "wss", "http", "https") or not _has_address(url):
            raise SetupError("LIVEKIT_URL must look like ws://host:port or wss://host")
        return cls(f"{scheme.lower().replace('http', 'ws')}://{rest.rstrip('/')}", key, secret)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that lead another process to this server."""
        return dict(zip(_VARIABLES, (self.url, self.api_key, self.api_secret), strict=True))

    @property
    def proxy(self) -> str | None:
        """The HTTP proxy to use, or None. LiveKit's clients support no other kind."""
        proxy = proxy_for(self.url)
        return proxy if proxy and proxy.startswith("http") else None

    async def check(self) -> None:
        async with self._api() as server:
            await server.room.list_rooms(api.ListRoomsRequest(names=[AGENT_NAME]))

    async def open_room(self, ticket: Ticket, room: str = "") -> tuple[str, str]:
        """Creates a room with an agent in it. Returns its name and the visitor's token."""
        room = room or new_room(ticket.project)
        async with self._api() as server:
            await server.room.create_room(
                api.CreateRoomRequest(
                    name=room, empty_timeout=JOIN_SECONDS, departure_timeout=JOIN_SECONDS
                )
            )
            if await self._dispatch(server, room, ticket, QUICK_LOOKS, offers=[]):
                return room, self._token(room, ticket.visitor).to_jwt()
            await server.room.delete_room(api.DeleteRoomRequest(room=room))
        raise RefusedError("busy", "no worker is running or free; try again shortly")

    def room_on_join(self, ticket: Ticket) -> tuple[str, str]:
        """A room's name, and a token whose first use opens the room and dispatches its agent."""
        room = new_room(ticket.project)
        readable = ticket.model_copy(update={"context": {}})  # the visitor can read a token
        agent = api.RoomAgentDispatch(
            agent_name=AGENT_NAME, metadata=readable.signed(self.api_secret, room)
        )
        settings = api.RoomConfiguration(
            agents=[agent], empty_timeout=JOIN_SECONDS, departure_timeout=JOIN_SECONDS
        )
        return room, self._token(room, ticket.visitor).with_room_config(settings).to_jwt()

    def announcer_token(self, room: str) -> str:
        """For someone who only plays a phrase. Its kind is neither a person's nor an agent's."""
        token = self._token(room, f"announcer-{secrets.token_hex(4)}").with_kind("ingress")
        return token.with_attributes({topics.ANNOUNCER_ATTRIBUTE: "true"}).to_jwt()

    def operator_token(self, room: str, name: str) -> str:
        token = self._token(room, f"operator-{secrets.token_hex(4)}")
        return token.with_attributes({topics.OPERATOR_ATTRIBUTE: self.alias(room, name)}).to_jwt()

    def alias(self, room: str, name: str) -> str:
        """Stands for the name of a member of staff, since the visitor can read their attributes."""
        text = f"alias {room} {name}".encode()
        return hmac.digest(self.api_secret.encode(), text, "sha256").hex()[:16]

    def telephone_token(self, room: str, identity: str, attributes: dict[str, str]) -> str:
        """For our own bridge, which may change its attributes."""
        token = self._token(room, identity).with_attributes(attributes)
        assert token.claims.video
        token.claims.video.can_update_own_metadata = True
        return token.to_jwt()

    async def presence(self, room: str, ticket: Ticket) -> Presence:
        """Who is in the room. It has nobody if it has closed."""
        async with self._api() as server:
            return Presence(await _participants(server, room), ticket)

    async def occupied(self, rooms: Sequence[str]) -> set[str]:
        """Those of the rooms that have a person in them."""
        if not rooms:  # LiveKit would list every room
            return set()
        async with self._api() as server:
            found = await server.room.list_rooms(api.ListRoomsRequest(names=rooms))
        return {room.name for room in found.rooms if room.num_participants}

    async def all_rooms(self) -> list[str]:
        async with self._api() as server:
            found = await server.room.list_rooms(api.ListRoomsRequest())
        return [room.name for room in found.rooms]

    async def tell(self, room: str, agents: Sequence[str], command: AgentCommand) -> None:
        await self.send(room, agents, topics.ORDER, command.signed(self.api_secret, room))

    async def is_agent_alive(self, room: str, earlier: Presence) -> bool:
        """Whether an agent answers a liveness check. It then has every earlier command too.

        Any new answer counts, since another server may be asking at the same time.
        """
        for _ in range(_LIVENESS_CHECKS):
            check = AgentCommand(kind="echo", text=secrets.token_hex(4))
            await self.tell(room, earlier.agents, check)
            await asyncio.sleep(_LIVENESS_SECONDS)
            present = await self.presence(room, earlier.ticket)
            if present.liveness_answers - earlier.liveness_answers:
                return True
        return False

    async def send(self, room: str, identities: Sequence[str], topic: str, data: bytes) -> None:
        packet = api.SendDataRequest(
            room=room, data=data, topic=topic, destination_identities=identities
        )
        async with self._api() as server:
            await server.room.send_data(packet)

    async def replace_agent(
        self,
        room: str,
        ticket: Ticket,
        present: Presence,
        looks: Sequence[float],
        has_come: Callable[[], Awaitable[bool]],
    ) -> bool:
        """Removes the agent, and dispatches another. Returns False if no worker takes it.

        `has_come` knows of an agent that has joined and died between two looks.
        """
        offers: list[str] = []
        async with self._api() as server:
            await _remove(server, room, present.agents + present.avatars)
            if await self._dispatch(server, room, ticket, looks, offers, has_come):
                return True
            for offer in offers:  # or an agent could join late
                await server.agent_dispatch.delete_dispatch(offer, room)
        return False

    async def remove_agent(self, room: str, agent: str) -> None:
        """With its avatar. LiveKit would keep a dead agent in the room for many seconds."""
        async with self._api() as server:
            present = await _participants(server, room)
            own = [
                each.identity
                for each in present
                if agent in (each.identity, each.attributes.get(topics.AVATAR_ATTRIBUTE))
            ]
            await _remove(server, room, own)

    async def transfer(self, room: str, identity: str, number: str, seconds: float) -> bool:
        """Transfers a SIP participant. Returns whether the number answered."""
        request = api.TransferSIPParticipantRequest(
            room_name=room,
            participant_identity=identity,
            transfer_to=f"tel:{number}",
            play_dialtone=True,
        )
        request.ringing_timeout.FromSeconds(math.ceil(seconds))
        async with self._api(seconds) as server:
            try:
                outcome = await server.sip.transfer_sip_participant(request)
            except api.TwirpError as error:  # also for a number that is busy or does not answer
                log.warning("the transfer failed: %s", error.message)
                return False
            if outcome.status == STS_TRANSFER_ONGOING:  # an older server gives no status
                await asyncio.sleep(_LEAVING_SECONDS)
                return all(each.identity != identity for each in await _participants(server, room))
        return outcome.status == STS_TRANSFER_SUCCESSFUL

    @asynccontextmanager
    async def sip(self, ringing_seconds: float = 0) -> AsyncIterator[SipService]:
        async with self._api(ringing_seconds) as server:
            try:
                yield server.sip
            except api.TwirpError as error:
                problem = f"the LiveKit server at {self.url} refuses: {error.message or error.code}"
                raise RefusedError("livekit_unavailable", problem) from None

    async def remove_operators(self, room: str) -> None:
        async with self._api() as server:
            present = await _participants(server, room)
            operators = [p.identity for p in present if topics.OPERATOR_ATTRIBUTE in p.attributes]
            await _remove(server, room, operators)

    async def close_room(self, room: str) -> None:
        async with self._api() as server:
            with suppress(api.TwirpError):  # it has closed already
                await server.room.delete_room(api.DeleteRoomRequest(room=room))

    async def _dispatch(
        self,
        server: api.LiveKitAPI,
        room: str,
        ticket: Ticket,
        looks: Sequence[float],
        offers: list[str],
        has_come: Callable[[], Awaitable[bool]] | None = None,
    ) -> bool:
        """Returns whether an agent joined in time. It adds each dispatch's id to `offers`.

        The server gives no error if it has no worker, and may take 5 s to report that one has
        accepted. So an offer that seems to have failed is left open. If two agents come, the later
        one leaves.
        """
        dispatches, clock = server.agent_dispatch, asyncio.get_running_loop().time
        request = api.CreateAgentDispatchRequest(
            room=room, agent_name=AGENT_NAME, metadata=ticket.signed(self.api_secret, room)
        )
        began, offered = clock(), 0.0
        offers.append((await dispatches.create_dispatch(request)).id)
        for look in looks:
            await asyncio.sleep(began + look - clock())
            present = Presence(await _participants(server, room), ticket)
            if present.has_tickets_agent or (has_come and await has_come()):
                return True
            if clock() - began > looks[-1]:
                break
            if offered + _OFFER_SECONDS < look < looks[-1]:
                ours = (each for each in await dispatches.list_dispatch(room) if each.id in offers)
                if all(job.state.ended_at for each in ours for job in each.state.jobs):
                    offers.append((await dispatches.create_dispatch(request)).id)
                offered = look
        return False

    def _token(self, room: str, identity: str) -> api.AccessToken:
        grants = api.VideoGrants(room_join=True, room=room, can_publish_sources=["microphone"])
        token = api.AccessToken(self.api_key, self.api_secret).with_identity(identity)
        return token.with_grants(grants).with_ttl(_TOKEN_LIFETIME)

    @asynccontextmanager
    async def _api(self, ringing_seconds: float = 0) -> AsyncIterator[api.LiveKitAPI]:
        async def in_time(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """LiveKit's client switches a session's own timeout off."""
            async with asyncio.timeout(_REQUEST_SECONDS + ringing_seconds):
                return await send(request)

        try:
            async with aiohttp.ClientSession(middlewares=[in_time], proxy=self.proxy) as http:
                yield api.LiveKitAPI(self.url, self.api_key, self.api_secret, session=http)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"is unreachable ({str(error) or 'timed out'}); check LIVEKIT_URL"
        except DecodeError:
            problem = "does not answer as LiveKit does; check LIVEKIT_URL"
        except api.TwirpError as error:
            problem = f"answered HTTP {error.status}; check LIVEKIT_URL"
            if error.status == 429:
                problem = "has had too many requests from this project; try again shortly"
            elif error.status == 401:
                problem = "refuses LIVEKIT_API_KEY and LIVEKIT_API_SECRET"
        else:
            return
        raise RefusedError("livekit_unavailable", f"the LiveKit server at {self.url} {problem}")


def bypass_proxy_if_exempt(url: str) -> None:
    """LiveKit's native client ignores NO_PROXY, so hide the proxies from native code alone."""
    if proxy_for(url) is None:
        for name in os.environ:
            if name.lower().endswith("_proxy"):
                os.unsetenv(name)  # `os.environ`, which Python's clients read, is unchanged


def _has_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:  # a port that is not a number, or an unclosed bracket
        return False


async def _participants(server: api.LiveKitAPI, room: str) -> list[api.ParticipantInfo]:
    try:
        found = await server.room.list_participants(api.ListParticipantsRequest(room=room))
    except api.TwirpError as error:
        if error.status != 404:
            raise
        return []
    return list(found.participants)


def new_room(project: str) -> str:
    return f"nevermute-{project}-{secrets.token_hex(8)}"


async def _remove(server: api.LiveKitAPI, room: str, identities: Sequence[str]) -> None:
    for identity in identities:
        with suppress(api.TwirpError):  # it has just left
            who = api.RoomParticipantIdentity(room=room, identity=identity)
            await server.room.remove_participant(who)
