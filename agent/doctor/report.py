"""Prints the findings, a line each, with each fix below its cause."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from .findings import Finding, Status
from .wording import counted, one_line

_STYLES: dict[Status, str] = {"ok": "green", "warn": "yellow", "FAIL": "bold red", "skip": "dim"}


def print_report(findings: Sequence[Finding]) -> None:
    console = Console(soft_wrap=True)  # so that a fix can be copied whole
    width = max(len(one_line(finding.subject)) for finding in findings)
    for finding in findings:
        took = "" if finding.seconds is None else f"{finding.seconds:.2f}s"
        line = f"  {one_line(finding.subject):{width}} {took:>6}  {one_line(finding.detail)}"
        console.print(Text.assemble((f"{finding.status:4}", _STYLES[finding.status]), line))
        if finding.fix:
            console.print(Text.assemble(("      fix: ", "bold"), one_line(finding.fix)))
    count = Counter(finding.status for finding in findings)
    tally = f"{counted(count['FAIL'], 'failure')}, {counted(count['warn'], 'warning')}"
    console.print(Text(f"\n{tally}, {count['ok']} passed, {count['skip']} not tried"))
