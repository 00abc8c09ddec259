"""`nevermute align` and `nevermute test`, which check the replies of each model of a chain."""

import asyncio
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from ..config import load_config
from ..errors import SetupError
from ..launcher.startup import running_project
from ..text.formatting import counted
from .converse import ProjectId
from .database import find_data
from .doctor import Timeout
from .printing import show, verdict_only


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
        check_size(load_config().project(project), prompts, repeats)
        with running_project(project) as (config, chosen):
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


def run_scenarios(
    file: Annotated[
        Path | None, typer.Argument(help="Conversations and their checks, in YAML.")
    ] = None,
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
    from_call: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Write this call as a scenario, to FILE or call-ID.yaml."),
    ] = None,
    replay: Annotated[
        bool,
        typer.Option("--replay", help="With --from-call: show where its turns end now."),
    ] = False,
) -> None:
    """Hold each conversation in FILE with each model of the chain, and check the replies."""
    if replay and (from_call is None or file):
        raise typer.BadParameter("--replay needs --from-call ID, and takes no FILE")
    if from_call is not None:
        find_data()
        if replay:
            _replay_call(from_call.strip(), project)
        else:
            _export_call(from_call.strip(), project, file)
        return
    if file is None:
        raise typer.BadParameter("give a FILE, or --from-call ID")

    from ..evaluation.report import print_outcomes
    from ..evaluation.scenario_runs import Options, count_turns, run_suite
    from ..evaluation.scenarios import read_suite

    if math.isnan(pass_rate):
        raise SetupError("--pass-rate must be a number from 0 to 1")
    options = Options(repeats=repeats, pass_rate=pass_rate, timeout=timeout, runs_tools=run_tools)
    with verdict_only():
        suite = read_suite(file)
        project = project or suite.project
        turns = count_turns(load_config().project(project), suite, repeats)
        print(f"Running {counted(turns, 'real turn')}.", file=sys.stderr)
        with running_project(project) as (config, chosen):
            rows = asyncio.run(run_suite(config, chosen, suite, options))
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


def _export_call(call_id: str, project: str | None, file: Path | None) -> None:
    from ..evaluation.from_call import export
    from ..evaluation.stored_call import read_call

    call = asyncio.run(read_call(call_id))
    chosen = load_config().project(project or call.ticket.project)
    file, gaps = asyncio.run(export(call, chosen, file))
    for gap in gaps:
        print(f"warning: {gap}", file=sys.stderr)
    print(f"Wrote {file}. It holds a visitor's data, which erasing and retention will not reach.")
    print(f"Add checks for what should have happened, and run: nevermute test {quote(str(file))}")


def _replay_call(call_id: str, project: str | None) -> None:
    from ..evaluation.replay import replay_call
    from ..evaluation.report import print_replay
    from ..evaluation.stored_call import read_call, read_recording

    with verdict_only():
        call = asyncio.run(read_call(call_id))
        recording = asyncio.run(read_recording(call))
        with running_project(project or call.ticket.project, speech=True) as (config, chosen):
            pairs = asyncio.run(replay_call(config, chosen, call, recording))
        print_replay(pairs)
