"""`nevermute doctor`: finds what is wrong with a set-up, and says how to fix it."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from ..errors import SetupError
from ..launcher.processes import Stopped

Timeout = Annotated[int, typer.Option(min=1, max=600, help="Seconds to wait for each request.")]

_INTERRUPTED = 130


def doctor(
    project: Annotated[str | None, typer.Option(help="Only this project; by default all.")] = None,
    url: Annotated[
        str, typer.Option(help="Where nevermute is running, or is going to.")
    ] = "http://localhost:8080",
    timeout: Timeout = 20,
) -> None:
    """Check the config, keys, models, voices, LiveKit and ports, and give each failure's fix."""
    with verdict_only():
        print("Checking, with one small real request to each service...", file=sys.stderr)
        from ..doctor.checkup import checkup
        from ..doctor.findings import print_report
        from ..doctor.web_server import WebServer

        try:
            site = WebServer(url)
        except SetupError as error:
            raise SetupError(f"--url: {error}") from None
        print_report(findings := checkup(project, site, timeout))
    if any(finding.status == "FAIL" for finding in findings):
        raise typer.Exit(1)


@contextmanager
def verdict_only() -> Iterator[None]:
    """Hide the logs that the command's report would repeat, and exit non-zero if interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that cannot encode Chinese
    is_verbose = logging.getLogger("agent").isEnabledFor(logging.DEBUG)
    quieted = [] if is_verbose else map(logging.getLogger, ("model_layer", "livekit"))
    levels = {log: log.level for log in quieted}
    for log in levels:
        log.setLevel(logging.CRITICAL)
    try:
        yield
    except Stopped:
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        for log, level in levels.items():
            log.setLevel(level)
