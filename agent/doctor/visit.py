"""Joins a room and hangs up, which proves the ports and lets the agent close the room."""

import asyncio

from livekit import rtc

from ..joining import join_room
from ..topics import READY_ATTRIBUTE
from .findings import AilmentError, Finding, examine
from .site import Admission

_AGENT_STATE = "lk.agent.state"
_OPEN_THE_PORTS = (
    "open LiveKit's signalling port and its media ports (usually TCP 7880 and 7881, and UDP 7882 "
    "or 50000-60000) in the firewall. WebRTC also needs a network interface besides loopback"
)


async def check_visit(admission: Admission, seconds: float) -> Finding:
    visit = _visit(admission, seconds)
    # Joining and waiting for the agent are each given `seconds`, and fail in their own words.
    return await examine("signalling and media", visit, seconds=3 * seconds, fix=_OPEN_THE_PORTS)


async def _visit(admission: Admission, seconds: float) -> str:
    room = rtc.Room()
    try:
        await join_room(room, admission.url, admission.token, seconds)
    except rtc.ConnectError as error:
        raise AilmentError(f"cannot join at {admission.url}: {error}", _OPEN_THE_PORTS) from None
    try:
        async with asyncio.timeout(seconds):
            # An agent that has not yet seen its visitor would go on waiting for one.
            while not any(map(_has_welcomed_us, room.remote_participants.values())):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    except TimeoutError:
        cause = f"the ports are open, but the agent did not greet us within {seconds:g}s"
        raise AilmentError(cause, "look in the worker's log") from None
    finally:
        await room.disconnect()
    return "joined the call over WebRTC, and hung up"


def _has_welcomed_us(agent: rtc.RemoteParticipant) -> bool:
    return READY_ATTRIBUTE in agent.attributes or agent.attributes.get(_AGENT_STATE) == "speaking"
