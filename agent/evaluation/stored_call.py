"""Reads one call from the store, with the earlier calls of its conversation."""

from collections.abc import Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass

from model_layer import Message

from ..config import Ticket
from ..errors import SetupError
from ..storage import LocalStore
from ..storage.recordings.archive import Archive
from ..storage.records import Records
from ..storage.reports import Reports
from ..storage.schema import TurnRecord
from ..storage.sql import Row
from ..storage.staff import audit_command
from ..text.formatting import one_line


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredCall:
    id: str
    ticket: Ticket
    is_typed: bool
    began: float
    audio_began: float | None
    turns: Sequence[TurnRecord]
    earlier_turns: Sequence[TurnRecord] = ()
    history: Sequence[Message] = ()
    """The conversation as the models had it. It is empty a day after the last turn."""


async def read_call(call_id: str) -> StoredCall:
    async with aclosing(LocalStore()) as store:
        records = store.records
        conversation = await Reports(records).conversation(call_id)
        if not (conversation and (ticket := await records.ticket_of(call_id))):
            raise _unknown(call_id)
        calls = conversation["calls"]
        if (place := next((n for n, x in enumerate(calls) if x["id"] == call_id), None)) is None:
            raise _unknown(call_id)  # nobody ever joined it
        call = calls[place]
        return StoredCall(
            id=call_id,
            ticket=ticket,
            is_typed=call["kind"] == "typed",
            began=call["began"],
            audio_began=call["audio_began"],
            turns=_turns(call),
            earlier_turns=[turn for each in calls[:place] for turn in _turns(each)],
            history=await store.history(ticket.project, ticket.session) or (),
        )


async def read_recording(call: StoredCall) -> bytes:
    async with aclosing(Records().database) as database:
        with closing(Archive(database)) as archive:
            if not (audio := await archive.audio(call.id)):
                raise SetupError(
                    f"call {call.id!r} has no recording: it was typed or erased, "
                    "or `records: {audio: on}` was not set"
                )
            await audit_command("listen", call.id)
            return await archive.read(audio, 0, audio.size)


def _unknown(call_id: str) -> SetupError:
    return SetupError(
        f"this config's store has no call {one_line(call_id, 100)!r}; "
        "take the id from the console, and run this where nevermute runs"
    )


def _turns(call: Row) -> list[TurnRecord]:
    return [TurnRecord.model_validate(turn) for turn in call["turns"]]
