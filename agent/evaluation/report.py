"""Prints what `align` and `test` found: a table of pass rates, and then the evidence."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..storage.schema import WaitReason
from ..text.formatting import counted, one_line
from .checks import ModelOutput
from .comparison import Comparison, Result, Score, Verdict
from .scenario_runs import Exchange, Outcome, Run

if TYPE_CHECKING:  # it imports LiveKit and FFmpeg
    from .replay import Pair, TurnEnd

_STYLES: dict[Verdict, str] = {"aligned": "green", "drifted": "bold red", "failed": "bold red"}
_LONGEST_QUOTE, _MOST_ERRORS = 160, 4
_REASONS: dict[WaitReason | None, str] = {
    "words": "by the words and their tone",
    "dictation": "by the form of a number or a spelling",
    "pauses": "longer for the visitor's earlier pauses",
    "recognition": "the transcript came late",
    "button": "the button was released",
    "length": "the turn reached its longest",
    None: "the reason was not recorded",
}


def print_report(comparison: Comparison) -> None:
    console = Console()
    console.print(_table(comparison))
    for result in comparison.models:
        heading = f"{one_line(result.model)}: {result.verdict}"
        console.print(Text(heading, _STYLES.get(result.verdict, "bold")))
        for line in _evidence(result, comparison):
            console.print(Text(f"  {line}"), soft_wrap=True)


def print_outcomes(rows: Sequence[Sequence[Outcome]], *, has_passed: bool) -> None:
    console = Console()
    columns = (Column(Text(one_line(x.model)), justify="right", overflow="fold") for x in rows[0])
    table = Table(Column(overflow="fold"), *columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(Text(one_line(row[0].scenario, _LONGEST_QUOTE)), *map(_outcome_cell, row))
    console.print(table)
    for outcome in (each for row in rows for each in row if each.rate is not None):
        if lines := [*_first_failure(outcome)] or [*_unchecked_replies(outcome)]:
            name = one_line(outcome.scenario, _LONGEST_QUOTE)
            console.print(Text(f"{name}, with {one_line(outcome.model)}", "bold"))
            for line in lines:
                console.print(Text(f"  {line}"), soft_wrap=True)
    console.print(Text("passed", "green") if has_passed else Text("failed", "bold red"))


def print_replay(pairs: Sequence["Pair"]) -> None:
    columns = (Column(name, overflow="fold", ratio=1) for name in ("In the call", "Now"))
    table = Table(*columns, box=box.SIMPLE_HEAD, leading=1)
    for pair in pairs:
        table.add_row(*map(_turn_end_cell, pair))
    (console := Console()).print(table)
    then, now = (sum(pair[side] is not None for pair in pairs) for side in (0, 1))
    same = sum(all(pair) for pair in pairs)
    turns = counted(then, "spoken turn")
    console.print(Text(f"{turns} in the call, {now} now; {same} ending at the same word."))


def _turn_end_cell(end: "TurnEnd | None") -> Text:
    if end is None:
        return Text("no turn ends here", "bold red")
    minutes, seconds = divmod(round(max(0, end.at), 1), 60)
    chance = "" if end.chance is None else f"{end.chance:.0%} finished, "
    return Text.assemble(
        (f"{minutes:.0f}:{seconds:04.1f}, after {end.waited:.2f} s of silence\n", "bold"),
        f"{chance}{_REASONS[end.reason]}\n",
        f'"{one_line(end.text)}"',
    )


def _outcome_cell(outcome: Outcome) -> Text:
    if outcome.rate is None:
        return Text("English only")
    count = f"{sum(run.has_passed for run in outcome.runs)} of {len(outcome.runs)}"
    return Text(count) if outcome.passed else Text(f"! {count}", "bold red")


def _first_failure(outcome: Outcome) -> Iterator[str]:
    run = next((run for run in outcome.runs if not run.has_passed), Run())
    for turn in run.turns:
        if turn.failed_checks:
            yield f"turn {turn.number} fails {one_line('; '.join(turn.failed_checks))}"
            yield from _exchange(turn)
    if run.error:
        yield one_line(run.error)


def _unchecked_replies(outcome: Outcome) -> Iterator[str]:
    if not outcome.has_checks:
        yield "it has no checks, so any reply passes. Its first run:"
        for turn in outcome.runs[0].turns:
            yield from _exchange(turn)


def _exchange(turn: Exchange) -> Iterator[str]:
    yield f"  said:  {one_line(turn.said, _LONGEST_QUOTE)}"
    yield f"  reply: {_quoted(turn.answer)}"


def _table(comparison: Comparison) -> Table:
    results = comparison.models
    columns = (Column(Text(one_line(x.model)), justify="right", overflow="fold") for x in results)
    table = Table(Column(overflow="fold"), *columns, box=box.SIMPLE_HEAD)
    table.add_row("answered", *(f"{result.answered} of {result.planned}" for result in results))
    medians = (result.median_words for result in results)
    table.add_row("median words", *("-" if words is None else f"{words:g}" for words in medians))
    for name in dict.fromkeys(name for result in results for name in result.scores):
        table.add_row(Text(one_line(name)), *(_cell(x.scores.get(name)) for x in results))
    return table


def _cell(score: Score | None) -> Text:
    if score is None:
        return Text("-")
    if score.past_threshold:
        return Text(f"! {score.rate:.0%}", "bold red")
    return Text(f"{score.rate:.0%}")


def _evidence(result: Result, comparison: Comparison) -> Iterator[str]:
    if result.answered < result.planned:
        yield f"it answered {result.answered} of {result.planned}"
    for error, times in list(result.errors.items())[-_MOST_ERRORS:]:
        yield one_line(error) + (f" ({times} times)" if times > 1 else "")
    if result.passed_over:
        yield f"it knows only English, so it was spared {counted(result.passed_over, 'prompt')}"
    if result.verdict == "not compared":
        yield "the primary gave too little to compare it with"
        return
    for name, score in result.scores.items():
        if result.verdict == "primary" and name in comparison.never_passed:
            yield f"it never passes {one_line(name)}, so this run fails"
        if score.past_threshold:
            allowed = f"{comparison.threshold:.0%} is allowed"
            yield f"{one_line(name)}: {score.drift:.0%} below the primary, where {allowed}"
            if example := score.example:
                yield f"  asked:   {one_line(example.prompt, _LONGEST_QUOTE)}"
                yield f"  primary: {_quoted(example.primary)}"
                yield f"  backup:  {_quoted(example.backup)}"


def _quoted(answer: ModelOutput) -> str:
    calls = (
        f"(calls {name} {one_line(json.dumps(given, ensure_ascii=False), _LONGEST_QUOTE)})"
        for name, given in answer.calls
    )
    return one_line(" ".join([*calls, one_line(answer.text, _LONGEST_QUOTE)]))
