"""Asks the models side by side, and each of them one question at a time."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from model_layer import ModelError, Registry, ToolCall

from ..doctor.solo import Solo
from ..errors import SetupError
from .checks import Answer
from .plan import Assignment, Question

_MOST_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True, slots=True)
class Sample:
    prompt: str
    answer: Answer
    checks: Mapping[str, bool]


@dataclass
class Sitting:
    """What one model made of its assignment."""

    assignment: Assignment
    samples: list[Sample] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


async def sit_all(
    assignments: Sequence[Assignment],
    registry: Registry,
    *,
    seconds_each: float,
    seconds_in_all: float,
    on_request: Callable[[], None],
) -> list[Sitting]:
    async def sit(sitting: Sitting) -> None:
        model = Solo(sitting.assignment.model, registry, seconds_each)
        try:
            async with aclosing(model), asyncio.timeout(seconds_in_all):
                await _ask_all(model, sitting, on_request)
        except TimeoutError:
            sitting.errors.append(f"stopped at the --time-limit of {seconds_in_all:g}s")

    sittings = [Sitting(assignment) for assignment in assignments]
    try:
        async with asyncio.TaskGroup() as tasks:
            for sitting in sittings:
                tasks.create_task(sit(sitting))
    except* SetupError as broken_checks:
        raise broken_checks.exceptions[0] from None
    return sittings


async def _ask_all(model: Solo, sitting: Sitting, on_request: Callable[[], None]) -> None:
    if problem := sitting.assignment.unusable:
        sitting.errors.append(problem)
        return
    in_a_row = 0
    for question in sitting.assignment.questions:
        try:
            sitting.samples.append(await _sample(model, question))
            in_a_row = 0
        except ModelError as error:
            sitting.errors.append(str(error))
            in_a_row += 1
        on_request()
        if in_a_row == _MOST_FAILURES_IN_A_ROW:
            sitting.errors.append(f"not asked again after {in_a_row} failures in a row")
            return


async def _sample(model: Solo, question: Question) -> Sample:
    message = await model.ask(question.request)
    tools = sorted({call.name for call in message.all(ToolCall)})
    answer = Answer(message.text.strip(), tuple(tools))
    marks = {name: judge(answer) for name, judge in question.prompt.judges.items()}
    checks = {name: mark for name, mark in marks.items() if mark is not None}
    return Sample(question.prompt.text, answer, checks)
