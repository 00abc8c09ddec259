"""Gives a scenario's tool results to the model, in place of running the tools."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from model_layer import Message, Request, Tool, ToolResult

from ..tools import RESERVED_NAMES
from ..tools.injection import current_call
from .scenarios import DEFAULT_RESULT, Scenario, ToolRun


class Stubs:
    """For one conversation."""

    def __init__(self, scenario: Scenario, *, runs_others: bool) -> None:
        """With `runs_others`, a tool for which the scenario has no result really runs."""
        self._runs_others = runs_others
        self._results = [
            (number, each) for number, turn in enumerate(scenario.turns) for each in turn.results
        ]
        self._usual = scenario.tools
        self._given: set[int] = set()
        self._failures: set[str] = set()

    def attach(self, request: Request, turn: int) -> Request:
        tools = cast(list[Tool], request.tools)

        def around_tools(
            calls: Message, run: Callable[[], Awaitable[Message]]
        ) -> Awaitable[Message]:
            for place, tool in enumerate(tools):  # in each round, since `find_tools` adds to them
                tools[place] = self._stub(tool, turn)
            return request.around_tools(calls, partial(self._marking_failures, run))

        return replace(request, around_tools=around_tools)

    def _stub(self, tool: Tool, turn: int) -> Tool:
        has_result = tool.name in (*self._usual, *(each.tool for _, each in self._results))
        is_real = not has_result and (self._runs_others or tool.name in RESERVED_NAMES)
        return tool if is_real else replace(tool, run=partial(self._run, tool.name, turn))

    async def _run(self, tool: str, turn: int, arguments: dict[str, Any]) -> object:
        chosen, call = self._choose(tool, turn, arguments), current_call.get()
        if chosen is None:
            return self._usual.get(tool, DEFAULT_RESULT)
        call.state.update(chosen.sets)
        if chosen.says:
            call.say(chosen.says)
        if chosen.fails is not None:
            self._failures.add(chosen.fails)
        return chosen.result

    def _choose(self, tool: str, turn: int, arguments: dict[str, Any]) -> ToolRun | None:
        """This turn's results come first, then the scenario's `tools`, then other turns'."""

        def rank(place: int) -> tuple[int, ...]:
            number, result = self._results[place]
            is_given = place in self._given  # once all have been given, the last is repeated
            order = -place if is_given else place
            differs = result.arguments != arguments
            return number != turn, differs, abs(number - turn), is_given, order

        places = [
            place
            for place, (number, each) in enumerate(self._results)
            if each.tool == tool and (number == turn or tool not in self._usual)
        ]
        if not places:
            return None
        self._given.add(best := min(places, key=rank))
        return self._results[best][1]

    async def _marking_failures(self, run: Callable[[], Awaitable[Message]]) -> Message:
        """An exception would put its own type before the text that the scenario gives."""
        results = await run()
        marked = (
            replace(each, failed=each.failed or each.text in self._failures)
            for each in results.all(ToolResult)
        )
        return replace(results, parts=tuple(marked))
