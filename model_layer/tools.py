"""Defines tools and runs them. A failover or an interruption never runs one twice."""

import asyncio
import inspect
import itertools
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import jsonschema
import pydantic
import pydantic_core

from .messages import Message, ToolCall, ToolResult

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 15.0

_EARLIER_TURN = -1


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema, against which arguments are checked before `run` sees them."""
    run: Callable[[dict[str, Any]], Awaitable[object]] | None = None
    """None if the caller runs it: the turn then ends with the call as its last message."""
    _: KW_ONLY
    timeout: float = _TIMEOUT_SECONDS

    @classmethod
    def of(cls, function: Callable[..., object], *, timeout: float = _TIMEOUT_SECONDS) -> Self:
        """From a function's name, docstring and annotations. A blocking one runs in a thread."""
        schema = pydantic.TypeAdapter[Any](function).json_schema()  # type: ignore[arg-type]
        if schema.get("type") != "object":
            raise TypeError(f"{function.__name__} must take its arguments by name")
        checked = pydantic.validate_call(function)

        async def run(arguments: dict[str, Any]) -> object:
            if inspect.iscoroutinefunction(function):
                return await checked(**arguments)  # type: ignore[misc]
            return await asyncio.to_thread(checked, **arguments)

        return cls(function.__name__, inspect.getdoc(function) or "", schema, run, timeout=timeout)


def parse_arguments(call: ToolCall) -> dict[str, Any] | None:
    """The call's arguments, or None if they are not a JSON object."""
    try:
        arguments = pydantic_core.from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
    except (ValueError, TypeError):
        return None
    return arguments if isinstance(arguments, dict) else None


def fingerprint(call: ToolCall) -> str:
    """A key that is equal for calls with the same name and arguments, in any order."""
    return json.dumps([call.name, parse_arguments(call)], sort_keys=True)


async def run_call(call: ToolCall, tools: Sequence[Tool], seconds_left: float) -> ToolResult:
    """Run one call. Any failure is returned as a result, so that the model can correct it."""

    def failure(problem: str) -> ToolResult:
        log.warning("tool %.64s failed: %.300s", call.name, problem)
        return ToolResult(call.id, f"Error: {problem}", failed=True)

    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None or tool.run is None:
        return failure(f"there is no such tool; choose from {', '.join(t.name for t in tools)}")
    if (arguments := parse_arguments(call)) is None:
        return failure("the arguments are not a JSON object")
    try:
        jsonschema.Draft202012Validator(tool.parameters).validate(arguments)
        async with asyncio.timeout(min(tool.timeout, seconds_left)):
            value = await tool.run(arguments)
        text = value if isinstance(value, str) else pydantic_core.to_json(value, fallback=str)
    except jsonschema.ValidationError as error:
        return failure(f"invalid arguments at {error.json_path}: {error.message}")
    except TimeoutError:
        return failure("the tool timed out, and may or may not have taken effect")
    except Exception as error:
        return failure(f"{type(error).__name__}: {error}")
    encoded = text.encode(errors="replace") if isinstance(text, str) else text
    return ToolResult(call.id, encoded.decode())


class ToolRuns:
    def __init__(self, history: Sequence[Message]) -> None:
        self._done: dict[str, tuple[int, ToolResult]] = {}
        unanswered = list(itertools.takewhile(_is_no_answer, reversed(history)))
        results = {r.call_id: r for message in unanswered for r in message.all(ToolResult)}
        for call in (call for message in unanswered for call in message.all(ToolCall)):
            if (result := results.get(call.id)) and not result.failed:
                self._done.setdefault(fingerprint(call), (_EARLIER_TURN, result))

    async def result_of(
        self, call: ToolCall, tools: Sequence[Tool], *, failures: int, seconds_left: float
    ) -> ToolResult:
        """`failures` counts the turn's failures so far.

        The same call runs again only if nothing has gone wrong since it last ran: then the model
        has seen the result, and means it.
        """
        failures_then, result = self._done.get(fingerprint(call), (failures, None))
        if result is None or failures_then == failures:
            result = await run_call(call, tools, seconds_left)
            self._done[fingerprint(call)] = (failures, result)
        return replace(result, call_id=call.id)


def _is_no_answer(message: Message) -> bool:
    return message.role != "assistant" or bool(message.all(ToolCall))
