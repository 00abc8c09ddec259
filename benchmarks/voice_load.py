"""The rows of `benchmarks.voice` that take many callers at once."""

import asyncio

from agent.loadtest.crowd import run_crowd, talking
from agent.loadtest.script import QUESTIONS, built_in
from agent.loadtest.shapes import Plan, Results

from .voice_contenders import Contender
from .voice_table import Figure, Figures

CPU = Figure("Worker CPU for a call, at 4 calls", "core", "≤ 0.67 ×")
MEMORY = Figure("Worker memory for a call", "MB", "≤ 1 ×")

_JOINING_SECONDS = 4  # after the ramp


async def cpu(contender: Contender) -> Figures:
    calls, window, worker = 4, 15 * contender.repeats, contender.worker
    idle, results = worker.megabytes(), Results()
    plan = _plan(calls, window + _JOINING_SECONDS)
    crowd = asyncio.create_task(_hold(contender, plan, results))
    await asyncio.sleep(plan.ramp + _JOINING_SECONDS)
    cores, busy = await worker.cores(window), await asyncio.to_thread(worker.megabytes)
    await crowd
    if any(call.outcome != "completed" for call in results.calls):
        raise RuntimeError(f"{contender.name} did not hold {calls} calls: {results.calls}")
    return {
        CPU: cores / calls,
        MEMORY: (busy - idle) / calls,
        Figure("Worker memory when idle", "MB"): idle,
    }


def _plan(calls: int, seconds: float) -> Plan:
    return Plan(callers=calls, ramp=calls, duration=calls + seconds)


async def _hold(contender: Contender, plan: Plan, results: Results) -> Results:
    clips = [built_in(name) for name in QUESTIONS]
    await run_crowd(plan, clips, talking(contender.dial, plan, results), results)
    return results
