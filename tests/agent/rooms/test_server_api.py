from unittest.mock import AsyncMock

from livekit import api

from agent.config.ticket import Ticket
from agent.rooms import server_api


async def test_a_call_is_offered_again_if_its_worker_dies_before_joining(monkeypatch):
    monkeypatch.setattr(server_api, "_OFFER_SECONDS", 0)
    server = AsyncMock()
    offer = server.agent_dispatch.create_dispatch
    offer.return_value = api.AgentDispatch(id="a", state={"jobs": [{"state": {"ended_at": 1}}]})
    server.agent_dispatch.list_dispatch.return_value = [offer.return_value]
    server.room.list_participants.side_effect = lambda _: api.ListParticipantsResponse(
        participants=[{"identity": "agent"}] if offer.await_count > 1 else []
    )
    ticket = Ticket(project="1", session="s", visitor="v")
    assert await server_api._dispatch(server, "room", ticket, "secret")
    server.agent_dispatch.delete_dispatch.assert_not_awaited()  # it would stop a late agent
