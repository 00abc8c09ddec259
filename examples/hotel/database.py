"""The hotel's own data: its fictional guests, and hotel.sqlite in the working directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

GUESTS = {"412": "Ada Chen", "207": "王小明"}

_TABLES = """
CREATE TABLE IF NOT EXISTS bookings (
    id INTEGER PRIMARY KEY, room TEXT, at TEXT, people INTEGER, UNIQUE (room, at));
CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY, body TEXT)
"""


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("hotel.sqlite")) as db, db:
        db.executescript(_TABLES)
        yield db
