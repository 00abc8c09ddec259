"""Books guided tours, in bookings.sqlite in the working directory."""

import sqlite3
from contextlib import closing
from datetime import date

PLACES = 20
MONDAY = 0

_TABLE = """
CREATE TABLE IF NOT EXISTS bookings (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL COLLATE NOCASE,
    day TEXT NOT NULL,
    people INTEGER NOT NULL
)
"""


def book_tour(name: str, day: date, people: int) -> str:
    """Book places on the 2 pm guided tour (预约导览), under the visitor's name."""
    # The model reads these errors, so each says how to fix the problem.
    if not (name := name.strip()):
        raise ValueError("ask for the visitor's name")
    if not 1 <= people <= PLACES:
        raise ValueError(f"a booking is for 1 to {PLACES} people")
    if day < date.today():
        raise ValueError(f"{day} is in the past; today is {date.today():%A %Y-%m-%d}")
    if day.weekday() == MONDAY:
        raise ValueError(f"{day} is a Monday, when the museum is closed; offer another day")

    with closing(sqlite3.connect("bookings.sqlite")) as db, db:
        db.execute("BEGIN IMMEDIATE")  # two calls must not both take the last places
        db.execute(_TABLE)
        # A model may ask twice for the same thing.
        same = "SELECT id FROM bookings WHERE name = ? AND day = ? AND people = ?"
        if booked := db.execute(same, (name, str(day), people)).fetchone():
            return f"This was already booked, as number {booked[0]}."
        total = "SELECT COALESCE(SUM(people), 0) FROM bookings WHERE day = ?"
        if (left := PLACES - db.execute(total, (str(day),)).fetchone()[0]) < people:
            raise ValueError(f"places left on {day}: {left}; offer another day")
        insert = "INSERT INTO bookings (name, day, people) VALUES (?, ?, ?)"
        number = db.execute(insert, (name, str(day), people)).lastrowid
    return f"Booked as number {number}: {name}, party of {people}, {day:%A %Y-%m-%d} at 2 pm."
