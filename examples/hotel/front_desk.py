"""The agent's tools. Each learns who is calling from its `Call`, never from the model."""

from datetime import date, time

from database import transaction

from agent import Call, Card

OPENS, LAST_SEATING = time(18), time(21, 30)
LARGEST_TABLE = 8


def book_table(day: date, at: time, people: int, call: Call) -> str:
    """Book a table for dinner in the hotel's restaurant (预订晚餐)."""
    # The model reads these errors, so each says how to fix the problem.
    if not 1 <= people <= LARGEST_TABLE:
        raise ValueError(f"a table is for 1 to {LARGEST_TABLE} people")
    if not OPENS <= at.replace(tzinfo=None) <= LAST_SEATING:
        raise ValueError(f"offer a time from {OPENS:%H:%M} to {LAST_SEATING:%H:%M}")
    when = f"{day} {at:%H:%M}"
    with transaction() as db:  # asking twice changes the booking, and makes no second one
        (number,) = db.execute(
            "INSERT INTO bookings (room, at, people) VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET people = excluded.people RETURNING id",
            (call.context["room"], when, people),
        ).fetchone()
    call.show(
        Card(
            title=f"Table for {people}",
            text=f"{when}, booking {number}, under {call.context['name']}",
            links={"Your bookings": call.context["site"]},
        )
    )
    return f"Booked as number {number}."


def ask_for_staff(reason: str, call: Call) -> str:
    """Ask a member of staff to take the call (转人工)."""
    call.hand_over(reason)
    return "The staff have been told."


def end_call(goodbye: str, call: Call) -> str:
    """End the call, with a short goodbye in the guest's language."""
    call.end(say=goodbye)
    return "The call is ending."
