"""Workers, Redis and job processes come and go, and the calls go on."""

import asyncio
import json
import signal
from pathlib import Path

import httpx
import pytest
from livekit import api, rtc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agent.rooms import topics
from agent.rooms.commands import AgentCommand
from agent.text import phrases
from tests.support.audio import clip
from tests.support.caller import call
from tests.support.desk import DESK
from tests.support.processes import eventually
from tests.support.redis import redis_server
from tests.support.stand_in import answers, calling, fails, says

pytestmark = pytest.mark.slow


def jobs_of(worker):
    return [each for each in worker.descendants() if each.ppid() != worker.process.pid]


def ended(address):
    return record if (record := httpx.get(address).json())["ending"] else None


async def taken_over(caller, kill):
    before = caller.agent.identity
    kill()
    await caller.until(
        lambda: (
            caller.agent
            and caller.agent.identity != before
            and topics.READY_ATTRIBUTE in caller.agent.attributes
        ),
        "another agent",
    )


async def offer_again(room, livekit, until):
    """Repeats the room's dispatch. The server chooses a worker at random each time."""
    async with api.LiveKitAPI(livekit.url, livekit.api_key, livekit.api_secret) as server:
        first = next(x for x in await server.agent_dispatch.list_dispatch(room) if x.metadata)
        request = api.CreateAgentDispatchRequest(
            room=room, agent_name=first.agent_name, metadata=first.metadata
        )
        async with asyncio.timeout(30):
            while not until():
                await server.agent_dispatch.create_dispatch(request)
                await asyncio.sleep(0.5)


async def test_two_workers_and_redis_are_killed_in_turn(
    start, web, worker, lab, configure, monkeypatch, tmp_path, livekit
):
    Path("desk.py").write_text(DESK)
    configure(model={"max-attempts": 1}, tools="desk:book")
    lab.script("big", fails(503))
    lab.script("small", says("Paris."))
    with redis_server(tmp_path) as redis:
        monkeypatch.setenv("REDIS_URL", redis.url)
        monkeypatch.setenv("NEVERMUTE_WEB_URL", url := web())
        workers = []
        for machine in ("one", "two"):
            monkeypatch.setenv("NEVERMUTE_DATA_DIR", str(tmp_path / machine))
            workers.append(worker())
        async with call(url, "1") as caller:
            for text in ("My name is Li.", "Hello?"):
                await caller.type(text)
            (holder,) = [each for each in workers if "call began" in each.log]
            (other,) = [each for each in workers if each is not holder]
            await offer_again(caller.room.name, livekit, lambda: "came first" in other.log)
            await caller.until(lambda: len(caller.room.remote_participants) == 1, "one agent")
            assert (holder.log + other.log).count("call began") == 1
            assert "came first" not in holder.log  # it refuses the offer, and starts no job

            await taken_over(caller, holder.process.kill)
            await caller.say(clip("en_capital"))  # it may cut into "I lost the line"
            await caller.until(lambda: caller.exchange.reply.endswith("Paris."), "the answer")
            assert lab.asked("small")[-1].texts[1:3] == ["My name is Li.", "Paris."]
            assert "skipping lab:big" in other.log
            assert "failed on lab:big" not in other.log

            redis.kill()
            booking = calling("book", seats=2)
            lab.script("small", booking, booking, says("As I was about to say."))
            await caller.room.local_participant.send_text("Book it.", topic="lk.chat")
            await caller.until(Path("bookings").exists, "the tool")
            await asyncio.sleep(0.3)
            await taken_over(caller, lambda: [job.kill() for job in jobs_of(other)])
            await caller.until(lambda: "about to say" in caller.exchange.reply, "the answer")
            assert Path("bookings").read_text() == "2\n"
            room = caller.room.name
    record = await asyncio.to_thread(eventually, lambda: ended(f"{url}/api/calls/{room}"))
    assert record["ending"] == "the visitor hung up"
    (turn,) = (each for each in record["turns"] if each["source"] == "speech")
    assert [step["stage"] for step in turn["steps"]] == ["stt", "model", "model", "tts"]
    assert not list(tmp_path.glob("[ot]*/*.sqlite"))


async def test_a_cap_is_exact_and_sigterm_drains(start, web, lab, configure, monkeypatch):
    configure(tts=[])
    lab.script("big", says("Hello."))
    monkeypatch.setenv("NEVERMUTE_MAX_CALLS", "3")
    agent, url = start("agent", "start", until="registered worker"), web()
    async with call(url, "1") as caller, httpx.AsyncClient(base_url=url, timeout=30) as http:
        answers = await asyncio.gather(*(http.post("/api/run/1/connect") for _ in range(5)))
        assert sorted(answer.status_code for answer in answers) == [200, 200, 503, 503, 503]
        for admission in (answer.json() for answer in answers if answer.is_success):
            await (room := rtc.Room()).connect(admission["url"], admission["token"])
            await asyncio.sleep(0.5)
            await room.disconnect()
        agent.process.send_signal(signal.SIGTERM)
        agent.wait_for("waiting for calls to end")
        assert (await caller.type("Still there?")).reply == "Hello."
        room_name = caller.room.name
    assert await asyncio.to_thread(agent.process.wait, 30) == 0
    lines = [json.loads(line) for line in agent.log.splitlines()]
    (served,) = [line for line in lines if line["message"].startswith("served by")]
    assert (served["call"], len(served["turn"])) == (room_name, 16)


async def test_an_operator_can_speak_and_drill_and_a_visitor_cannot(
    web, worker, lab, configure, monkeypatch, livekit
):
    configure()
    lab.script("big", says("Big."))
    lab.script("small", says("Small."))
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", lab.url.removesuffix("/v1"))
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "200")
    lab.script(None, answers({}))
    agent, url = worker(), web()

    def drill(caller):
        return caller.room.local_participant.perform_rpc(
            destination_identity=caller.agent.identity,
            method=topics.DRILL_METHOD,
            payload=json.dumps({"chain": "model", "fault": "401"}),
        )

    async with call(url, "1") as operator:
        assert await drill(operator) == "lab:big"
        assert (await operator.type("Who?")).reply == "Small."
        monkeypatch.delenv("NEVERMUTE_OPERATOR_TOKEN")
        configure(greeting="Edited.", **{"max-call-length": "8s"})
        agent.wait_for("reloaded")
        async with call(url, "1") as visitor, httpx.AsyncClient(base_url=url) as http:
            assert visitor.exchange.reply == "Edited."
            with pytest.raises(rtc.RpcError, match="operator's token"):
                await drill(visitor)
            forged = AgentCommand(kind="speak", text="Forged.").signed("a guess", visitor.room.name)
            await visitor.room.local_participant.publish_data(forged, topic=topics.ORDER)
            assert (exchange := await visitor.type("Who?")).reply == "Big."
            await http.post(
                f"/api/calls/{visitor.room.name}/speak",
                json={"text": "We close soon."},
                headers={"Authorization": "Bearer operator-secret"},
            )
            await visitor.until(lambda: not visitor.room.isconnected(), "the time limit")
            assert exchange.reply == f"Big. We close soon. {phrases.TIME_UP['en']}"

    exports = [ExportTraceServiceRequest.FromString(s.raw) for s in lab.seen if "traces" in s.path]
    scopes = (scope for each in exports for rs in each.resource_spans for scope in rs.scope_spans)
    spans = {span.span_id: span for scope in scopes for span in scope.spans}
    attempts = [span for span in spans.values() if span.name == "nevermute.model"]
    assert len(attempts) == 3
    assert not any(word in str(exports) for word in ("Who?", "Small."))
    assert all(spans[span.parent_span_id].name.startswith("llm_") for span in attempts)
