"""Tells the visitor's page what is going on, in order, and without holding the call up."""

import asyncio
import logging

from livekit import rtc
from pydantic_core import to_json

from .. import topics
from ..timeline import Timeline

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, room: rtc.Room, visitor: str) -> None:
        self._room, self._visitor = room, visitor
        self._outbox = asyncio.Queue[tuple[str, str]]()
        self._busy: set[Timeline] = set()

    def send(self, topic: str, **news: object) -> None:
        self._outbox.put_nowait((topic, to_json(news).decode()))

    def watch_tools(self, turn: Timeline) -> None:
        if turn.is_running_tools != (turn in self._busy):
            self._busy ^= {turn}
            self.send(topics.EVENT, type="tool", running=bool(self._busy))

    async def run(self) -> None:
        """Start it once the visitor has joined."""
        while True:
            topic, text = await self._outbox.get()
            try:
                await self._room.local_participant.send_text(
                    text, topic=topic, destination_identities=[self._visitor]
                )
            except Exception as error:  # LiveKit has no one type for a room that is closing
                log.debug("could not tell the page: %r", error)
