"""What happens to the stand-in primary model, and when."""

import asyncio
import re
from collections.abc import Sequence
from typing import Self, get_args

from pydantic import BaseModel

from ..errors import SetupError
from .lab import Lab
from .stand_ins import Condition


class Change(BaseModel):
    at: float
    condition: Condition

    @classmethod
    def parse(cls, written: str, duration: float) -> Self:
        conditions = get_args(Condition)
        if not (found := re.fullmatch(rf"(\d+(?:\.\d+)?)s?:({'|'.join(conditions)})", written)):
            raise SetupError(
                f"--at takes SECONDS:WHAT, such as 20:break, not {written!r}; "
                f"WHAT is one of {', '.join(conditions)}"
            )
        if float(found[1]) >= duration:
            raise SetupError(f"--at {written} comes after the test's {duration:g} s")
        return cls.model_validate({"at": found[1], "condition": found[2]})


async def follow(schedule: Sequence[Change], lab: Lab) -> None:
    clock = asyncio.get_running_loop().time
    began = clock()
    for change in sorted(schedule, key=lambda change: change.at):
        await asyncio.sleep(began + change.at - clock())
        await lab.make(change.condition)
