"""`nevermute align`: shows how much the persona changes when a backup answers."""

import asyncio
import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..config import load_config
from ..errors import SetupError
from ..launcher.local_server import Scope
from ..launcher.startup import running_config
from ..launcher.validation import checked_config
from .converse import ProjectId
from .doctor import Timeout, verdict_only
from .printing import show


def align(
    file: Annotated[
        Path | None,
        typer.Argument(help="Prompts and checks in YAML, or a prompt a line; or else our own set."),
    ] = None,
    project: ProjectId = None,
    repeats: Annotated[int, typer.Option(min=1, help="How often to send each prompt.")] = 5,
    threshold: Annotated[
        float,
        typer.Option(min=0, max=1, help="How far a pass rate may fall below the primary's."),
    ] = 0.2,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every reply.")] = False,
    timeout: Timeout = 30,
    time_limit: Annotated[int, typer.Option(min=1, help="Seconds for all the requests.")] = 600,
) -> None:
    """Ask each model of the chain the same things, and compare the backups with the primary."""
    from ..evaluation.comparison import compare
    from ..evaluation.prompts import BUILT_IN, read_prompts
    from ..evaluation.report import print_report
    from ..evaluation.sampling import check_size, collect_samples

    if math.isnan(threshold):
        raise SetupError("--threshold must be a number from 0 to 1")
    with verdict_only():
        prompts = read_prompts(file) if file else BUILT_IN
        scope = Scope(speech=False, project_id=load_config().project(project).id)
        check_size((config := checked_config(scope)).project(project), prompts, repeats)
        with running_config(config, scope, describe=False) as config:
            chosen = config.project(project)
            check_size(chosen, prompts, repeats)  # a download may have shortened the chain
            samples = asyncio.run(
                collect_samples(config, chosen, prompts, repeats, timeout, time_limit)
            )
        comparison = compare(samples, threshold)
        if as_json:
            show(json.dumps(asdict(comparison), ensure_ascii=False, indent=2) + "\n")
        else:
            print_report(comparison)
    if not comparison.aligned or comparison.never_passed:
        raise typer.Exit(1)
