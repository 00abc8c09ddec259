"""What becomes of a call whose heartbeat has stopped."""

import asyncio
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from agent.config.ticket import Ticket
from agent.storage.schema import CallUpdate, TurnRecord
from agent.storage.store import LocalStore
from web import takeover

TICKET = Ticket(project="1", session="s", visitor="visitor")


class Room:
    """Stands in for LiveKit, with no agent left in the room."""

    def __init__(self):
        self.present = []
        self.fate = asyncio.get_running_loop().create_future()

    async def participants(self, _):
        return [SimpleNamespace(identity=identity) for identity in self.present]

    async def agents(self, *_):
        return []

    async def replace_agent(self, *_):
        self.fate.set_result("replaced")
        return True

    async def close_room(self, _):
        self.fate.set_result("closed")


TURN = TurnRecord(id="t", at=0, source="text")


@pytest.mark.parametrize(
    ("turn", "rejoining_seconds", "fate"),
    [(None, 0, "replaced"), (TURN, 15, "replaced"), (TURN, 0, "closed")],
)
async def test_a_room_is_kept_for_a_visitor_who_may_still_come(
    turn, rejoining_seconds, fate, monkeypatch
):
    for name in ("_LOOK_SECONDS", "_OVERDUE_SECONDS", "_SETTLING_SECONDS"):
        monkeypatch.setattr(takeover, name, 0.01)
    monkeypatch.setattr(takeover, "_REJOINING_SECONDS", rejoining_seconds)
    async with aclosing(LocalStore()) as store:
        await store.note(CallUpdate(call="room", ticket=TICKET, turn=turn))
        watching = asyncio.create_task(takeover.watch_calls(store, room := Room()))
        await asyncio.wait([room.fate], timeout=5 if fate == "closed" else 0.2)
        room.present.append(TICKET.visitor)
        assert await asyncio.wait_for(room.fate, 5) == fate
        watching.cancel()
