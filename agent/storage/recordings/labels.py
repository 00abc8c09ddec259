"""A small file for each recording, outside SQLite, that says how old it is and whose.

If the records are damaged and set aside, retention and erasing find their recordings by these.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection

from ...paths import data_dir, write_private
from ..schema import public_id
from ..sql import select
from ..visitors import erased_name
from . import rows
from .files import folder_name


class Label(BaseModel):
    seen: float
    owners: list[str]
    """The conversation's `public_id`, and the `erased_name` of each of its visitors."""


def write(sql: Connection, call: str) -> None:
    query = """
        SELECT own.seen, own.project, own.session, visitor_key FROM calls AS own
        JOIN calls ON calls.session = own.session LEFT JOIN call_visitors ON call = calls.id
        WHERE own.id = :id AND own.audio_began IS NOT NULL"""
    if found := select(sql, query, id=call):
        visitors = {erased_name(x["project"], x["visitor_key"]) for x in found if x["visitor_key"]}
        label = Label(seen=found[0]["seen"], owners=[public_id(found[0]["session"]), *visitors])
        write_private(_file(call), label.model_dump_json().encode(), is_durable=True)


def without_label(sql: Connection) -> set[str]:
    return rows.listed(sql) - _labelled()


def lost(sql: Connection, is_wanted: Callable[[Label], bool]) -> list[str]:
    """The wanted calls among those that have a label, but that the database does not list."""
    if not (labelled := _labelled()):
        return []
    calls = []
    for call in labelled - rows.listed(sql):
        with suppress(FileNotFoundError, ValidationError):
            if is_wanted(Label.model_validate_json(_file(call).read_bytes())):
                calls.append(call)
    return calls


def delete(call: str) -> None:
    _file(call).unlink(missing_ok=True)


def _labelled() -> set[str]:
    return {unquote(file.stem) for file in _folder().glob("*.json")}


def _file(call: str) -> Path:
    return _folder() / f"{folder_name(call)}.json"


def _folder() -> Path:
    return data_dir() / "recording-labels"
