"""Times the console's queries on many calls, and a web server under many calls' writes.

`python -m benchmarks.storage` does both, on SQLite and on a PostgreSQL of its own.
"""

import asyncio
import random
import secrets
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import psutil
import typer
from pydantic import BaseModel
from sqlalchemy import create_engine

from agent.config import Ticket
from agent.loadtest.deployment import PROJECT, Deployment
from agent.loadtest.summary import percentile
from agent.storage.conversations import Append
from agent.storage.leases import Lease
from agent.storage.schema import CallUpdate, Stage, Step, TurnRecord, visitor_key
from agent.storage.sql import execute
from agent.storage.store import HEARTBEAT_SECONDS
from model_layer import Message
from tests.support.postgres import postgres_server

_TURNS_A_CALL, _TURN_SECONDS = 5, 10
_SPAN_SECONDS = 6 * 24 * 3600
_QUESTION = "Could you tell me when the museum opens on Sunday? 请问可以退款吗"
_REPLY = "We open at nine in the morning and close at five, and the last entry is at four."
_STAGES: tuple[Stage, ...] = ("stt", "model", "tts", "tts")
_FIELDS = {
    "booked": "CASE WHEN i % 3 = 0 THEN 'true' ELSE 'false' END",
    "people": "CAST(i % 7 AS TEXT)",
    "wish": """'"wish ' || i || '"'""",
}
_QUERIES = (
    "api/trend?hours=168",
    "api/calls",
    "api/costs",
    "api/conversations",
    "api/conversations?outcome=failed",
    "api/conversations?outcome=slow&project=1",
    "api/conversations?words=museum",
    "api/conversations?words=退款&outcome=fallback",
    "api/conversations?words=zebra",
    "api/conversations?words=Guest%204242",
    "api/conversations?visitor=guest-7",
    "api/conversations?field.booked=true&field.people=3",
    "api/fields",
    "api/fields?words=museum&outcome=failed",
    "api/calls.csv?outcome=failed",
    f"api/run/{PROJECT}/visitors/guest-7",
    "api/conversations/call-7",
    "metrics",
)


def main(stored: int = 100_000, live: int = 1000, seconds: float = 10) -> None:
    for name in ("SQLite", "PostgreSQL"):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            fields = {"booked": "boolean", "people": "integer", "wish": "text"}
            deployment = Deployment(folder, {"extract": fields})
            url = f"sqlite:///{folder}/records.sqlite"
            if name == "PostgreSQL":
                url = stack.enter_context(postgres_server()).new_database()
                deployment.environment["NEVERMUTE_DATABASE_URL"] = url
            with deployment.web_server():  # it creates the tables
                pass
            _fill(url.replace("postgresql:", "postgresql+psycopg:"), stored)
            web = stack.enter_context(deployment.web_server())
            server = psutil.Process(deployment.children["the web server"].pid)
            print(f"\n{name}, with {stored} calls stored")
            asyncio.run(_time_queries(web, server))
            for calls in (live // 4, live):
                asyncio.run(_time_writes(web, server, calls, seconds))


def _fill(url: str, calls: int) -> None:
    """One turn in 50 failed, one in 10 fell back, and one in 20 was slow."""
    turns, start = calls * _TURNS_A_CALL, time.time() - _SPAN_SECONDS
    count = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
    moment = f"{start} + i * {_SPAN_SECONDS / calls}"
    ticket = Ticket(project=PROJECT, session="s", visitor="v").model_dump_json()
    stages = " UNION ALL ".join(f"SELECT '{stage}' AS stage" for stage in _STAGES)
    statements = (
        f"""{count.format(calls)}
        INSERT INTO calls (id, project, session, kind, ticket, began, seen, ending)
        SELECT 'call-' || i, '{PROJECT}', (i % 9973 * 7919 % 9973) || '-a-long-session-id-' || i,
            'room', :ticket, {moment}, {moment} + 5, 'the visitor hung up' FROM n""",
        f"""{count.format(turns)}
        INSERT INTO turns (id, call, at, source, passages, heard, reply, interrupted, failed,
            fallback, first_audio, useful_cost)
        SELECT 'turn-' || i, 'call-' || ((i - 1) / {_TURNS_A_CALL} + 1),
            {start} + i * {_SPAN_SECONDS / turns}, 'speech', '[]', :heard, :reply, false,
            i % 50 = 0, i % 10 = 1, 0.5 + i % 20 * 0.135, 0.001 FROM n""",
        f"""INSERT INTO steps (turn, stage, name, outcome, why, started, duration, wasted, cost)
        SELECT number, stage, 'vendor:model', 'ok', '', 0, 1, false, 0.001
        FROM turns CROSS JOIN ({stages}) AS stages ORDER BY number""",
        """INSERT INTO turn_words (turn, session, words)
        SELECT number, session, lower(heard || ' ' || reply)
        FROM turns JOIN calls ON call = calls.id ORDER BY number""",
        "INSERT INTO call_words SELECT id, session, 'guest ' || substr(id, 6) FROM calls",
        f"""{count.format(calls)}
        INSERT INTO call_visitors
        SELECT 'call-' || i, CASE WHEN i % 10000 = 7 THEN :key ELSE :key || i END FROM n""",
        *(
            f"""{count.format(calls)}
            INSERT INTO call_fields SELECT 'call-' || i, '{name}', {value}, {value} FROM n"""
            for name, value in _FIELDS.items()
        ),
    )
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as sql:
        for statement in statements:
            texts = {"heard": _QUESTION, "reply": _REPLY, "key": visitor_key("guest-7")}
            execute(sql, statement, ticket=ticket, **texts)
        if engine.name == "postgresql":  # as autovacuum would have done by then
            execute(sql, "VACUUM ANALYZE")
    engine.dispose()


async def _time_queries(url: str, server: psutil.Process) -> None:
    async with aiohttp.ClientSession(f"{url}/", raise_for_status=True) as http:

        async def seconds_for(path: str) -> float:
            began = time.monotonic()
            await (await http.get(path)).read()
            return time.monotonic() - began

        memory = server.memory_info().rss
        for path in _QUERIES:
            print(f"{max([await seconds_for(path) for _ in range(3)]):6.3f} s  /{path}")
        *_, beside = await asyncio.gather(*map(seconds_for, (_QUERIES[0], _QUERIES[6], "metrics")))
    print(f"{beside:6.3f} s  /metrics, beside the trend and a search")
    print(f"The server grew by {(server.memory_info().rss - memory) / 1e6:.0f} MB.")


async def _time_writes(url: str, server: psutil.Process, calls: int, seconds: float) -> None:
    """Each call does as a worker does: a heartbeat each second, and five writes for each turn."""
    delays = defaultdict[str, list[float]](list)

    async def send(kind: str, route: str, body: BaseModel) -> None:
        began = time.monotonic()
        for _ in range(3):  # as a worker does, since the server closes an idle connection
            with suppress(aiohttp.ClientError):
                await (await http.post(f"api/store/{route}", data=body.model_dump_json())).read()
                break
        else:
            kind = "failed writes"
        delays[kind].append(time.monotonic() - began)

    async def simulate(call: str) -> None:
        ticket = Ticket(project=PROJECT, session=call, visitor="v", fence=1)
        lease, beat = Lease(session=call, kind="room", fence=1), random.randrange(_TURN_SECONDS)
        steps = [Step(stage=x, name="m", outcome="ok", started=0, duration=1) for x in _STAGES]
        await asyncio.sleep(random.random())
        while time.monotonic() < end:
            await send("heartbeats", "note", CallUpdate(call=call, ticket=ticket))
            if (beat := beat + 1) % _TURN_SECONDS == 0:
                turn = TurnRecord(id=secrets.token_hex(8), at=time.time(), source="speech")
                turn.heard, turn.steps = _QUESTION, steps
                for message in (Message.user(_QUESTION), Message.assistant(_REPLY)):
                    said = Append(project=PROJECT, session=call, messages=[message], lease=lease)
                    await send("turns' writes", "append", said)
                for is_partial in (True, True, False):  # at the question, the reply and its end
                    turn.is_partial = is_partial
                    update = CallUpdate(call=call, ticket=ticket, turn=turn)
                    await send("turns' writes", "note", update)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"{url}/", connector=connector, raise_for_status=True) as http:
        server.cpu_percent()
        end = time.monotonic() + seconds
        await asyncio.gather(*(simulate(f"live-{number}") for number in range(calls)))
    print(f"With {calls} live calls, the server used {server.cpu_percent() / 100:.2f} cores.")
    for kind, values in delays.items():
        p50, p99 = (1000 * (percentile(sorted(values), rank) or 0) for rank in (50, 99))
        print(f"  {kind}: {len(values) / seconds:.0f} a second, p50 {p50:.0f} ms, p99 {p99:.0f} ms")


if __name__ == "__main__":
    typer.run(main)
