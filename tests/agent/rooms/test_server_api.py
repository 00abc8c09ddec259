from unittest.mock import AsyncMock

from livekit import api

from agent.config.ticket import Ticket
from agent.rooms import server_api


async def test_a_call_is_offered_again_if_its_worker_dies_before_joining(monkeypatch):
    monkeypatch.setattr(server_api, "_OFFER_SECONDS", 0)
    server = AsyncMock()
    offer = server.agent_dispatch.create_dispatch
    server.agent_dispatch.get_dispatch.return_value = api.AgentDispatch(
        state={"jobs": [{"state": {"ended_at": 1}}]}
    )
    server.room.list_participants.side_effect = lambda _: api.ListParticipantsResponse(
        participants=[{"identity": "agent"}] if offer.await_count > 1 else []
    )
    ticket = Ticket(project="1", session="s", visitor="v")
    assert await server_api._dispatch(server, "room", ticket, "secret")
