"""What the database says of recordings: which calls have one, and whose files must go.

Files are deleted only on the database's word, and never because it does not know their call. So
a new database, or another deployment's, destroys nothing.
"""

import enum
from dataclasses import dataclass

from sqlalchemy import Connection

from .. import erasing
from ..requests import Read
from ..sql import execute, select

# A row of `erased` with this prefix says that the call's files must go once it has no audio.
# Its time is so late that only their deletion removes it.
_MARK, _NEVER = "recording:", 1e15
_ADD_MARKS = f"INSERT INTO erased SELECT '{_MARK}' || id, {_NEVER} FROM calls WHERE"
_WITH_AUDIO = "audio_began IS NOT NULL"
_EXPIRING_SECONDS = 60  # retention reads the clock a little later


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
    where = "id = :id AND (audio_began IS NULL OR audio_began > :at)"
    execute(sql, f"UPDATE calls SET audio_began = :at WHERE {where}", id=call, at=began)


def calls_with_audio(sql: Connection) -> dict[str, float]:
    """Each one's `audio_began`."""
    found = select(sql, f"SELECT id, audio_began FROM calls WHERE {_WITH_AUDIO}")
    return {row["id"]: row["audio_began"] for row in found}


def mark_conversation(sql: Connection, session: str) -> list[str]:
    """Call it before the calls are deleted or forgotten. Returns those that have audio."""
    where = f"session = :session AND {_WITH_AUDIO}"
    execute(sql, f"{_ADD_MARKS} {where} ON CONFLICT DO NOTHING", session=session)
    found = select(sql, f"SELECT id FROM calls WHERE {where}", session=session)
    return [row["id"] for row in found]


def mark_expiring(sql: Connection, project: str, old: float) -> None:
    """Call it before retention deletes the calls that were last seen before `old`."""
    where = f"{_WITH_AUDIO} AND project = :project AND seen < :old"
    query = f"{_ADD_MARKS} {where} ON CONFLICT DO NOTHING"
    execute(sql, query, project=project, old=old + _EXPIRING_SECONDS)


def mark_erased(sql: Connection, call: str) -> None:
    execute(sql, "UPDATE calls SET audio_began = NULL WHERE id = :id", id=call)
    query = f"INSERT INTO erased VALUES (:mark, {_NEVER}) ON CONFLICT DO NOTHING"
    execute(sql, query, mark=_MARK + call)


def to_delete(sql: Connection) -> list[str]:
    """The marked calls that have been deleted or forgotten."""
    query = f"""
        SELECT call FROM erased WHERE at = {_NEVER} AND NOT EXISTS (
            SELECT 1 FROM calls WHERE id = substr(call, {len(_MARK) + 1}) AND {_WITH_AUDIO}
            AND session NOT IN (SELECT session FROM forgotten))"""
    return [row["call"].removeprefix(_MARK) for row in select(sql, query)]


def note_deleted(sql: Connection, call: str) -> None:
    execute(sql, "DELETE FROM erased WHERE call = :mark", mark=_MARK + call)
