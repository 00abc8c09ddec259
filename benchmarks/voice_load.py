"""The rows of `benchmarks.voice` that take many callers at once."""

import asyncio
import math
import sys
from collections.abc import Sequence
from contextlib import aclosing

from agent.loadtest.callers import run_callers, talking
from agent.loadtest.deployment import PROJECT, Change, follow
from agent.loadtest.questions import QUESTIONS, built_in
from agent.loadtest.results import Plan, Results
from agent.loadtest.spoken_turn import ask
from agent.loadtest.summary import Percentiles, Summary, summarise
from agent.loadtest.target import Target
from agent.loadtest.typed_turn import typing
from agent.loadtest.verdict import generator_is_the_limit
from model_layer.tasks import TaskSet

from .voice_contenders import FLOOR, Contender, Processes, newest_child
from .voice_table import Figure, Figures

CPU = Figure("Worker CPU for a call, at 4 calls", "core", "≤ 0.52 ×")
MEMORY = Figure("Worker memory for a call", "MB", "≤ 0.9 ×")
CAPACITY = Figure("Calls held with p95 within 1.5 × that of one call", target="≥ 1.5 ×")

_JOINING_SECONDS = 4  # after the ramp
_SLOWEST_START_SECONDS = 30
_ANSWER_SECONDS = 6
_USUAL_CALLS = 4
_MORE_CALLS = (6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
_STREAMS = (20, 50, 100, 200)
# The stock turn detector is sure of these two. Its long wait after the others would hide any delay.
_PROMPT_QUESTIONS = ("en_intro", "zh_weather")


async def cpu(contender: Contender) -> Figures:
    """One run. It begins once every call has started, and the spare processes after them."""
    window, worker, results = 20 * contender.repeats, contender.worker, Results()
    idle, plan = worker.megabytes(), _plan(_USUAL_CALLS, window + _SLOWEST_START_SECONDS)
    if contender.name == FLOOR:
        plan.patience = _ANSWER_SECONDS  # it never answers, so the callers only pause
    clips, visit = [*map(built_in, QUESTIONS)], talking(contender.dial, plan, results)
    async with aclosing(TaskSet()) as tasks:
        calling = tasks.start(run_callers(plan, clips, visit, results))
        while sum(call.outcome != "joining" for call in results.calls) < _USUAL_CALLS:
            if (await asyncio.wait([calling], timeout=0.1))[0]:
                break
        await asyncio.sleep(_JOINING_SECONDS)
        cores, busy = await worker.cores(window), await asyncio.to_thread(worker.megabytes)
        is_answering = contender.name == FLOOR or not summarise(results).turns["unanswered"]
        if results.live < _USUAL_CALLS or not is_answering:
            cores = busy = math.nan  # less work would look cheaper
    return {
        CPU: cores / _USUAL_CALLS,
        MEMORY: (busy - idle) / _USUAL_CALLS,
        Figure("Worker memory when idle", "MB"): idle,
    }


async def capacity(contender: Contender) -> Figures:
    async with contender.warm_call() as caller:
        clips = map(built_in, _PROMPT_QUESTIONS * contender.repeats)
        alone = Percentiles.of([(await ask(caller, clip)).wait for clip in clips]).p95 or math.nan
    p95s = {1: alone}

    async def holds(calls: int) -> bool:
        await contender.settle()
        p95s[calls] = await _p95_under_load(contender, calls)
        return p95s[calls] <= 1.5 * alone

    held = _USUAL_CALLS
    while held > 1 and not await holds(held):
        held -= 1
    for calls in _MORE_CALLS if held == _USUAL_CALLS else ():
        if not await holds(calls):
            break
        held = calls
    contender.calls_held = held
    steps = {Figure(f"… p95 with {calls} at once", "s"): p95s[calls] for calls in sorted(p95s)}
    return {CAPACITY: held, **steps}


async def outage(contender: Contender) -> Figures:
    """Hang the primary for 30 s, with the number of calls that `capacity` found if it ran."""
    plan = _plan(contender.calls_held or _USUAL_CALLS, 35)
    start = plan.duration - 35
    schedule = [Change(at=start, condition="hang"), Change(at=start + 30, condition="heal")]
    results, _ = await asyncio.gather(
        _run_calls(contender, plan), follow(schedule, contender.deployment)
    )
    summary = summarise(results)
    label = f"The primary hangs for 30 s under {plan.callers} calls: dropped calls"
    return {
        Figure(label, target="0"): _dropped(summary),
        Figure("… unanswered turns", target="0"): summary.turns["unanswered"],
        Figure("… answered turns"): summary.turns["answered"],
        Figure("… the longest wait", "s"): summary.wait.max or math.nan,
    }


async def say(contender: Contender) -> Figures:
    figures: Figures = {}
    with contender.deployment.web_server() as url:
        target, server = Target(url, PROJECT), newest_child()
        await _type(target, 2, turns=2)  # warm up, so that no figure includes imports
        idle = server.megabytes()
        for streams in _STREAMS:
            figures |= await _streams(target, server, streams, 4 * contender.repeats, idle)
    return figures


async def _streams(
    target: Target, server: Processes, streams: int, turns: int, idle: float
) -> Figures:
    used, peak = server.cpu_seconds(), idle
    calling = asyncio.create_task(_type(target, streams, turns))
    while not (await asyncio.wait([calling], timeout=0.5))[0]:
        peak = max(peak, server.megabytes())
    errors = streams * turns - len(calling.result().waits)
    milliseconds = 1000 * (server.cpu_seconds() - used) / (streams * turns)
    return {
        Figure(f"`/say`, {streams} streams at once: errors", target="0"): errors,
        Figure(f"… CPU for a turn, at {streams}", "ms", "flat"): milliseconds,
        Figure(f"… memory for a stream, at {streams}", "kB", "flat"): 1024
        * (peak - idle)
        / streams,
    }


async def _p95_under_load(contender: Contender, calls: int) -> float:
    """The p95 wait without first turns, as for one call. Infinite if a call or turn is lost."""
    results = await _run_calls(contender, _plan(calls, 18 * contender.repeats), _PROMPT_QUESTIONS)
    summary = summarise(results)
    if generator_is_the_limit(summary):
        print(f"The callers fell behind at {calls} calls; they may be the limit.", file=sys.stderr)
    if _dropped(summary) or summary.turns["unanswered"]:
        return math.inf
    firsts = {turn.caller: turn for turn in reversed(results.turns)}
    later = (turn.wait for turn in results.turns if turn is not firsts[turn.caller])
    return Percentiles.of(later).p95 or math.inf


def _plan(calls: int, seconds: float) -> Plan:
    """A plan that lasts for `seconds` after all the callers have joined."""
    return Plan(callers=calls, ramp=calls, duration=calls + _JOINING_SECONDS + seconds)


def _dropped(summary: Summary) -> int:
    return summary.calls.total() - summary.calls["completed"]


async def _run_calls(contender: Contender, plan: Plan, names: Sequence[str] = QUESTIONS) -> Results:
    clips, results = [*map(built_in, names)], Results()
    await run_callers(plan, clips, talking(contender.dial, plan, results), results)
    for problem, count in summarise(results).problems.items():
        print(f"At {plan.callers} calls, {count} × {problem}", file=sys.stderr)
    return results


async def _type(target: Target, streams: int, turns: int) -> Results:
    plan = Plan(callers=streams, duration=30 * turns, think=0, turns=turns, text=True)
    clips, results = [*map(built_in, QUESTIONS)], Results()
    await run_callers(plan, clips, typing(target, plan, results), results)
    return results
