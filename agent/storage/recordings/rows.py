"""What the database says of recordings: which calls have one, and whose files must go.

The table `recordings` lists each call that may have files. They must go once that call has no
`audio_began`, however it was erased. Files that are not listed stay, so a new database, or another
deployment's, destroys nothing. `labels.py` finds those that a damaged database had listed.
"""

import enum
from dataclasses import dataclass

from sqlalchemy import Connection

from .. import erasing
from ..requests import Read
from ..sql import execute, select


class State(enum.Enum):
    UNKNOWN = enum.auto()
    LIVE = enum.auto()
    ENDED = enum.auto()
    ERASED = enum.auto()


@dataclass(frozen=True, slots=True)
class Status:
    state: State
    began: float | None = None


class AudioBegan(Read[float | None], route="audio-began"):
    is_for_records = True
    call: str

    def run(self, sql: Connection, now: float) -> float | None:
        return status_of(sql, self.call).began


def status_of(sql: Connection, call: str) -> Status:
    query = "SELECT session, ending, audio_began FROM calls WHERE id = :id"
    if not (rows := select(sql, query, id=call)):
        return Status(State.ERASED if erasing.is_deleted(sql, call, "") else State.UNKNOWN)
    if erasing.is_forgotten(sql, rows[0]["session"]):
        return Status(State.ERASED)
    return Status(State.ENDED if rows[0]["ending"] else State.LIVE, rows[0]["audio_began"])


def note_audio(sql: Connection, call: str, began: float) -> None:
    note_files(sql, call)
    query = """
        UPDATE calls SET audio_began = :at WHERE id = :id
        AND (audio_began IS NULL OR audio_began > :at)
        AND session NOT IN (SELECT session FROM forgotten)"""
    execute(sql, query, id=call, at=began)


def note_files(sql: Connection, *calls: str) -> None:
    for call in calls:
        execute(sql, "INSERT INTO recordings VALUES (:call) ON CONFLICT DO NOTHING", call=call)


def listed(sql: Connection) -> set[str]:
    return {row["call"] for row in select(sql, "SELECT call FROM recordings")}


def calls_with_audio(sql: Connection) -> dict[str, float]:
    """Each one's `audio_began`."""
    found = select(sql, "SELECT id, audio_began FROM calls WHERE audio_began IS NOT NULL")
    return {row["id"]: row["audio_began"] for row in found}


def recorded_in(sql: Connection, session: str) -> list[str]:
    query = "SELECT id FROM calls WHERE session = :session AND audio_began IS NOT NULL"
    return [row["id"] for row in select(sql, query, session=session)]


def to_delete(sql: Connection) -> list[str]:
    query = "SELECT call FROM recordings LEFT JOIN calls ON id = call WHERE audio_began IS NULL"
    return [row["call"] for row in select(sql, query)]


def note_deleted(sql: Connection, call: str) -> None:
    execute(sql, "DELETE FROM recordings WHERE call = :call", call=call)
