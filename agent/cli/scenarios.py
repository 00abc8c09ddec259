"""`nevermute test`: runs conversations with checks against each model of the chain."""

import asyncio
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..config import load_config
from ..errors import SetupError
from ..launcher.local_server import Scope
from ..launcher.startup import running_config
from ..launcher.validation import checked_config
from ..text.formatting import counted
from .converse import ProjectId
from .doctor import verdict_only
from .printing import show


def run_scenarios(
    file: Annotated[Path, typer.Argument(help="Conversations and their checks, in YAML.")],
    project: ProjectId = None,
    repeats: Annotated[int, typer.Option(min=1, help="How often to run each scenario.")] = 3,
    pass_rate: Annotated[
        float, typer.Option(min=0, max=1, help="The share of a scenario's runs that must pass.")
    ] = 1,
    run_tools: Annotated[
        bool, typer.Option("--run-tools", help="Really run each tool that has no result in FILE.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every reply.")] = False,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for each turn.")] = 60,
) -> None:
    """Hold each conversation in FILE with each model of the chain, and check the replies."""
    from ..evaluation.report import print_outcomes
    from ..evaluation.scenario_runs import Options, count_turns, run_suite
    from ..evaluation.scenarios import read_suite

    if math.isnan(pass_rate):
        raise SetupError("--pass-rate must be a number from 0 to 1")
    options = Options(repeats=repeats, pass_rate=pass_rate, timeout=timeout, runs_tools=run_tools)
    with verdict_only():
        scope = Scope(speech=False, project_id=load_config().project(project).id)
        config, suite = checked_config(scope), read_suite(file)
        turns = count_turns(config.project(project), suite, repeats)
        print(f"Running {counted(turns, 'real turn')}.", file=sys.stderr)
        with running_config(config, scope, describe=False) as config:
            rows = asyncio.run(run_suite(config, config.project(project), suite, options))
        # A scenario that no model could take has not passed.
        passed = all(
            all(each.passed for each in row) and any(each.runs for each in row) for row in rows
        )
        if as_json:
            report = {"passed": passed, "outcomes": [asdict(each) for row in rows for each in row]}
            show(json.dumps(report, ensure_ascii=False, indent=2) + "\n")
        else:
            print_outcomes(rows, has_passed=passed)
    if not passed:
        raise typer.Exit(1)
