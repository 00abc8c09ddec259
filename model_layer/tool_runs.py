"""Runs one turn's tool calls, and sees to it that a failover or an interruption repeats none."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from .messages import Message, ToolCall, ToolResult
from .tools import Tool, fingerprint, run_call

_EARLIER_TURN = -1


class ToolRuns:
    def __init__(self, history: Sequence[Message]) -> None:
        self._done: dict[str, tuple[int, ToolResult]] = {}
        unanswered = list(itertools.takewhile(_is_no_answer, reversed(history)))
        results = {r.call_id: r for message in unanswered for r in message.all(ToolResult)}
        for call in (call for message in unanswered for call in message.all(ToolCall)):
            if (result := results.get(call.id)) and not result.failed:
                self._done.setdefault(fingerprint(call), (_EARLIER_TURN, result))

    async def result_of(
        self, call: ToolCall, tools: Sequence[Tool], *, upsets: int, seconds_left: float
    ) -> ToolResult:
        """`upsets` counts the turn's failures so far.

        The same call runs again only if nothing has gone wrong since it last ran: then the model
        has seen the result, and means it.
        """
        upsets_then, result = self._done.get(fingerprint(call), (upsets, None))
        if result is None or upsets_then == upsets:
            result = await run_call(call, tools, seconds_left)
            self._done[fingerprint(call)] = (upsets, result)
        return replace(result, call_id=call.id)


def _is_no_answer(message: Message) -> bool:
    return message.role != "assistant" or bool(message.all(ToolCall))
