"""What a search for words looks at, and the snippet that shows why it found a conversation."""

import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from ..config.ticket import Ticket
from ..text.script import folded
from .sql import Row, execute, select

SHORTEST_PART_OF_ID = 8
"""A shorter word, such as a room's number, would be in many ids by chance."""

_BEFORE, _LENGTH = 30, 140  # characters of a snippet


def index_context(sql: Connection, call: str, ticket: Ticket) -> None:
    if words := folded(_context_text(ticket)):
        query = (
            "INSERT INTO call_words VALUES (:call, :session, :words)"
            " ON CONFLICT (call) DO UPDATE SET words = excluded.words"
        )
        execute(sql, query, call=call, session=ticket.session, words=words)


def pattern(word: str) -> str:
    return "%" + re.sub(r"[!%_]", r"!\g<0>", word) + "%"


def snippet(sql: Connection, session: str, words: str) -> list[Row]:
    """The part of a turn, a context or a call's id that has the words, in pieces."""
    wanted = folded(words).split()
    for text in _texts(sql, session):
        if all(word in folded(text) for word in wanted):
            return _pieces(unicodedata.normalize("NFC", " ".join(text.split())), wanted)
    return []


def _texts(sql: Connection, session: str) -> Iterator[str]:
    turns = "calls JOIN turns ON call = calls.id WHERE session = :session ORDER BY at, number"
    for turn in select(sql, f"SELECT heard, reply FROM {turns}", session=session):
        said = list(filter(None, turn.values()))
        yield from (*said, " — ".join(said))
    query = "SELECT id, ticket FROM calls WHERE session = :session ORDER BY began"
    for call in select(sql, query, session=session):
        yield from (_context_text(Ticket.model_validate_json(call["ticket"])), call["id"])


def _context_text(ticket: Ticket) -> str:
    return ", ".join(_values([ticket.context, ticket.visitor_id]))


def _values(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values(each)
    elif data not in (None, ""):
        yield data if isinstance(data, str) else json.dumps(data)


_folded_character = functools.lru_cache(maxsize=10_000)(folded)


def _pieces(text: str, words: Sequence[str]) -> list[Row]:
    """Each character is folded alone, so that a match can be traced to its place in `text`."""
    characters = [_folded_character(each) or " " for each in text]
    places = [place for place, each in enumerate(characters) for _ in each]
    searched, matches = "".join(characters), set[int]()
    for word in words:
        for found in re.finditer(re.escape("".join(map(_folded_character, word))), searched):
            matches.update(places[found.start() : found.end()])
    start = max(0, min(matches, default=0) - _BEFORE)
    shown = [(text[n], n in matches) for n in range(start, min(len(text), start + _LENGTH))]
    if start:
        shown.insert(0, ("…", False))
    if len(text) > start + _LENGTH:
        shown.append(("…", False))
    return [
        {"text": "".join(character for character, _ in run), "is_match": is_match}
        for is_match, run in itertools.groupby(shown, key=lambda each: each[1])
    ]
