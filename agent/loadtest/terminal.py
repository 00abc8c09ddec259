"""A load test in the terminal: its progress, then its report."""

import asyncio

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column, Table

from .report import Report
from .results import Plan, Results
from .summary import Percentiles

_LOG_EVERY_SECONDS = 10


async def show_progress(plan: Plan, results: Results) -> None:
    """Show a progress bar until cancelled. Without a terminal, print a line at intervals."""
    console = Console(stderr=True, highlight=False)
    while not console.is_terminal:
        await asyncio.sleep(_LOG_EVERY_SECONDS)
        console.print(_status(results), soft_wrap=True)
    columns = BarColumn(12), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as progress:
        bar = progress.add_task("", total=plan.duration)
        while True:
            progress.update(bar, completed=results.elapsed, description=_status(results))
            progress.refresh()
            await asyncio.sleep(1)


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"{report.plan.callers} calling for {report.seconds:.0f} s", style="bold")
    console.print(f"Against {report.target}\n")
    times = _table("Seconds", "p50", "p95", "p99", "max", "count")
    for name, spread in report.spreads().items():
        ranks = (spread.p50, spread.p95, spread.p99, spread.max)
        times.add_row(name, *(f"{each:.2f}" for each in ranks), str(spread.count))
    stages = _table("Where the wait goes", "mean", "share")
    for name, seconds, share in report.stages():
        stages.add_row(name, f"{seconds:.2f}", f"{share:.0%}")
    facts = Table(box=None, show_header=False, pad_edge=False)
    for fact in report.facts():
        facts.add_row(*fact)
    for table in (times, stages, facts):
        if table.row_count:
            console.print(table)
            console.print()
    for caveat in report.caveats:
        console.print(caveat, style="yellow")
    style = "bold green" if report.verdict == "Passed" else "bold red"
    console.print(f"{report.verdict}.", *report.failures, style=style)


def _table(title: str, *figures: str) -> Table:
    columns = (Column(each, justify="right") for each in figures)
    return Table(title, *columns, box=None, pad_edge=False)


def _status(results: Results) -> str:
    wait = Percentiles.of(results.waits)
    lost = sum(call.outcome in ("dropped", "failed") for call in results.calls)
    parts = [
        f"{results.elapsed:.0f} s",
        f"{results.live} live",
        f"{wait.count}/{len(results.turns)} answered",
        f"p50 {wait.p50:.2f} p95 {wait.p95:.2f}" if wait.count else "",
        f"{lost} dropped" if lost else "",
        f"lag {results.moments[-1].lag:.2f}" if results.moments else "",
    ]
    return " · ".join(filter(None, parts))
