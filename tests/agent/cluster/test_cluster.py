"""Shared health and limits: the rules in virtual time, then real stores and real processes."""

import asyncio
import fcntl
import logging
import os
import signal
import sys
import time
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import psutil
import pytest
import redis

from agent.call import recheck
from agent.cluster import rechecks
from agent.cluster.backend import SharedBackend, SwapResult
from agent.cluster.cluster import Cluster, HealthStatus
from agent.cluster.state_sync import StateSync
from agent.config import load_config
from agent.paths import data_dir
from agent.speech_services.vendors import SpeechServices
from model_layer import Fault, Gateway, Registry, TransientError
from model_layer.errors import AuthError, RateLimitError
from model_layer.failover.health import ModelHealth
from model_layer.failover.limits import NoRoomError
from tests.support.fakes import (
    FOREVER,
    HELLO,
    FakeModel,
    FakeProvider,
    now,
    outcomes,
    spoken,
    teach,
)
from tests.support.redis import redis_server
from tests.support.stand_in import fails, hangs, hears, hums, says

KEY = "sk-the-first-key"
HEALTHY, DOWN = spoken("All is well."), [TransientError("down")]
SKIPPED, SERVED = ["a skipped", "b ok"], ["a ok"]
ROOT = Path(__file__).parents[3]

virtual_time = pytest.mark.looptime


class MemoryBackend(SharedBackend):
    def __init__(self):
        self.entries, self.rounds = {}, 0
        self.delay, self.epoch, self.error = 0.001, 1e9, None

    async def swap(self, swaps):
        self.rounds += 1
        await asyncio.sleep(self.delay)
        if self.error:
            raise self.error
        found = {key: self.entries.get(key, "") for key in swaps}
        self.entries |= {k: s.new for k, s in swaps.items() if s.new and s.expected == found[k]}
        return SwapResult(self.epoch + now(), found)


@pytest.fixture
def settle(configure, lab, monkeypatch):
    """Writes a config whose chain is a:m, then b:n. What is passed is for provider a."""
    monkeypatch.setenv("A_KEY", KEY)

    def write(**provider):
        url = {"base-url": lab.url}
        configure(
            {"primary": "a:m", "fallback": "b:n", "max-attempts": 1, "timeout": "60s"},
            {"a": url | {"api-key-env": "A_KEY"} | provider, "b": url},
            tts=["a:voice", "b:voice"],
        )

    write()
    return write


@pytest.fixture
def world(settle):
    """Calls that share a store in memory, as if each were a process."""
    store, primary = MemoryBackend(), FakeModel(HEALTHY)

    async def call(store=store):
        config, ending = load_config(), AsyncExitStack()
        cluster = await ending.enter_async_context(aclosing(await Cluster.join(config, store)))
        view = FakeModel()
        view.stream, view.limits, primary.spec = primary.stream, cluster.limits.get("a"), "a:m"
        registry = Registry({"a": FakeProvider(view), "b": FakeProvider(FakeModel(HEALTHY))})
        gateway = Gateway(config.project().policy, registry, health=cluster.health)
        await ending.enter_async_context(gateway)

        async def turn():
            return outcomes(await gateway.complete(HELLO))

        return SimpleNamespace(cluster=cluster, gateway=gateway, turn=turn, end=ending.aclose)

    async def outage(script=DOWN):
        primary.scripts = [script]
        await teach((witness := await call()).gateway, 2)
        return witness

    return SimpleNamespace(store=store, primary=primary, call=call, outage=outage)


def complaints(caplog):
    return [r for r in caplog.records if "cluster" in r.name and r.levelno >= logging.WARNING]


@virtual_time
async def test_strikes_add_up_and_a_new_call_goes_straight_to_the_backup(world):
    world.primary.scripts = [DOWN]
    first, second = await world.call(), await world.call()
    await asyncio.gather(first.turn(), second.turn())
    assert await (await world.call()).turn() == SKIPPED


@virtual_time
async def test_pace_and_throttles_are_shared(world):
    await teach((await world.call()).gateway, 3)
    await asyncio.sleep(0.1)
    second = await world.call()
    assert second.cluster.report()[0] == HealthStatus(
        "model",
        "a:m",
        None,
        pytest.approx(0.2),
        None,
        None,
        "answered",
        pytest.approx(0.1, abs=0.1),
    )
    world.primary.scripts = [[RateLimitError("429", retry_after=90)], HEALTHY]
    await second.turn()
    await asyncio.sleep(85)
    third = await world.call()
    assert await third.turn() == SKIPPED
    await asyncio.sleep(5)
    assert await third.turn() == SERVED


@virtual_time
async def test_a_crowd_probes_no_more_than_one_call_would(world):
    for _ in range(4):
        await world.call()
    await world.outage([0.5, *DOWN])
    for _ in range(300):
        await asyncio.sleep(0.1)
        assert world.primary.open <= 1
    assert len(world.primary.started) == 2 + 5  # after pauses of 1, 2, 4, 8 and 10 s


@virtual_time
async def test_a_silent_call_takes_probing_over(world):
    prober = await world.outage()
    silent = await world.call()
    await prober.end()
    world.primary.scripts = [HEALTHY]
    await asyncio.sleep(3)
    assert await silent.turn() == SERVED


@virtual_time
@pytest.mark.parametrize("change", ["time", "clock set back", "key", "base-url"])
async def test_an_old_grudge_is_forgotten(world, settle, lab, monkeypatch, change):
    await (await world.outage([AuthError(f"{KEY} is wrong")])).end()
    stored = str(world.store.entries)
    assert "*** is wrong" in stored
    assert KEY not in stored
    world.primary.scripts = [HEALTHY]
    world.store.epoch += {"time": 400, "clock set back": -400}.get(change, 0)
    if change == "key":
        monkeypatch.setenv("A_KEY", "sk-the-second-key")
    if change == "base-url":
        settle(**{"base-url": f"{lab.url}/mended"})
    assert await (await world.call()).turn() == SERVED


@pytest.fixture
def rechecked(world, monkeypatch):
    """The time of each check. It runs in this process, on the fake models."""
    times = []

    def registry(_):
        return Registry({"a": FakeProvider(world.primary), "b": FakeProvider(FakeModel(HEALTHY))})

    async def run():
        times.append(now())
        async with aclosing(await Cluster.join(config := load_config(), world.store)) as cluster:
            await recheck.recheck(config, cluster)

    monkeypatch.setattr(recheck, "Registry", registry)
    monkeypatch.setattr(rechecks, "_run_process", run)
    monkeypatch.setattr("agent.cluster.state_sync._ROUND_SECONDS", 3)  # fewer rounds to run
    return times


async def watch(cluster, minutes):
    """The states that the primary is shown in, to someone who looks twice a minute."""
    states = []
    for _ in range(2 * minutes):
        states.append(cluster.report()[0].state)
        await asyncio.sleep(30)
    return states


@virtual_time
@pytest.mark.parametrize("script", [DOWN, [AuthError("a wrong key")], [FOREVER]])
async def test_a_failure_is_shown_until_it_heals_and_is_probed_only_while_watched(
    world, rechecked, script
):
    await (first := await world.call()).turn()
    await first.end()
    await (await world.outage(script)).end()
    web, requests = await Cluster.join(load_config(), world.store), len(world.primary.started)
    await asyncio.sleep(3600)
    assert len(world.primary.started) == requests
    await web.aclose()

    web = await Cluster.join(load_config(), world.store)
    assert set(await watch(web, 20)) == {"failed"}
    assert web.report()[0].illness
    assert 0 < len(world.primary.started) - requests <= len(rechecked) <= 6

    world.primary.scripts = [HEALTHY]
    assert (await watch(web, 14))[-1] == "answered"
    requests = len(world.primary.started)
    assert set(await watch(web, 10)) == {"answered"}
    assert (web.report()[0].illness, len(world.primary.started)) == (None, requests)


@virtual_time
async def test_a_lasting_failure_is_checked_hourly_and_a_new_one_soon(monkeypatch):
    async def run():
        checks.append(now())

    monkeypatch.setattr(rechecks, "_run_process", run)
    checks, checker, failed = [], rechecks.Rechecks(), []
    for minute in range(6 * 60):
        if minute in (0, 5 * 60 + 30):
            failed.append(health := ModelHealth(2))
            health.note_failure("down")
        checker.start_if_due(failed)
        await asyncio.sleep(60)
    minutes = [round(moment / 60) for moment in checks]
    assert minutes[:12] == [1, 2, 4, 8, 16, 32, 64, 124, 184, 244, 304, 330]


@virtual_time
async def test_one_projects_wrong_voice_makes_no_other_skip_the_model(world, configure, lab):
    voices = {"1": None, "2": "misspelt", "3": "cedar", "4": "misspelt"}
    projects = {n: {"speech-to-speech": {"model": "a:s", "voice": v}} for n, v in voices.items()}
    configure(providers={"a": {"base-url": lab.url}}, top={"projects": projects})
    config = load_config()
    async with aclosing(await Cluster.join(config, world.store)) as cluster:
        for _ in range(2):
            cluster.call_health(config.projects["2"])["a:s"].strike("the connection closed")
    async with aclosing(await Cluster.join(config, world.store)) as cluster:
        ill = [n for n, x in config.projects.items() if cluster.call_health(x)["a:s"].illness]
        assert ill == ["2", "4"]
        assert [(x.voice, x.speaks) for x in cluster.report() if x.illness] == [("misspelt", True)]


@virtual_time
async def test_a_stateful_model_is_well_again_only_by_a_turn(world, settle, rechecked):
    settle(stateful=True)
    await (await world.outage()).end()
    web = await Cluster.join(load_config(), world.store)
    assert (await watch(web, 15))[-1] == "failed"
    assert not rechecked
    world.primary.scripts = [HEALTHY]
    assert await (await world.call()).turn() == SERVED
    assert (await watch(web, 1))[-1] == "answered"


@virtual_time
async def test_a_drilled_call_hurts_no_other_and_can_be_forgiven(world, settle):
    settle(**{"max-concurrency": 1})
    drilled, other = await world.call(), await world.call()
    drilled.cluster.detach()
    drilled.gateway.drill("a:m", Fault.parse("503"))
    await teach(drilled.gateway, 2)
    await asyncio.sleep(5)
    assert (await drilled.turn(), await other.turn()) == (SKIPPED, SERVED)
    assert not any("probes" in key for key in world.store.entries)
    drilled.gateway.drill("a:m", None)
    drilled.cluster.health["a:m"].reset()
    await asyncio.sleep(0.01)
    assert await asyncio.gather(drilled.turn(), other.turn()) == [SERVED, SKIPPED]


@virtual_time
@pytest.mark.parametrize("limit", ["max-concurrency", "requests-per-minute"])
async def test_a_full_provider_spills_at_once(world, settle, limit):
    settle(**{limit: 3})
    calls = [await world.call() for _ in range(4)]
    replies = await asyncio.gather(*(call.gateway.complete(HELLO) for call in calls * 2))
    assert sorted(map(outcomes, replies)) == [SERVED] * 3 + [SKIPPED] * 5
    assert all(reply.timings.first_text < 0.22 for reply in replies)
    await asyncio.sleep(55)
    assert await calls[-1].turn() == (SERVED if limit == "max-concurrency" else SKIPPED)
    await asyncio.sleep(6)
    assert await calls[-1].turn() == SERVED


@virtual_time
@pytest.mark.parametrize("after", [0.0005, 0.001, 0.1])
async def test_an_interrupted_turn_gives_its_slot_back(world, settle, after):
    settle(**{"max-concurrency": 1})
    first, second = await world.call(), await world.call()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(first.turn(), after)
    await asyncio.sleep(0.01)
    assert await second.turn() == SERVED


@virtual_time
async def test_a_long_request_keeps_its_slot_though_the_store_is_emptied(world, settle):
    settle(**{"max-concurrency": 1})
    holder, other = await world.call(), await world.call()
    async with holder.cluster.limits["a"].slot():
        await asyncio.sleep(30)
        assert await other.turn() == SKIPPED
        world.store.entries.clear()
        await asyncio.sleep(1)
        assert await other.turn() == SKIPPED
        assert other.cluster.report()[0].in_flight == 1


@virtual_time
@pytest.mark.parametrize("fault", [{"delay": 0.2}, {"delay": 20}, {"error": OSError("full")}])
async def test_calls_go_on_without_the_store_and_share_again_after(world, settle, caplog, fault):
    settle(**{"max-concurrency": 5})
    call = await world.call()
    vars(world.store).update(fault)
    waits = [(await call.gateway.complete(HELLO)).timings.first_text for _ in range(20)]
    assert max(waits) < 0.7
    assert waits[3:] == pytest.approx([0.2] * 17)
    world.primary.scripts = [DOWN]
    await teach(call.gateway, 2)
    assert await call.turn() == SKIPPED
    world.store.delay, world.store.error = 0.001, None
    await asyncio.sleep(21)
    assert await (await world.call()).turn() == SKIPPED
    assert len(complaints(caplog)) == 1


@virtual_time
async def test_a_hung_store_holds_up_neither_joining_nor_leaving(world):
    world.store.delay = FOREVER
    await (await world.call()).end()
    assert now() < 0.7
    await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}


@virtual_time
async def test_an_idle_call_reads_twice_a_second_and_writes_nothing(world):
    await world.call()
    await asyncio.sleep(10)
    assert world.store.rounds <= 21
    assert not world.store.entries


async def test_speech_chains_share_health_and_their_providers_limits(settle):
    settle(**{"max-concurrency": 1})
    config = load_config()

    async def speak(link):
        yield link.spec

    async def speaker_for(services):
        return [spec async for spec in services.voices.race(services.voices.links, speak)]

    async with AsyncExitStack() as stack:

        async def call():
            cluster = await stack.enter_async_context(aclosing(await Cluster.join(config, store)))
            services = SpeechServices(config.project(), config.endpoints, cluster)
            return cluster, await stack.enter_async_context(aclosing(services))

        store = MemoryBackend()
        (cluster, first), (_, second) = await call(), await call()
        async with cluster.limits["a"].slot():
            assert await speaker_for(second) == ["b:voice"]
        await until(lambda: not second.voices.links[0].limits.in_flight)
        first.voices.drill("a:voice", Fault.parse("503"))
        assert await speaker_for(first) == ["b:voice"]
        await until(lambda: second.voices.health["a:voice"].illness)
        assert await speaker_for(second) == ["b:voice"]


async def until(holds, seconds=20):
    async with asyncio.timeout(seconds):
        while not holds():  # noqa: ASYNC110 (the change is in another process)
            await asyncio.sleep(0.02)


@pytest.fixture(params=["file", "redis"])
def server(request, tmp_path, monkeypatch):
    """The Redis server, if that is the store."""
    if request.param == "file":
        yield None
        return
    with redis_server(tmp_path) as server:
        monkeypatch.setenv("REDIS_URL", server.url)
        yield server


@pytest.fixture
async def members(server):
    """Three real processes."""
    command = [sys.executable, "-m", "tests.support.cluster_member"]
    options = {"stdin": PIPE, "stdout": PIPE, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    processes = []

    async def start():
        processes.extend([await asyncio.create_subprocess_exec(*command, **options) for _ in "abc"])
        for process in processes:
            assert await answer_of(process) == ["ready", str(bool(server))]
        return processes

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def answer_of(process):
    return (await process.stdout.readline()).decode().split()


@pytest.mark.slow
async def test_real_processes_keep_to_a_limit_and_outlive_a_killed_prober(settle, lab, members):
    async def fails_when_all_have_asked(*request):
        await until(lambda: len(lab.asked("m")) + len(lab.asked("n")) >= 9)
        return await fails(503)(*request)

    settle(**{"max-concurrency": 4})
    lab.script("m", *[fails_when_all_have_asked] * 4, hangs, says("OK"))
    lab.script("n", says("Hi"))
    processes = await members()
    for process in processes:
        process.stdin.write(b"3\n")
    assert [await answer_of(process) for process in processes] == [["b:n"] * 3] * 3
    assert sum(seen.body["messages"][-1]["content"] == "Hello" for seen in lab.asked("m")) == 4

    async with aclosing(await Cluster.join(load_config())) as onlooker:
        await until(lambda: len(lab.asked("m")) > 4 and onlooker.report()[0].illness)
        await asyncio.sleep(1)
        (probe,) = lab.asked("m")[4:]
        (prober,) = [process for process in processes if probe.client_port in ports_of(process)]
        prober.kill()
        await until(lambda: not onlooker.report()[0].illness, 9)
        await until(lambda: onlooker.report()[0].in_flight == 0, 2)


def ports_of(process):
    return [each.laddr.port for each in psutil.Process(process.pid).net_connections()]


@contextmanager
def hung(server):
    if server:
        server.process.send_signal(signal.SIGSTOP)
        yield
        server.process.send_signal(signal.SIGCONT)
    else:
        with (data_dir() / "fleet.json").open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


@contextmanager
def down(server):
    if server:
        server.kill()
        yield
        server.start()
    else:
        path = data_dir() / "fleet.json"
        while not path.is_dir():  # the cluster may make the file again first
            path.unlink(missing_ok=True)
            with suppress(FileExistsError):
                path.mkdir()
        yield
        path.rmdir()


@contextmanager
def corrupt(server):
    if server:
        with redis.Redis.from_url(server.url) as client:
            client.set(*client.keys("*limits*"), b"\xff{")
    else:
        (data_dir() / "fleet.json").write_bytes(b"\xff{")
    yield


@pytest.mark.parametrize("fault", [hung, down, corrupt])
@pytest.mark.slow
async def test_a_real_store_fails_and_comes_back(settle, server, caplog, fault):
    settle(**{"max-concurrency": 1})
    async with aclosing(await Cluster.join(load_config())) as cluster:
        await cluster.limits["a"].claim()
        with fault(server):
            cluster.health["a:m"].rest("no credit")
            await until(lambda: complaints(caplog))
        async with aclosing(await Cluster.join(load_config())) as other:
            await until(lambda: other.report()[0].illness and other.report()[0].in_flight)
            with pytest.raises(NoRoomError):
                await other.limits["a"].claim()


@pytest.mark.slow
async def test_a_real_process_finds_which_failed_providers_have_healed(
    configure, server, lab, monkeypatch, caplog
):
    def states():
        return {row.spec: row.state for row in web.report()}

    configure(tts=["lab:voice", "lab:mute"])
    caplog.set_level(logging.INFO, "agent")
    with monkeypatch.context() as patch:  # the failures are two days old
        patch.setattr(StateSync, "time", property(lambda _: time.time() - 2 * 24 * 3600))
        async with aclosing(await Cluster.join(config := load_config())) as call:
            call.health["lab:big"].rest("no credit")
            for kind, models in (("stt", config.project().stt), ("tts", config.project().tts)):
                for model in models:
                    call.speech_health(kind, model).strike("it hung")
    lab.script("big", says("OK"))
    lab.script("ears", hears(""))
    lab.script("voice", hums())
    lab.script("mute", fails(503))
    healed = dict.fromkeys(["lab:big", "lab:ears", "lab:voice"], "answered")
    others = {"lab:small": "unchecked", "lab:mute": "failed"}
    async with aclosing(await Cluster.join(config)) as web:
        assert states() == dict.fromkeys(healed, "failed") | others
        await until(lambda: states() == healed | others and "503" in web.report()[-1].illness, 60)
        await until(lambda: "lab:ears is well again" in caplog.text)
    assert [len(lab.asked(name)) for name in ("big", "small", "ears", "voice")] == [1, 0, 1, 1]


async def test_a_malformed_redis_url_is_one_warning(settle, monkeypatch, caplog):
    monkeypatch.setenv("REDIS_URL", "not a url")
    await (await Cluster.join(load_config())).aclose()
    assert len(complaints(caplog)) == 1
