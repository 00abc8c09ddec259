"""Makes any model fail on purpose. The gateway cannot tell a drill from a real fault."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal, Self, TypeVar, get_args

from .errors import TransientError
from .events import Finish, ModelEvent, Pulse, TextDelta
from .failures import classify
from .model import Model
from .request import Request
from .usage import Usage

Kind = Literal["hang", "stall", "slow", "break", "status"]

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Fault:
    """`hang` never answers, `slow` answers late, and `stall` and `break` strike mid-answer."""

    kind: Kind
    status: int = 503
    seconds: float = 3.0

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a kind, or an HTTP status."""
        text = text.strip().lower()
        if text.isdecimal() and 400 <= int(text) <= 599:
            return cls("status", status=int(text))
        for kind in get_args(Kind):
            if text == kind != "status":
                return cls(kind)
        raise ValueError(f"{text!r} is no fault; use hang, stall, slow, break or 400 to 599")

    def __str__(self) -> str:
        return str(self.status) if self.kind == "status" else self.kind


class DrilledModel(Model):
    def __init__(self, model: Model, fault: Fault) -> None:
        for name in Model.__annotations__:
            setattr(self, name, getattr(model, name))
        self._model = model
        self._fault = fault

    def cost(self, usage: Usage) -> float | None:
        return self._model.cost(usage)

    def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        return afflicted(self._fault, self._model.stream(request), chunks=4, weigh=_weight)


def _weight(event: ModelEvent) -> float:
    ending = event is Pulse.ENDING or isinstance(event, Finish)
    return math.inf if ending else isinstance(event, TextDelta)


async def afflicted(
    fault: Fault,
    stream: AsyncGenerator[Item, None],
    *,
    chunks: int,
    weigh: Callable[[Item], float] = lambda _: 1,
) -> AsyncGenerator[Item, None]:
    """Any stream under a fault. One that strikes mid-answer lets `chunks` through, by weight."""
    async with aclosing(stream):
        if fault.kind == "status":
            raise classify(fault.status, "a drill")
        if fault.kind == "slow":
            await asyncio.sleep(fault.seconds)
        allowance = math.inf if fault.kind == "slow" else chunks
        if fault.kind != "hang":
            async for item in stream:
                if allowance < math.inf and (allowance := allowance - weigh(item)) < 0:
                    break
                yield item
    if fault.kind == "break":
        raise TransientError("connection failed (a drill)")
    if fault.kind != "slow":
        await asyncio.Event().wait()
