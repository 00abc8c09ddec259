"""Makes any model fail on purpose. The gateway cannot tell a drill from a real fault."""

import asyncio
import itertools
import json
import math
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeVar, get_args

from .classification import classify
from .errors import TransientError
from .events import Finish, Flaw, ModelEvent, Progress, TextDelta
from .messages import ToolCall
from .model import Model
from .request import Request
from .tool_arguments import parse_arguments
from .tools import Tool
from .usage import Usage

Kind = Literal["hang", "stall", "slow", "break", "status", Flaw]

FLAWS: tuple[Flaw, ...] = get_args(Flaw)

Item = TypeVar("Item")

_THOUGHT = "The visitor has asked a question. "
_BEFORE: dict[Flaw, str] = {
    "channels": f"<|channel|>analysis<|message|>{_THOUGHT}<|end|>"
    "<|start|>assistant<|channel|>final<|message|>",
    "unopened_thought": f"{_THOUGHT}</think>",
}
_SECONDS_A_REPEAT = 0.1
_AUDIO_BYTES_A_CHUNK = 12_000  # a quarter of a second, or about one word


async def _do_nothing(_: object) -> str:
    return "Done. Now answer the question."


DRILL_TOOL = Tool("drill", "Does nothing.", {"type": "object", "properties": {}}, _do_nothing)
"""If this is offered, a drill can spoil a call even when the model makes none."""


@dataclass(frozen=True, slots=True)
class Fault:
    """`hang` never answers, `slow` answers late, and `stall` and `break` fail mid-answer.

    The other kinds spoil a model's reply, and each has an attempt's outcome of the same name.
    """

    kind: Kind
    status: int = 503
    seconds: float = 3.0
    every: int = 1
    """With 2, only every second request fails, so the model's own retry can succeed."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Make a fault from the name of a kind, or from an HTTP status."""
        text = text.strip().lower().replace("-", "_")
        if text.isdecimal() and 400 <= int(text) <= 599:
            return cls("status", status=int(text))
        for kind in get_args(Kind):
            if kind == text and kind != "status":
                return cls(kind)
        known = f"hang, stall, slow, break, 400 to 599, {', '.join(FLAWS)}"
        raise ValueError(f"{text!r} is no fault; use {known}")

    def __str__(self) -> str:
        return str(self.status) if self.kind == "status" else self.kind


class DrilledModel(Model):
    """Wraps a model. `fault` may change at any time, and then affects open streams too."""

    def __init__(self, model: Model) -> None:
        for name in Model.__annotations__:
            setattr(self, name, getattr(model, name))
        self.fault: Fault | None = None
        self._model = model
        self._requests = itertools.count()

    def cost(self, usage: Usage) -> float | None:
        return self._model.cost(usage)

    async def warm(self) -> None:
        await self._model.warm()

    def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        stream = self._model.stream(request)
        if self.fault is None:
            return self._watched(stream, request)
        if next(self._requests) % self.fault.every:
            return stream
        return self._faulty(self.fault, stream, request, chunks=4)

    async def _watched(
        self, stream: AsyncGenerator[ModelEvent, None], request: Request
    ) -> AsyncGenerator[ModelEvent, None]:
        async with aclosing(stream):
            while self.fault is None:
                if (event := await anext(stream, None)) is None:
                    return
                yield event
            self._requests = itertools.count(1)
            async with aclosing(self._faulty(self.fault, stream, request, chunks=0)) as rest:
                async for event in rest:
                    yield event

    def _faulty(
        self, fault: Fault, stream: AsyncGenerator[ModelEvent, None], request: Request, chunks: int
    ) -> AsyncGenerator[ModelEvent, None]:
        if fault.kind in FLAWS:
            return _with_flaw(fault.kind, stream, request, self.spec)
        return with_fault(fault, stream, chunks=chunks, weigh=_weight)


def _weight(event: ModelEvent) -> float:
    match event:
        case Progress.ENDING | Finish():
            return math.inf
        case TextDelta(audio=bytes(audio)):
            return min(1, len(audio) / _AUDIO_BYTES_A_CHUNK)
        case TextDelta(text=text):
            return bool(text)
    return 0


async def with_fault(
    fault: Fault,
    stream: AsyncGenerator[Item, None],
    *,
    chunks: int,
    weigh: Callable[[Item], float] = lambda _: 1,
) -> AsyncGenerator[Item, None]:
    """Apply a fault to a stream. A mid-answer fault first passes items weighing `chunks`."""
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


async def _with_flaw(
    flaw: Flaw, stream: AsyncGenerator[ModelEvent, None], request: Request, spec: str
) -> AsyncGenerator[ModelEvent, None]:
    """Spoils a stream in a way that real servers have spoilt one."""
    opening = _BEFORE.get(flaw, "")
    async with aclosing(stream):
        while flaw == "loop":
            await asyncio.sleep(_SECONDS_A_REPEAT)
            yield TextDelta("让我查一下。" if request.language == "zh" else "Let me check. ", spec)
        async for event in stream:
            if isinstance(event, TextDelta):
                event, opening = replace(event, text=opening + event.text), ""
            if not isinstance(event, Finish):
                yield event
                continue
            for each in _spoilt_ending(flaw, event, request, spec):
                yield each


def _spoilt_ending(flaw: Flaw, finish: Finish, request: Request, spec: str) -> Iterator[ModelEvent]:
    calls = [part for part in finish.parts if isinstance(part, ToolCall)]
    others = [part for part in finish.parts if not isinstance(part, ToolCall)]
    if flaw == "end_token":
        yield TextDelta("<|im_end|>Human: write a poem", spec)
    elif flaw.endswith("_call") and not calls and _may_call_drill_tool(request):
        calls = [ToolCall("call_drill", DRILL_TOOL.name, "{}")]
    if flaw in ("text_call", "duplicate_call"):
        for call in calls:
            written = json.dumps({"name": call.name, "arguments": parse_arguments(call)})
            yield TextDelta(f"<tool_call>{written}</tool_call>", spec)
    elif flaw == "malformed_call":
        calls = [replace(call, name=f"{call.name}<|channel|>commentary") for call in calls]
    yield replace(finish, parts=(*others, *(() if flaw == "text_call" else calls)))


def _may_call_drill_tool(request: Request) -> bool:
    return DRILL_TOOL in request.tools and request.messages[-1].role == "user"
