"""Says how many requests there will be, makes them, and shows their progress meanwhile."""

import sys
from collections.abc import Sequence
from contextlib import aclosing

from rich.console import Console
from rich.progress import Progress

from model_layer import Registry

from ..config import Config, Project
from ..doctor.wording import counted
from .plan import plan
from .prompts import Prompt
from .sampling import Sitting, sit_all


async def survey(
    config: Config,
    project: Project,
    prompts: Sequence[Prompt],
    repeats: int,
    timeout: int,
    time_limit: int,
) -> list[Sitting]:
    async with aclosing(Registry(config.endpoints)) as registry:
        assignments = await plan(project, registry, prompts, repeats)
        total = sum(assignment.requests for assignment in assignments)
        print(
            f"Making {counted(total, 'real request')}: {counted(len(prompts), 'prompt')}, "
            f"{counted(repeats, 'time')} each, to {len(assignments)} models, "
            f"for {time_limit}s at most.",
            file=sys.stderr,
        )
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            bar = progress.add_task("Asking", total=total)
            return await sit_all(
                assignments,
                registry,
                seconds_each=timeout,
                seconds_in_all=time_limit,
                on_request=lambda: progress.advance(bar),
            )
