"""Runs a project's `on-start` function, which adds to a call's context before the greeting."""

import asyncio
import inspect
from collections.abc import Callable, Mapping

from model_layer import SpecError, Tool, ToolCall
from model_layer.tools import run_call

from ..api import Call
from ..config.settings import OnStart
from ..config.ticket import visitor_id
from ..imports import import_object


def load_on_start(wanted: OnStart) -> Callable[[Call], object]:
    function: Callable[[Call], object] = import_object(wanted.function)
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise SpecError(f"{wanted.function!r} must take one argument, the Call") from None
    return function


async def run_on_start(wanted: OnStart, call: Call) -> bool:
    """Whether it finished in time. It runs as a tool does, so a failure is only logged."""

    def begin() -> object:
        return load_on_start(wanted)(call)

    async def run(_: object) -> None:
        added = await asyncio.to_thread(begin)
        added = await added if inspect.isawaitable(added) else added
        if isinstance(added, Mapping):
            call.context.update(added)
        if call.visitor is not None:
            call.visitor = visitor_id(call.visitor)

    tool = Tool("on-start", "", {"type": "object"}, run, timeout=wanted.timeout)
    return not (await run_call(ToolCall("", tool.name, "{}"), [tool])).failed
