"""Every request gives the same answer from the database and through a web server."""

import asyncio
import socket
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import pytest
import uvicorn

from agent.config import Ticket, load_config
from agent.storage import LocalStore
from agent.storage.call_updates import AgentDied, Note
from agent.storage.conversations import (
    Amend,
    Append,
    Context,
    History,
    KeepState,
    NameVisitor,
    State,
    VisitorOf,
)
from agent.storage.keyed_turns import KeepAnswer, TurnKey
from agent.storage.leases import Hold, Lease, LeaseLostError, MustWait, Release
from agent.storage.recordings.rows import AudioBegan
from agent.storage.remote import RemoteStore
from agent.storage.requests import REQUESTS, Read
from agent.storage.schema import Spent, Step, TurnRecord
from agent.storage.spending import Spending
from agent.storage.store import NoStore
from model_layer import Message, ToolCall
from web.access import Access
from web.app import create_app

KEY = TurnKey("key", "request")
QUESTION = replace(Message.user("你好\0"), id="question")
CALL = Message("assistant", (ToolCall("1", "book", "{}"),), unfinished=True, id="call")
AMENDED = replace(Message.user("Hello"), id="question")


def steps(session):
    """Each request, and its answer."""
    where = {"project": "1", "session": session}
    first, second = (Lease(session=session, kind="room", fence=fence) for fence in (1, 2))
    paid = Step(stage="model", name="m", outcome="ok", started=0, duration=1, cost=2)
    turn = TurnRecord(id="t", at=0, source="text", steps=[paid])
    old, new = (Ticket(**where, visitor="v", fence=fence) for fence in (1, 2))
    hall = [Message.user("Which hall? " * 20), Message.assistant("Bronzes.")]
    return [
        (Context(**where), {"name": "王"}),
        (NameVisitor(**where, visitor="p7", keys=["key"]), None),
        (NameVisitor(**where, visitor=None, keys=["key"]), None),
        (VisitorOf(**where), "p7"),
        (History(**where), []),
        (History(project="2", session=session), None),
        (Hold(lease=first), True),
        (Append(**where, messages=[QUESTION, CALL], lease=first), None),
        (History(**where), [QUESTION, CALL]),
        (Amend(session=session, message=AMENDED), None),
        (Append(**where, messages=[QUESTION], removing=["call"]), None),
        (History(**where), [AMENDED]),
        (KeepAnswer(key=KEY, lease=first, answer="kept"), None),
        (KeepState(**where, kind="room", body="verified", seconds=60, lease=first), None),
        (State(session=session, kind="room"), "verified"),
        (State(session=session, kind="typed"), None),
        (KeepState(**where, kind="room", body="too old", seconds=-1, lease=first), None),
        (State(session=session, kind="room"), None),
        (Hold(lease=second), False),
        (MustWait(lease=second), True),
        (Release(lease=first), None),
        (MustWait(lease=second), False),
        (Hold(lease=second), True),
        (Hold(lease=first, by_force=True), LeaseLostError),
        (Append(**where, messages=hall, lease=first), LeaseLostError),
        (KeepAnswer(key=KEY, lease=first, answer="late"), LeaseLostError),
        (Append(**where, messages=hall * 61), None),
        (History(**where, window=1), hall * 60),
        (Note(call="c", ticket=new, turn=turn), None),
        (Note(call="c", ticket=new), None),
        (AudioBegan(call="c"), None),
        (AgentDied(room="c", fence=2), None),
        (Note(call="c", ticket=old), LeaseLostError),
        (Spending(project="1", timezone="UTC", call="c"), Spent(today=2, call=2)),
    ]


@asynccontextmanager
async def through_a_web_server():
    app = create_app(load_config(), None, Access.for_address("127.0.0.1"))
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with aclosing(app.state.context.store), aclosing(RemoteStore(url)) as store:
                yield store
        finally:
            server.should_exit = True
            await serving


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
async def test_every_request_has_one_behaviour(is_remote, configure, either_database, monkeypatch):
    configure()
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    monkeypatch.setenv("LIVEKIT_API_SECRET", "livekit-secret")
    opened = through_a_web_server() if is_remote else aclosing(LocalStore())
    async with aclosing(LocalStore()) as local, opened as store:
        session = await local.conversations.issue("1", {"name": "王"})
        await local.conversations.reserve(KEY, session)
        assert {type(request) for request, _ in steps(session)} == set(REQUESTS.values())
        for request, expected in steps(session):
            asked = store.read(request) if isinstance(request, Read) else store.send(request)
            try:
                assert await asked == expected, request
            except LeaseLostError:
                assert expected is LeaseLostError, request
        assert await local.conversations.answer(KEY) == "kept"

        store.append("1", "other", [QUESTION])  # a read sees it, though it is not awaited
        assert [message.id for message in await store.history("1", "other")] == ["question"]


async def test_no_store_answers_as_an_empty_one_does():
    async with aclosing(LocalStore()) as empty:
        for request, _ in steps("s"):
            if isinstance(request, Read):
                assert await NoStore().read(request) == await empty.read(request)
