"""Where a call keeps its conversation and records: in the database, or through the web server."""

import asyncio
import enum
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection

from model_layer import Message

from ..config.ticket import Ticket
from ..errors import first_line
from . import erasing, visitors
from .call_updates import Heartbeats, Note
from .conversations import Append, Context, Conversations, History
from .database import StoreError
from .leases import Lease, LeaseLostError
from .records import Records
from .requests import Answer, Read, Request, Write
from .schema import CallUpdate, HandoverState, TurnRecord, visitor_key
from .waiting_writes import WaitingWrites

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0

_CONFIRMING_WAITS, _CONFIRMING_WAIT_SECONDS = 30, 0.1


class WriteResult(enum.Enum):
    STORED = enum.auto()
    REFUSED = enum.auto()
    """The writer has lost its lease, or must still wait for it."""
    FAILED = enum.auto()
    """It is not known to be stored. The cause is logged, and the call goes on."""

    def __bool__(self) -> bool:
        """Whether the writer may go on. It does not mean that the write was stored."""
        return self is not WriteResult.REFUSED


Written = asyncio.Future[WriteResult]


class Store(ABC):
    """Stores conversations and records. Writes run in order, and need not be awaited.

    They wait out any outage. One that waits is also on disk, in case this process dies first.
    A new request needs no method here: pass it to `read` or `write`.
    """

    keeps_transcripts: Callable[[], bool] = staticmethod(lambda: True)

    def __init__(self, *, keeps_failed: bool = False) -> None:
        self._waiting = WaitingWrites(keeps_failed=keeps_failed)
        self._is_failing = False

    @abstractmethod
    async def read(self, read: Read[Answer]) -> Answer:
        """It sees this store's earlier writes. Raises `StoreError` if the store does not answer."""

    @abstractmethod
    def send(self, write: Write[Answer]) -> asyncio.Future[Answer]:
        """Starts a write, with no copy on disk."""

    async def history(
        self, project: str, session: str, window: int | None = None
    ) -> list[Message] | None:
        return await self.read(History(project=project, session=session, window=window))

    async def context(self, project: str, session: str) -> dict[str, Any] | None:
        return await self.read(Context(project=project, session=session))

    def append(
        self,
        project: str,
        session: str,
        messages: Sequence[Message],
        *,
        removing: Sequence[str] = (),
        lease: Lease | None = None,
    ) -> Written:
        append = Append(
            project=project, session=session, messages=messages, removing=removing, lease=lease
        )
        return self.write(append)

    def note(self, entry: CallUpdate) -> Written:
        note = Note(**dict(entry))
        return self.write(note if self.keeps_transcripts() else note.without_words())

    def write(self, write: Write[Any]) -> Written:
        """Repeated failures are logged once. Cancelling the result does not cancel the write."""
        written, sent = Written(), self.send(write)
        self._waiting.follow(write if self._may_wait_on_disk(write) else None, sent)

        def settle(_: object) -> None:
            error = StoreError("it has closed") if sent.cancelled() else sent.exception()
            if isinstance(error, LeaseLostError) or (not error and sent.result() is False):
                result = WriteResult.REFUSED
            else:
                result = WriteResult.FAILED if error else WriteResult.STORED
            if error and result is WriteResult.FAILED and not self._is_failing:
                log.error("going on without storing: %s", first_line(error))
            self._is_failing = result is WriteResult.FAILED
            if not written.done():
                written.set_result(result)

        sent.add_done_callback(settle)
        return written

    @abstractmethod
    async def aclose(self) -> None: ...

    def _may_wait_on_disk(self, write: Write[Any]) -> bool:
        if isinstance(write, Note):  # `note` has removed any words that may not be kept
            return not write.is_heartbeat
        return write.outlives_process and self.keeps_transcripts()


class LocalStore(Store):
    """Uses the database directly."""

    def __init__(self, clock: Callable[[], float] | None = None) -> None:
        super().__init__()
        self.conversations = Conversations(clock)
        database = self.conversations.database
        self.records = Records(clock, database if database.is_shared else None)
        self._heartbeats = Heartbeats(self.records.database, self.records.clock)

    async def read(self, read: Read[Answer]) -> Answer:
        part = self._part_for(read)
        return await part.database.read(lambda sql: read.run(sql, part.clock()))

    def send(self, write: Write[Answer]) -> asyncio.Future[Answer]:
        part, made = self._part_for(write), time.monotonic()

        def transaction(sql: Connection) -> Answer:
            return write.after(time.monotonic() - made).run(sql, part.clock())

        return part.database.write(transaction)

    async def take(self, write: Write[Any]) -> object:
        """Stores a write from a worker. This store's `transcripts` setting overrides its own."""
        if isinstance(write, Note):
            if write.is_heartbeat and await self._heartbeats.store(write):
                return None
            write = write if self.keeps_transcripts() else write.without_words()
        return await self.send(write)

    async def sessions_of(self, project: str, visitor: str) -> list[str]:
        """The conversations in which the visitor was named, by this id or number."""
        key = visitor_key(visitor)
        recorded = await self.records.database.read(visitors.recorded_sessions, project, key)
        stored = await self.conversations.database.read(visitors.stored_sessions, project, key)
        return list(dict.fromkeys(recorded + stored))

    async def refuse_late_writes(self, project: str, visitor: str) -> None:
        """Drops the visitor's conversations that no store has yet, since their writes wait."""
        name, records = visitors.erased_name(project, visitor_key(visitor)), self.records
        await self.conversations.note_erased_visitor(name)
        await records.database.change(erasing.note_erased_visitor, name, records.clock())

    async def check(self) -> None:
        """Raises `StoreError` unless both conversations and records can be read."""
        await self.conversations.database.check("conversations")
        await self.records.database.check("calls")

    async def aclose(self) -> None:
        closing = (part.database.aclose() for part in (self.conversations, self.records))
        await self._waiting.aclose(asyncio.gather(*closing))

    def _part_for(self, request: Request[Answer]) -> Conversations | Records:
        return self.records if request.is_for_records else self.conversations


class NoStore(Store):
    """Stores nothing, as for a scenario. Every write gets `result`."""

    result = WriteResult.STORED

    async def read(self, read: Read[Answer]) -> Answer:
        answer: Answer = read.if_empty
        return answer

    def send(self, write: Write[Any]) -> asyncio.Future[Any]:
        (done := Written()).set_result(self.result)
        return done

    def write(self, write: Write[Any]) -> Written:
        return self.send(write)

    async def aclose(self) -> None:
        pass


class BrokenStore(NoStore):
    """What a call uses when its store cannot be opened."""

    result = WriteResult.FAILED


async def confirmed(*writes: Written) -> WriteResult:
    """Waits up to 3 s for writes, and returns the worst result. One that still waits has failed.

    It counts short waits instead of reading the clock. So a process that was frozen meanwhile
    still waits for the store's answer.
    """
    for _ in range(_CONFIRMING_WAITS):
        if not (pending := [write for write in writes if not write.done()]):
            break
        await asyncio.wait(pending, timeout=_CONFIRMING_WAIT_SECONDS)
    results = {each.result() if each.done() and not each.cancelled() else None for each in writes}
    if WriteResult.REFUSED in results:
        return WriteResult.REFUSED
    return WriteResult.STORED if results <= {WriteResult.STORED} else WriteResult.FAILED


@dataclass
class CallLog:
    store: Store
    call: str
    ticket: Ticket
    kind: Literal["room", "typed"] = "room"
    _ending: str | None = None
    _handovers: int = 0

    def keep(self, turn: TurnRecord) -> Written:
        return self._note(turn=turn)

    def start(self) -> Written:
        return self._note(has_started=True)

    def note_handover(self, state: HandoverState, reason: str = "") -> Written:
        self._handovers += 1
        order = self.ticket.fence and 1000 * self.ticket.fence + self._handovers
        return self._note(handover=state, handover_reason=reason, handover_order=order)

    def end(self, ending: str, *, is_complete: bool = False) -> Written:
        self._ending = ending
        return self._note(ending=ending, is_complete=is_complete)

    def close(self) -> None:
        """Call it after the last turn. A call that has not ended stays open for another agent."""
        if self._ending:
            self.end(self._ending, is_complete=True)

    async def send_heartbeats(self) -> None:
        """Returns once another agent has been sent to replace this one."""
        while await self.send_heartbeat():  # noqa: ASYNC110
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def send_heartbeat(self) -> Written:
        return self._note()

    def _note(self, **fields: Any) -> Written:
        entry = CallUpdate(call=self.call, ticket=self.ticket, kind=self.kind, **fields)
        return self.store.note(entry)
