"""One load test from start to report."""

import asyncio
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from . import stand_ins, verdict
from .crowd import run_crowd, talking
from .lab import PROJECT, Lab, open_lab
from .report import Report
from .schedule import Change, follow
from .script import Clip
from .shapes import Plan, Results
from .summary import summarise
from .target import Target
from .terminal import show_progress
from .typed import typing

_LAST_RECORD_SECONDS = 1  # a turn is written down just after it ends


@contextmanager
def own_deployment(plan: Plan, clips: Sequence[Path]) -> Iterator[tuple[Target, Lab]]:
    with open_lab(clips) as lab, ExitStack() as stack:
        if not plan.text:
            stack.enter_context(lab.livekit_server())
            stack.enter_context(lab.worker())
        yield Target(stack.enter_context(lab.web_server()), PROJECT), lab


async def run(
    target: Target,
    plan: Plan,
    clips: Sequence[Clip],
    thresholds: verdict.Thresholds,
    lab: Lab | None = None,
    schedule: Sequence[Change] = (),
) -> Report:
    await target.check()
    began, results = datetime.now().astimezone(), Results()
    visit = typing(target, plan, results) if plan.text else talking(target.dial, plan, results)
    crowd = asyncio.create_task(run_crowd(plan, clips, visit, results))
    _cancel_on_signals(crowd)
    async with asyncio.TaskGroup() as tasks:
        asides = [tasks.create_task(show_progress(plan, results))]
        if lab:
            asides.append(tasks.create_task(follow(schedule, lab)))
        await asyncio.wait([crowd])
        for task in asides:
            task.cancel()
    if not crowd.cancelled():
        crowd.result()
    seconds = results.elapsed
    if rooms := [call.room for call in results.calls if call.room]:
        await asyncio.sleep(_LAST_RECORD_SECONDS)
        results.records = await target.records(rooms)
    summary = summarise(results)
    return Report(
        target=f"stand-ins, where {stand_ins.DESCRIPTION}" if lab else target.public_url,
        began=began.isoformat(" ", "seconds"),
        seconds=seconds,
        interrupted=crowd.cancelled(),
        plan=plan,
        schedule=list(schedule),
        thresholds=thresholds,
        failures=list(verdict.failures(summary, thresholds)),
        caveats=list(verdict.caveats(summary, plan)),
        generator_is_the_limit=verdict.generator_is_the_limit(summary),
        summary=summary,
        stand_in_requests=(await lab.tally()).requests if lab else None,
        results=results,
    )


def _cancel_on_signals(crowd: asyncio.Task[None]) -> None:
    """For good: what follows the crowd is brief, and cutting it short would leave processes."""

    def cancel(*_: object) -> None:
        if not crowd.done() and not crowd.cancelling():
            crowd.get_loop().call_soon_threadsafe(crowd.cancel)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, cancel)
