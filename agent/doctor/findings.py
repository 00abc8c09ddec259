"""The result of a check: how to get one within a time limit, and how to print it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from rich.console import Console
from rich.text import Text

from ..errors import SetupError
from ..text.formatting import counted, one_line

Status = Literal["ok", "warn", "FAIL", "skip"]

_STYLES: dict[Status, str] = {"ok": "green", "warn": "yellow", "FAIL": "bold red", "skip": "dim"}


@dataclass
class Finding:
    subject: str
    status: Status
    detail: str
    fix: str = ""
    seconds: float | None = None


class CheckError(Exception):
    """A failed check, with its cause and its fix."""

    def __init__(self, cause: str, fix: str, status: Status = "FAIL") -> None:
        super().__init__(cause)
        self.fix = fix
        self.status = status


@asynccontextmanager
async def checking(subject: str, seconds: float, fix: str) -> AsyncIterator[Finding]:
    """The block sets `detail` if all is well. An error in it is reported, by default with `fix`."""
    found, started = Finding(subject, "FAIL", "", fix), time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            yield found
        found.status, found.fix = "ok", ""
    except CheckError as failure:
        found.status, found.detail, found.fix = failure.status, str(failure), failure.fix
    except TimeoutError:
        found.detail = f"no answer within {seconds:g}s"
    except Exception as error:
        found.detail = cause_of(error)
    found.seconds = time.monotonic() - started


async def checked(subject: str, seconds: float, fix: str, trial: Awaitable[str]) -> Finding:
    async with checking(subject, seconds, fix) as found:
        found.detail = await trial
    return found


def cause_of(error: Exception) -> str:
    if isinstance(error, SetupError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}".rstrip(": ")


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
