"""Holds each scenario's conversation with each model of a chain, and applies its checks."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from model_layer import AllModelsFailedError, Message, Registry, Request, Tool, ToolCall, ToolResult
from model_layer.events import Event, Trace
from model_layer.language import language_of
from model_layer.tool_results import text_of
from model_layer.turn import reply_of

from ..config import Config, Project, Ticket
from ..conversation.assistant import Assistant, for_telephone
from ..conversation.conversation import Conversation
from ..conversation.turn import Turn
from ..errors import SetupError
from ..storage.conversations import new_session
from ..storage.store import CallLog, NoStore
from ..tools import RESERVED_NAMES
from ..tools.selection import FIND_TOOLS
from . import scenarios
from .checks import NO_TOOL, ModelOutput
from .sampling import MOST_FAILURES_IN_A_ROW, MOST_REQUESTS
from .scenarios import Scenario, Suite
from .stubs import Stubs

SCHEMA_ERRORS = ("Error: invalid arguments", "Error: the arguments", "Error: there is no such")


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    repeats: int
    pass_rate: float
    timeout: float
    """Seconds for each turn."""
    runs_tools: bool


@dataclass(frozen=True, slots=True)
class Exchange:
    number: int
    """The turn's place in its scenario, from 1."""
    said: str
    answer: ModelOutput
    failed_checks: Sequence[str]


@dataclass
class Run:
    """One conversation. It stops at the first turn that the model does not answer."""

    turns: list[Exchange] = field(default_factory=list)
    error: str | None = None

    @property
    def has_passed(self) -> bool:
        return not (self.error or any(turn.failed_checks for turn in self.turns))


@dataclass(frozen=True, slots=True)
class Outcome:
    """One scenario with one model."""

    scenario: str
    model: str
    passed: bool
    rate: float | None
    """None if it was left out, as a call leaves out an English-only model for Chinese."""
    runs: Sequence[Run]
    has_checks: bool = True


def count_turns(project: Project, suite: Suite, repeats: int) -> int:
    turns = sum(len(each.asked_turns) for each in suite.scenarios)
    total = turns * repeats * len(project.policy.chain)
    if total > MOST_REQUESTS:
        raise SetupError(
            f"that would be {total} turns, and the limit is {MOST_REQUESTS}; "
            "use fewer scenarios or --repeats"
        )
    return total


async def run_suite(
    config: Config, project: Project, suite: Suite, options: Options
) -> list[list[Outcome]]:
    """A row for each scenario, with an outcome for each model."""
    async with aclosing(Registry(config.endpoints)) as registry:
        try:
            async with asyncio.TaskGroup() as group:
                columns = [
                    group.create_task(_Tester(project, spec, registry, suite, options).run_all())
                    for spec in project.policy.chain
                ]
        except* SetupError as mistakes:
            raise mistakes.exceptions[0] from None
    return [list(row) for row in zip(*(each.result() for each in columns), strict=True)]


class _Tester:
    """Runs the suite with one model, and no backup."""

    def __init__(
        self, project: Project, spec: str, registry: Registry, suite: Suite, options: Options
    ) -> None:
        policy = replace(
            project.policy,
            primary=spec,
            fallback=(),
            hedge_after="off",
            timeout=options.timeout,
            deadline=options.timeout,
        )
        self._project = project.model_copy(update={"policy": policy})
        self._assistant = Assistant(self._project, registry)
        self._model, self._suite, self._options = registry.resolve(spec), suite, options
        self._errors_in_a_row = 0

    async def run_all(self) -> list[Outcome]:
        async with aclosing(self._assistant):
            return [await self._outcome(each) for each in self._suite.scenarios]

    async def _outcome(self, scenario: Scenario) -> Outcome:
        spec, options = self._model.spec, self._options
        if self._model.english_only and any(language_of(t.say) == "zh" for t in scenario.turns):
            return Outcome(scenario.name, spec, True, None, ())
        runs = [await self._run(scenario) for _ in range(options.repeats)]
        rate = sum(run.has_passed for run in runs) / len(runs)
        has_checks = any(self._suite.checks_for(scenario, turn) for turn in scenario.turns)
        return Outcome(scenario.name, spec, rate >= options.pass_rate, rate, runs, has_checks)

    async def _run(self, scenario: Scenario) -> Run:
        if self._errors_in_a_row >= MOST_FAILURES_IN_A_ROW:
            return Run(error=f"not asked again after {self._errors_in_a_row} failures in a row")
        run, conversation = Run(), await self._begin(scenario)
        stubs = Stubs(scenario, runs_others=self._options.runs_tools)
        for place, turn in enumerate(scenario.turns):
            if not turn.is_asked:
                _add_given(conversation, turn, place)
                continue
            try:
                answer, refusal = await self._answer(conversation, scenario, stubs, place)
            except AllModelsFailedError as error:
                self._errors_in_a_row += 1
                return replace(run, error=str(error))
            self._errors_in_a_row = 0
            judges = self._suite.checks_for(scenario, turn)
            failed = [name for name, judge in judges.items() if judge(answer) is False]
            run.turns.append(Exchange(place + 1, turn.say, answer, failed + refusal))
        return run

    async def _begin(self, scenario: Scenario) -> Conversation:
        project, is_telephone = self._project, scenario.channel == "telephone"
        self._assistant.project = for_telephone(project) if is_telephone else project
        ticket = Ticket(
            project=project.id,
            session=new_session(),
            visitor="",
            context=scenario.context,
            language=scenario.browser_language,
        )
        conversation = Conversation(self._assistant, CallLog(NoStore(), "", ticket, "typed"))
        conversation.time = scenario.time
        _check_tool_names(scenario, (await self._assistant.request([]))[0].tools)
        await conversation.start(runs_on_start=self._options.runs_tools)
        conversation.state.values |= scenario.state
        if project.greeting and scenario.channel != "typed" and scenario.turns[0].is_asked:
            Turn(conversation, "agent").finish(conversation.greeting)
        return conversation

    async def _answer(
        self, conversation: Conversation, scenario: Scenario, stubs: Stubs, place: int
    ) -> tuple[ModelOutput, list[str]]:
        """The reply, and the error of its last tool call if that broke the tool's schema."""

        def ask_models(request: Request, *, trace: Trace) -> AsyncGenerator[Event, None]:
            return self._assistant.gateway.stream(stubs.attach(request, place), trace=trace)

        written = scenario.turns[place]
        (turn := Turn(conversation, "text")).ask(_question(written))
        turn.confirm()
        reply = await reply_of(turn.reply(ask_models))
        heard = turn.written[: written.cut_after]
        turn.finish(heard, is_interrupted=written.cut_after is not None)
        calls = [call for message in reply.messages for call in message.all(ToolCall)]
        results = [result.text for message in reply.messages for result in message.all(ToolResult)]
        refusal = [text for text in results[-1:] if text.startswith(SCHEMA_ERRORS)]
        return ModelOutput.of(
            reply.text, [c for c in calls if c.name not in RESERVED_NAMES]
        ), refusal


def _question(turn: scenarios.Turn) -> Message:
    notes = (f"[picture: {shows.replace(']', ')')}]" for shows in turn.pictures)
    return Message.user(" ".join(filter(None, (turn.say, *notes))))


def _add_given(conversation: Conversation, given: scenarios.Turn, place: int) -> None:
    """Adds a turn to the history as it is written, with its tools' calls and results."""
    turn = Turn(conversation, "text")
    if (question := _question(given)).text:
        turn.ask(question)
        turn.confirm()
    for number, each in enumerate(given.results):
        arguments = json.dumps(each.arguments, ensure_ascii=False)
        call = ToolCall(f"call_{place}_{number}", each.tool, arguments)
        result = ToolResult(call.id, text_of(each.result), failed=each.fails is not None)
        conversation.add(Message("assistant", (call,)), Message("tool", (result,)))
        conversation.state.values |= each.sets
    turn.finish(given.agent or "")


def _check_tool_names(scenario: Scenario, tools: Sequence[Tool]) -> None:
    offered = [tool.name for tool in tools]
    if FIND_TOOLS in offered:  # then only some of the project's tools are
        return
    named = {*scenario.tools, *(turn.tool for turn in scenario.turns)}
    named |= {each.tool for turn in scenario.asked_turns for each in turn.results}
    for name in named - {None, NO_TOOL, *offered}:
        raise SetupError(
            f"{scenario.name!r} names the tool {name!r}, "
            f"but the project has {', '.join(offered) or 'no tools'}"
        )
