"""How a command enters a room as a visitor."""

from livekit import rtc

from .ending import has_joined_a_room
from .rooms import bypass_proxy_if_exempt


async def join_room(room: rtc.Room, url: str, token: str, seconds: float | None = None) -> None:
    bypass_proxy_if_exempt(url)
    has_joined_a_room.set()  # first, since a failed attempt starts LiveKit's threads too
    await room.connect(url, token, rtc.RoomOptions(connect_timeout=seconds))
