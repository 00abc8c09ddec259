"""What a check finds, and how one is run so that it can neither hang nor take the others down."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Literal

from ..errors import SetupError

Status = Literal["ok", "warn", "FAIL", "skip"]


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    status: Status
    detail: str
    fix: str = ""
    seconds: float | None = None


class AilmentError(Exception):
    """Raised by a check that knows both what is wrong and what would put it right."""

    def __init__(self, cause: str, fix: str, status: Status = "FAIL") -> None:
        super().__init__(cause)
        self.fix = fix
        self.status = status


async def examine(subject: str, check: Awaitable[str], *, seconds: float, fix: str) -> Finding:
    """`check` gives a few words on what is well. `fix` is for a failure that brings none."""
    started = time.monotonic()
    status: Status = "FAIL"
    try:
        async with asyncio.timeout(seconds):
            status, detail, fix = "ok", await check, ""
    except AilmentError as ailment:
        status, detail, fix = ailment.status, str(ailment), ailment.fix
    except TimeoutError:
        detail = f"no answer within {seconds:g}s"
    except Exception as error:
        detail = cause_of(error)
    return Finding(subject, status, detail, fix, time.monotonic() - started)


def cause_of(error: Exception) -> str:
    if isinstance(error, SetupError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}".rstrip(": ")
