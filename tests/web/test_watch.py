"""What becomes of a call whose agent is silent or dead, with two web servers, in virtual time."""

import asyncio
import time
from concurrent.futures import Executor, Future
from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

import pytest
from livekit.protocol.agent import Job

from agent.call.dispatch import FOREIGN_FENCE
from agent.call.worker import report_death
from agent.config import Ticket, load_config
from agent.paths import data_dir
from agent.rooms import topics
from agent.storage.leases import fence_after
from agent.storage.schema import AGENTS_DIED, BOTH_GONE, NO_WORKER, CallUpdate, TurnRecord
from agent.storage.store import LocalStore
from model_layer.tasks import TaskSet
from tests.support.livekit_api import FakeServer, Kind
from web.takeover import watch_calls

pytestmark = pytest.mark.looptime

LOST = ("visitor", topics.EVENT, b'{"type": "lost"}')
OPERATOR = {topics.OPERATOR_ATTRIBUTE: "true"}


class NoThreads(Executor):
    """Virtual time would run on while a thread works."""

    def __init__(self, _):
        pass

    def submit(self, work, *arguments, **options):
        result = Future()
        try:
            result.set_result(work(*arguments, **options))
        except Exception as error:
            result.set_exception(error)
        return result


class Site:
    def __init__(self, store, server, tasks):
        self.store, self.server, self.tasks = store, server, tasks

    async def note(self, ticket, call="room", **fields):
        return await self.store.note(CallUpdate(call=call, ticket=ticket, **fields))

    async def begin(self, handover=None, **fields):
        """A call whose visitor has joined, and whose agent then dies."""
        ticket = new_ticket(**fields)
        self.server.join("room", "visitor")
        self.server.join_agent("room", ticket)
        await self.note(ticket, has_started=True, handover=handover)
        return ticket

    async def kill(self, ticket, identity=None):
        """The worker's report, once the job that was dispatched with this ticket has died."""
        metadata = "" if ticket.fence == FOREIGN_FENCE else ticket.model_dump_json()
        joined = SimpleNamespace(identity=identity or f"agent-{ticket.fence}")
        job = Job(room={"name": "room"}, metadata=metadata)
        await report_death(self.server.client, SimpleNamespace(job=job, accept_arguments=joined))

    def send_agents(self, lifetime, *, finishes_a_turn=False):
        async def serve(ticket):
            for second in range(lifetime):
                turn = TurnRecord(id=str(time.time()), at=time.time() + 0.01, source="text")
                turn = turn if finishes_a_turn and second else None
                await self.note(ticket, ticket.call or "room", turn=turn)
                await asyncio.sleep(1)

        def on_dispatch(room, ticket):
            self.server.join_agent(room, ticket)
            self.tasks.start(serve(ticket))

        self.server.on_dispatch = on_dispatch

    async def stored(self, column):
        query = f"SELECT {column} FROM calls"
        return await self.store.records.database.read(
            lambda sql: sql.exec_driver_sql(query).scalar()
        )


def new_ticket(**fields):
    fence = fence_after(0, time.time())
    return Ticket(project="1", session="s", visitor="visitor", fence=fence, **fields)


@pytest.fixture
def site(configure, monkeypatch):
    async def open_store(**_):
        return LocalStore()

    @asynccontextmanager
    async def site(web_servers=2, look_seconds=1, **settings):
        configure(**settings)
        config, server, clock = load_config(), FakeServer(monkeypatch), asyncio.get_running_loop()
        monkeypatch.setattr("agent.storage.database.ThreadPoolExecutor", NoThreads)
        monkeypatch.setattr("time.time", lambda: 1.8e9 + clock.time())
        monkeypatch.setattr("web.takeover._LOOK_SECONDS", look_seconds)
        monkeypatch.setattr("agent.call.worker.open_store", open_store)
        async with aclosing(LocalStore()) as store, aclosing(TaskSet()) as tasks:
            for _ in range(web_servers):
                tasks.start(watch_calls(store, server.client, lambda: config))
            yield Site(store, server, tasks)

    return site


@pytest.mark.parametrize("lifetime", [0, 1, 20])
@pytest.mark.parametrize("room", [None, "room"], ids=["our room", "another client's"])
async def test_agents_that_keep_dying_end_the_call_and_the_visitor_is_told(site, lifetime, room):
    async with site() as run:
        run.send_agents(lifetime)
        await run.begin(room=room)
        await asyncio.sleep(100)
        assert await run.stored("ending") == AGENTS_DIED
    assert (len(run.server.tickets), run.server.packets) == (3, [LOST])
    assert run.server.closed == ["room"]


@pytest.mark.parametrize(("lifetime", "finishes_a_turn"), [(65, False), (3, True)])
async def test_a_call_that_is_served_between_deaths_goes_on(site, lifetime, finishes_a_turn):
    async with site() as run:
        run.send_agents(lifetime, finishes_a_turn=finishes_a_turn)
        await run.begin()
        await asyncio.sleep(5 * (lifetime + 5))
        assert await run.stored("ending") is None
    assert len(run.server.tickets) >= 5


@pytest.mark.parametrize("has_worker", [True, False])
async def test_no_agent_is_sent_past_max_call_length(site, has_worker):
    async with site(**{"max-call-length": "20s"}) as run:
        if has_worker:
            run.send_agents(3, finishes_a_turn=True)
        await run.begin()
        await asyncio.sleep(30)
        assert await run.stored("ending") == NO_WORKER
    assert max(ticket.seconds_used for ticket in run.server.tickets) < 20


async def test_a_person_who_leaves_with_no_agent_there_has_returned_the_call(site):
    async with site() as run:
        run.server.join("room", "staff", attributes=OPERATOR)
        await run.begin(handover="joined")
        await asyncio.sleep(5)
        del run.server.rooms["room"]["staff"]
        await asyncio.sleep(7)
        assert await run.stored("handover") == "returned"
        run.send_agents(60)
        await asyncio.sleep(10)
        assert run.server.tickets[-1].had_person
        assert len(run.server.rooms["room"]) == 2


async def test_a_call_that_its_person_and_its_visitor_have_both_left_is_returned(site):
    async with site() as run:
        await run.begin(handover="joined")
        del run.server.rooms["room"]["visitor"]
        await asyncio.sleep(30)
        assert (await run.stored("handover"), await run.stored("ending")) == ("returned", BOTH_GONE)


async def test_a_person_keeps_a_call_that_no_agent_can_serve(site):
    async with site() as run:
        run.send_agents(0)
        run.server.join("room", "staff", attributes=OPERATOR)
        await run.begin(handover="joined")
        await asyncio.sleep(100)
        assert await run.stored("ending") is None
        assert [ticket.had_person for ticket in run.server.tickets] == [True] * 3
        del run.server.rooms["room"]["staff"]
        await asyncio.sleep(15)
        assert await run.stored("ending") == AGENTS_DIED
        assert await run.stored("handover") == "returned"


@pytest.mark.parametrize("room", [None, "room"], ids=["our room", "another client's"])
async def test_a_takeover_removes_only_the_agent_and_its_avatar(site, room):
    others = {"recorder": Kind.EGRESS, "telephone": Kind.SIP, "translator": Kind.AGENT}
    async with site() as run:
        run.send_agents(60)
        await run.begin(room=room)
        agent = next(name for name in run.server.rooms["room"] if name != "visitor")
        run.server.join("room", "avatar", Kind.AGENT, {topics.AVATAR_ATTRIBUTE: agent})
        for name, kind in others.items():
            run.server.join("room", name, kind)
        await asyncio.sleep(15)
    (ticket,) = run.server.tickets
    assert set(run.server.rooms["room"]) == {"visitor", f"agent-{ticket.fence}", *others}


async def test_another_clients_room_stays_open_for_its_other_people(site):
    async with site() as run:
        run.server.join("room", "telephone", Kind.SIP)
        await run.begin(room="room")
        await asyncio.sleep(75)
        assert await run.stored("ending") == NO_WORKER
    assert (run.server.packets, run.server.closed) == ([LOST], [])


@pytest.mark.parametrize(("away", "ending"), [(10, None), (25, BOTH_GONE)])
async def test_a_room_is_kept_for_a_visitor_who_may_still_come(site, away, ending):
    async with site() as run:
        run.send_agents(60)
        await run.begin()
        del run.server.rooms["room"]
        await asyncio.sleep(away)
        run.server.join("room", "visitor")
        await asyncio.sleep(5)
        assert await run.stored("ending") == ending
    assert len(run.server.tickets) == (0 if ending else 1)


@pytest.mark.parametrize("is_in_token", [True, False])
async def test_a_late_visitor_whom_no_agent_meets_gets_one_with_the_context(site, is_in_token):
    async with site() as run:
        run.send_agents(60)
        session = await run.store.conversations.issue("1", {"name": "Ada"})
        await run.note(new_ticket(is_in_token=is_in_token).model_copy(update={"session": session}))
        await asyncio.sleep(50)
        run.server.join("room", "visitor")
        await asyncio.sleep(12)
    (ticket,) = run.server.tickets
    assert (ticket.context, ticket.seconds_used) == ({"name": "Ada"}, 0)


async def test_an_agent_that_a_token_dispatched_has_time_to_start(site):
    async with site() as run:
        await run.note(ticket := new_ticket(is_in_token=True))
        await asyncio.sleep(50)
        run.server.join("room", "visitor")
        await asyncio.sleep(5)
        run.server.join_agent("room", ticket)
        for _ in range(20):
            assert await run.note(ticket, has_started=True)
            await asyncio.sleep(1)
    assert not run.server.tickets


async def test_a_visitor_whom_no_worker_has_served_is_soon_told(site):
    async with site() as run:
        await run.note(new_ticket(is_in_token=True))
        run.server.join("room", "visitor")
        await asyncio.sleep(20)
        assert await run.stored("ending") == NO_WORKER
    assert (run.server.packets, run.server.closed) == ([LOST], ["room"])


async def test_unjoined_calls_share_their_requests_and_leave_no_record(site):
    async with site(web_servers=1) as run:
        for number in range(20):
            await run.note(new_ticket(), call=f"room-{number}")
        await asyncio.sleep(150)
        assert await run.stored("count(*)") == 0
    assert run.server.requests.total() <= 70


@pytest.mark.parametrize(("is_alive", "most"), [(True, 40), (False, 80)])
async def test_a_silent_call_costs_few_requests(site, is_alive, most):
    async with site(web_servers=1) as run:
        run.server.answers_liveness_checks = is_alive
        await run.begin()
        await asyncio.sleep(120)
        assert await run.stored("ending") == (None if is_alive else NO_WORKER)
    assert run.server.requests.total() <= most


@pytest.mark.parametrize("is_foreign", [False, True], ids=["our room", "another client's"])
async def test_a_killed_job_is_replaced_at_once_and_only_once(site, is_foreign, either_database):
    async with site(look_seconds=0.2) as run:
        run.send_agents(60)
        ticket, other = new_ticket(), new_ticket(call="other", room="other room")
        other.session = "other"
        if is_foreign:
            ticket.call, ticket.room = "call", "room"
            ticket.fence = other.fence = FOREIGN_FENCE
        for each in (ticket, other):
            run.server.join(room := each.room or "room", "visitor")
            run.server.join_agent(room, each)
            await run.note(each, each.call or room, has_started=True)
        avatar = {topics.AVATAR_ATTRIBUTE: f"agent-{ticket.fence}"}
        run.server.join("room", "avatar", Kind.AGENT, avatar)
        await run.kill(ticket)
        await asyncio.sleep(0.25)
        (sent,) = run.server.tickets
        assert not run.server.requests["send_data"]  # no liveness check, in either room
        run.server.answers_liveness_checks = True
        await run.kill(ticket)  # a report may come late, or twice
        await asyncio.sleep(12)
    assert run.server.tickets == [sent]
    assert set(run.server.rooms["room"]) == {"visitor", f"agent-{sent.fence}"}


@pytest.mark.parametrize("web_servers", [1, 2])
@pytest.mark.parametrize("lifetime", [0, 1], ids=["before a heartbeat", "after one"])
async def test_three_killed_replacements_end_the_call(site, web_servers, lifetime):
    async with site(web_servers, look_seconds=0.2) as run:
        run.send_agents(lifetime)
        ticket = await run.begin()
        for _ in range(4):
            await run.kill(ticket)
            await asyncio.sleep(0.25)
            ticket = run.server.tickets[-1]
        assert await run.stored("ending") == AGENTS_DIED
        await asyncio.sleep(15)
    assert (len(run.server.tickets), run.server.packets) == (3, [LOST])


async def test_a_job_that_is_killed_just_after_a_liveness_check_is_replaced_at_once(site):
    async with site(look_seconds=0.2) as run:
        run.server.answers_liveness_checks = True
        ticket = await run.begin()
        await asyncio.sleep(2.4)
        assert run.server.requests["send_data"]
        await run.kill(ticket)
        await asyncio.sleep(0.25)
        assert len(run.server.tickets) == 1


async def test_a_killed_agent_that_a_token_dispatched_gets_no_time_to_start(site):
    async with site(look_seconds=0.2) as run:
        await run.note(ticket := new_ticket(is_in_token=True))
        run.server.join("room", "visitor")
        run.server.join_agent("room", ticket)
        await asyncio.sleep(2.5)
        await run.kill(ticket)
        await asyncio.sleep(2)
        assert run.server.tickets


async def test_the_death_of_a_duplicate_agent_replaces_nobody(site):
    async with site(look_seconds=0.2) as run:
        run.server.answers_liveness_checks = True
        ticket = await run.begin()
        await run.kill(ticket, identity="the duplicate")
        await asyncio.sleep(1)
        assert await run.note(ticket)
        assert await run.store.records.silent_calls(1) == []
    assert not run.server.tickets


async def test_a_job_that_dies_after_its_call_has_ended_is_not_replaced(site):
    async with site() as run:
        await run.note(ticket := await run.begin(), ending="the visitor hung up")
        await run.kill(ticket)
        await asyncio.sleep(5)
    assert not run.server.tickets


async def test_a_killed_job_is_not_reported_until_its_writes_have_arrived(site):
    (left := data_dir() / "waiting-writes" / "job" / "append.json").parent.mkdir(parents=True)
    left.touch()
    async with site(look_seconds=0.2) as run:
        run.tasks.start(run.kill(await run.begin()))
        await asyncio.sleep(0.7)
        assert not run.server.tickets
        left.unlink()
        await asyncio.sleep(0.4)
    assert len(run.server.tickets) == 1


@pytest.mark.parametrize(
    ("is_reported", "has_worker", "is_asked"),
    [(True, True, False), (True, False, True), (False, True, True)],
    ids=["a prompt agent", "no agent", "a dead worker"],
)
async def test_a_telephone_is_asked_to_wait_only_in_a_long_silence(
    site, monkeypatch, is_reported, has_worker, is_asked
):
    asked = []
    monkeypatch.setattr("web.takeover.Announcements.ask_to_wait", lambda *_: asked.append(True))
    async with site(look_seconds=0.2) as run:
        if has_worker:
            run.send_agents(60)
        ticket = await run.begin(phone="bridge")
        if is_reported:
            await run.kill(ticket)
        await asyncio.sleep(5)
    assert len(asked) == is_asked
