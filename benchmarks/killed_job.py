"""`python -m benchmarks.killed_job`: seconds from a job's kill to the answer to its open question.

Each call asks one question. Its job is killed as soon as the store has that question.
The time ends at the first sound of the new agent's answer. The services are stand-ins.
"""

import asyncio
import os
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing
from enum import StrEnum
from functools import partial
from typing import Annotated

import psutil
import typer

from agent.client.caller import BaseCaller, Caller
from agent.client.process_exit import exit_before_teardown
from agent.client.telephone import Telephone
from agent.loadtest.deployment import PROJECT, open_deployment
from agent.loadtest.questions import built_in
from agent.loadtest.stand_ins import DESCRIPTION, REPLIES
from agent.storage import LocalStore
from tests.support.postgres import postgres_server

_PAUSE_SECONDS = 2  # for the last call's job to end, and for the worker to start a spare process


class Store(StrEnum):
    sqlite = "sqlite"
    postgres = "postgres"
    web = "web"


def main(
    kills: Annotated[int, typer.Option(min=1)] = 9,
    store: Annotated[
        Store, typer.Option(help="With `web`, the worker has only NEVERMUTE_WEB_URL.")
    ] = Store.sqlite,
    web_servers: Annotated[int, typer.Option(min=1)] = 1,
    phone: Annotated[bool, typer.Option(help="Call by telephone.")] = False,
) -> None:
    with ExitStack() as stack:
        deployment = stack.enter_context(open_deployment())
        if store is Store.postgres:
            database = stack.enter_context(postgres_server()).new_database()
            deployment.environment["NEVERMUTE_DATABASE_URL"] = database
        stack.enter_context(deployment.livekit_server())
        urls = [stack.enter_context(deployment.web_server()) for _ in range(web_servers)]
        if store is Store.web:
            deployment.environment["NEVERMUTE_WEB_URL"] = urls[0]
        stack.enter_context(deployment.worker())
        worker = psutil.Process(deployment.children["the worker"].pid)
        by_phone = partial(Telephone.call, deployment.carrier(urls))
        in_room = partial(Caller.call, urls[0], PROJECT, key="")
        stack.enter_context(deployment.isolated())
        os.environ.update(deployment.environment)  # to read the same store
        seconds = asyncio.run(_measure(by_phone if phone else in_room, worker, kills))
    print(f"With stand-ins: {DESCRIPTION}.")
    print("Each kill:", ", ".join(f"{each:.2f}" for each in seconds))
    print(f"Median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


async def _measure(
    call: Callable[[], AbstractAsyncContextManager[BaseCaller]], worker: psutil.Process, kills: int
) -> list[float]:
    seconds = []
    async with aclosing(LocalStore()) as store:
        for _ in range(kills):
            await asyncio.sleep(_PAUSE_SECONDS)
            async with call() as caller:
                seconds.append(await _kill_after_question(caller, worker, store))
    return seconds


async def _kill_after_question(
    caller: BaseCaller, worker: psutil.Process, store: LocalStore
) -> float:
    ticket = await store.records.ticket_of(caller.call_id)
    assert ticket
    assert caller.agent
    first = caller.agent.identity
    (job,) = (each for each in worker.children(recursive=True) if each.net_connections("udp"))
    caller.play(built_in("en_capital").samples)
    async with asyncio.timeout(30):
        while not await store.history(PROJECT, ticket.session):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    job.kill()
    killed_at = time.monotonic()

    await caller.until(lambda: bool(caller.agent and caller.agent.identity != first), "a new agent")
    exchange = caller.play(b"")
    await caller.until(lambda: len(exchange.captions) > 2, "the answer")
    if not REPLIES["en"].startswith(words := "".join(piece for _, piece in exchange.captions)):
        raise RuntimeError(f"the new agent did not answer the question, but said {words!r}")
    # On a telephone, an earlier sound may be the request to wait.
    captioned_at, _ = exchange.captions[1]
    return next(each.start for each in exchange.sounds if each.end > captioned_at) - killed_at


if __name__ == "__main__":
    with exit_before_teardown():
        typer.run(main)
