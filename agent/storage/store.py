"""Where a call keeps its conversation and records: this machine's files, or the web server's."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from model_layer import Message

from ..config.ticket import Ticket
from .conversations import Conversations
from .records import Records
from .schema import CallUpdate, HandoverState, Spent, TurnRecord

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0


class Store(ABC):
    """Stores conversations and records. Writes run in order, and need not be awaited."""

    _is_failing = False

    @abstractmethod
    async def history(self, project: str, session: str) -> list[Message] | None: ...

    @abstractmethod
    def append(
        self,
        project: str,
        session: str,
        messages: Sequence[Message],
        *,
        replacing: int = 0,
    ) -> asyncio.Future[None]:
        """Appends messages, after removing the conversation's last `replacing` messages."""

    @abstractmethod
    def reword(self, session: str, old: str, new: str) -> asyncio.Future[None]: ...

    @abstractmethod
    def note(self, entry: CallUpdate) -> asyncio.Future[None]: ...

    @abstractmethod
    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        """It includes every turn that was noted before."""

    @abstractmethod
    async def aclose(self) -> None: ...

    def _logging_failure(self, write: asyncio.Future[None]) -> asyncio.Future[None]:
        """Logs a failed write instead of raising. Repeated failures are logged once."""
        settled = asyncio.get_running_loop().create_future()

        def settle(_: object) -> None:
            error = None if write.cancelled() else write.exception()
            if error and not self._is_failing:
                log.error("going on without storing: %s", str(error) or type(error).__name__)
            self._is_failing = error is not None
            if not settled.done():
                settled.set_result(None)

        write.add_done_callback(settle)
        return settled


class LocalStore(Store):
    def __init__(self) -> None:
        self.conversations, self.records = Conversations(), Records()

    async def history(self, project: str, session: str) -> list[Message] | None:
        return await self.conversations.history(project, session)

    def append(
        self,
        project: str,
        session: str,
        messages: Sequence[Message],
        write_id: str | None = None,
        *,
        replacing: int = 0,
    ) -> asyncio.Future[None]:
        return self._logging_failure(
            self.conversations.append(project, session, messages, write_id, replacing=replacing)
        )

    def reword(self, session: str, old: str, new: str) -> asyncio.Future[None]:
        return self._logging_failure(self.conversations.reword(session, old, new))

    def note(self, entry: CallUpdate) -> asyncio.Future[None]:
        return self._logging_failure(self.records.note(entry))

    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        return await self.records.spent(project, timezone, call)

    async def aclose(self) -> None:
        await self.conversations.aclose()
        await self.records.aclose()


class NoStore(Store):
    """Stores nothing. A call uses it when its store cannot be opened."""

    async def history(self, project: str, session: str) -> None:
        return None

    def append(self, *_: object, **__: object) -> asyncio.Future[None]:
        (done := asyncio.Future[None]()).set_result(None)
        return done

    reword = note = append

    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        return Spent()

    async def aclose(self) -> None:
        pass


@dataclass
class CallLog:
    store: Store
    call: str
    ticket: Ticket
    keeps_transcripts: bool
    kind: Literal["room", "typed"] = "room"
    _ending: str | None = None

    def keep(self, turn: TurnRecord) -> asyncio.Future[None]:
        return self._note(turn=turn if self.keeps_transcripts else turn.without_transcript())

    def start(self) -> asyncio.Future[None]:
        return self._note(has_started=True)

    def note_handover(self, state: HandoverState, reason: str = "") -> asyncio.Future[None]:
        """The reason may quote the visitor, so it counts as a transcript."""
        return self._note(handover=state, handover_reason=reason if self.keeps_transcripts else "")

    def end(self, ending: str, *, is_complete: bool = False) -> asyncio.Future[None]:
        self._ending = ending
        return self._note(ending=ending, is_complete=is_complete)

    def close(self) -> None:
        """Call it after the last turn. A call that has not ended stays open for another agent."""
        if self._ending:
            self.end(self._ending, is_complete=True)

    async def send_heartbeats(self) -> None:
        while True:
            await self._note()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def _note(self, **fields: Any) -> asyncio.Future[None]:
        return self.store.note(
            CallUpdate(call=self.call, ticket=self.ticket, kind=self.kind, **fields)
        )
