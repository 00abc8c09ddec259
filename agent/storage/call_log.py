"""What one call sends to the records."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

from ..ticket import Ticket
from .shapes import Entry, TurnRecord
from .store import Store

HEARTBEAT_SECONDS = 1.0


@dataclass(frozen=True)
class CallLog:
    store: Store
    call: str
    ticket: Ticket
    keeps_transcripts: bool
    kind: Literal["room", "typed"] = "room"

    def keep(self, turn: TurnRecord) -> asyncio.Future[None]:
        return self._note(turn=turn if self.keeps_transcripts else turn.without_transcript())

    def end(self, ending: str) -> asyncio.Future[None]:
        return self._note(ending=ending)

    async def beat(self) -> None:
        while True:
            await self._note()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def _note(self, **news: Any) -> asyncio.Future[None]:
        return self.store.note(Entry(call=self.call, ticket=self.ticket, kind=self.kind, **news))
