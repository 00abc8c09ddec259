"""One turn: the tool loop, with a race between the models for each round."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace

from .attempt_reader import AttemptReader, Piece
from .errors import AllModelsFailedError
from .events import Attempt, Event, FinishReason, Reply, Started, TextDelta, Timings, Trace
from .failover import now
from .failover.candidates import Candidate
from .failover.health import Health
from .failover.live_attempt import LiveAttempt
from .failover.race import Race, RaceLostError
from .history import without_filtered_turns
from .language import Language, main_language
from .messages import Image, Message, Text, ToolCall, ToolResult
from .model import Model
from .overlap import joined
from .policy import Policy
from .prompts import PromptCache, Prompter
from .request import Request
from .tasks import TaskSet
from .tool_runs import ToolRuns
from .truncation import reader_of
from .usage import Cost, Usage, known_sum

POLICY_NOTICE: dict[Language, str] = {
    "en": "Sorry, the content policy doesn't let me help with that.",
    "zh": "抱歉，根据内容政策，我不能回答这个问题。",
}


class Turn:
    def __init__(
        self,
        request: Request,
        policy: Policy,
        models: Mapping[str, Model],
        health: Health,
        cache: PromptCache,
        trace: Trace | None = None,
        background: TaskSet | None = None,
    ) -> None:
        """`background` holds requests that outlive the turn."""
        self._background = background
        self._request = request
        self._policy = policy
        self._models = models
        self._health, self._cache = health, cache
        self.prompters = {spec: Prompter(model, cache) for spec, model in models.items()}
        self._trace: Trace = trace or (lambda _: None)
        self._started = now()
        self._deadline = self._started + policy.turn_seconds
        self._history = without_filtered_turns(request.messages)
        self._needs_vision = any(message.all(Image) for message in self._history) and any(
            model.sees_images and not model.unusable for model in models.values()
        )
        self._added: list[Message] = []
        self._readers: dict[LiveAttempt, AttemptReader] = {}
        self._records: dict[LiveAttempt, Attempt] = {}
        self._winner: AttemptReader | None = None
        self._text = ""
        self._said = ""  # the part of `_text` from this round
        self._moments: list[float] = []
        self._has_reminded = False
        self._tool_runs = ToolRuns(self._history)

    async def events(self) -> AsyncGenerator[Event, None]:
        given = self._request.opening
        for round in itertools.count():
            self._said = ""
            if given:
                if given.text:
                    yield self._say(given.text, "")
                self._added.append(given)
            else:
                async with aclosing(self._ask(self._request_for(round))) as deltas:
                    async for delta in deltas:
                        yield delta
            if not await self._ran_tools(self._added[-1].all(ToolCall)):
                yield self._reply(
                    self._winner.finish.reason if self._winner and not given else "stop"
                )
                return
            words = self._request.reply_after_tools()
            given = Message.assistant(words) if words else None

    async def _ask(self, request: Request) -> AsyncGenerator[TextDelta, None]:
        """Adds the models' next message."""
        try:
            async with aclosing(self._race(request)) as deltas:
                async for delta in deltas:
                    yield delta
        except RaceLostError:
            causes = [attempt.error for attempt in self._records if attempt.error]
            raise AllModelsFailedError(self._attempts_in_order(), causes, self._added) from None
        assert self._winner
        may_go_on = not (self._policy.asks_once or self._winner.model.stateful)
        if self._winner.finish.reason == "length" and may_go_on:
            with suppress(RaceLostError):  # keep the reply so far, with the reason "length"
                async with aclosing(self._race(request, briefly=True)) as deltas:
                    async for delta in deltas:
                        yield delta
        finish = self._winner.finish
        filtered = finish.reason == "content_filter"
        if filtered:
            yield self._say(self._notice(), self._winner.model.spec)
        text = (Text(self._said),) if self._said else ()
        parts = text if filtered else (*text, *finish.parts)
        self._added.append(Message("assistant", parts, filtered))
        has_tools = request.tools and request.settings.tool_choice != "none"
        may_remind = may_go_on and has_tools and finish.reason == "stop" and not self._has_reminded
        if may_remind and (reminder := request.reminder_for(self._said)):
            await self._remind(self._winner.model, request, reminder)

    async def _remind(self, model: Model, request: Request, reminder: str) -> None:
        """Asks once for the tool calls that the last message lacks. A failure changes nothing."""
        self._has_reminded, reply = True, self._added[-1]
        request = replace(request, messages=[*request.messages, reply, Message.user(reminder)])
        policy = replace(self._policy, hedge_after="off", max_attempts=1)
        health = self._health.latency_only()
        silent = Turn(request, policy, {model.spec: model}, health, self._cache, self._trace)
        silent._started, silent._deadline = self._started, self._deadline
        silent._readers, silent._records = self._readers, self._records
        with suppress(RaceLostError):
            async with aclosing(silent._race(request, why="reminder")) as deltas:
                async for _unused in deltas:
                    pass
        if silent._winner and silent._winner.finish.reason == "tool_calls":
            self._winner = silent._winner
            self._added[-1] = replace(reply, parts=(*reply.all(Text), *self._winner.finish.parts))

    def _request_for(self, round: int) -> Request:
        settings = self._request.settings
        if round:
            choice = "none" if round >= self._policy.max_tool_rounds else "auto"
            settings = replace(settings, tool_choice=choice)
        return replace(self._request, messages=[*self._history, *self._added], settings=settings)

    async def _race(
        self, request: Request, *, briefly: bool = False, why: str = ""
    ) -> AsyncGenerator[TextDelta, None]:
        def start(attempt: LiveAttempt) -> AsyncGenerator[Piece | None, None]:
            reader = AttemptReader(attempt, self._models[attempt.spec], self._said)
            self._readers[attempt], attempt.why = reader, why or attempt.why
            self._trace(Started(attempt.spec, attempt.why))
            return reader.pieces(self.prompters[attempt.spec], request, briefly=briefly)

        candidates = self._candidates()
        race = Race(
            self._policy,
            candidates,
            deadline=self._deadline,
            start=start,
            report=self._note,
            background=self._background,
        )
        before: dict[LiveAttempt, tuple[str, str]] = {}
        async with aclosing(race.items()) as pieces:
            async for piece in pieces:
                said, text = before.setdefault(piece.attempt, (self._said, self._text))
                if piece.follows_thought:
                    thought, self._said, self._text = self._text[len(text) :], said, text
                    yield TextDelta("\n", piece.attempt.spec, retracts=thought)
                else:
                    has_begun = bool(self._said)
                    delta = self._say(piece.text, piece.attempt.spec, piece.audio)
                    if self._said and not has_begun:
                        for each in candidates:
                            each.unfit = self._unfit(self._models[each.spec])
                    yield delta

    def _candidates(self) -> list[Candidate]:
        """The last round's winner goes first, so that one fault delays the turn only once."""
        leader = self._winner and self._winner.model
        return [
            Candidate(
                model.spec,
                self._health[model.spec],
                model.limits,
                self._unfit(model),
                model.stateful,
                is_last_resort=model.is_last_resort,
            )
            for model in sorted(self._models.values(), key=lambda model: model is not leader)
        ]

    def _unfit(self, model: Model) -> str | None:
        if model.english_only and (language := self._request.language) not in (None, "en"):
            other = "Chinese" if language == "zh" else "another language"
            return f"it knows only English, and this turn is in {other}"
        if model.speaks and self._said:  # repeated words could not be cut out of its audio
            return "it cannot finish a reply that has begun"
        if not model.sees_images and self._needs_vision:
            return "it cannot see the picture"
        if self._request.tools and not model.calls_tools:
            return "it cannot call tools"
        return model.unusable

    def _note(self, attempt: LiveAttempt) -> None:
        model = self._models[attempt.spec]
        reader = self._readers.setdefault(attempt, AttemptReader(attempt, model, ""))
        if attempt.outcome == "ok":
            self._winner = reader
            self.prompters[attempt.spec].note_success()
        elif attempt.error and reader.prompt:
            self.prompters[attempt.spec].note_failure(attempt.error, reader.prompt)
        self._records[attempt] = record = reader.record(self._started)
        self._trace(record)

    def _say(self, text: str, spec: str, audio: bytes | None = None) -> TextDelta:
        opens_round = not self._said
        self._said += text
        text = joined(self._text, text) if opens_round else text
        self._text += text
        self._moments.append(now() - self._started)
        return TextDelta(text, spec, audio=audio)

    def _notice(self) -> str:
        asked = next((m.text for m in reversed(self._history) if m.role == "user"), "")
        language = self._request.language or main_language(asked)
        notice = POLICY_NOTICE["zh" if language == "zh" else "en"]
        return f"… {notice}" if self._said else notice

    async def _ran_tools(self, calls: list[ToolCall]) -> bool:
        """Run the calls. Returns False if there are none, or if the caller runs them."""
        callers = {tool.name for tool in self._request.tools if tool.run is None}
        if not calls or any(call.name in callers for call in calls):
            return False

        async def run() -> Message:
            """In order. Only neighbours that read run side by side."""
            readers = {tool.name for tool in self._request.tools if tool.repeatable}
            results: list[ToolResult] = []
            for only_read, group in itertools.groupby(calls, lambda call: call.name in readers):
                if only_read:
                    results += await asyncio.gather(*map(self._result_of, group))
                else:
                    results += [await self._result_of(call) for call in group]
            return Message("tool", tuple(results))

        began = now()
        self._added.append(await self._request.around_tools(self._added[-1], run))
        self._deadline += now() - began  # each tool has a timeout of its own
        return True

    async def _result_of(self, call: ToolCall) -> ToolResult:
        self._trace(call)
        tools = [*self._request.tools, reader_of([*self._history, *self._added])]
        result = await self._tool_runs.result_of(call, tools, self._request.result_instead(call))
        self._trace(result)
        return result

    def _attempts_in_order(self) -> list[Attempt]:
        return [self._records[attempt] for attempt in self._readers]

    def _reply(self, finish: FinishReason) -> Reply:
        attempts = self._attempts_in_order()
        useful = [self._records[attempt] for attempt in self._readers if attempt.spoke]
        wasted = [attempt for attempt in attempts if attempt.wasted]
        gaps = (later - earlier for earlier, later in itertools.pairwise(self._moments))
        return Reply(
            text=self._text,
            model=self._winner.model.spec if self._winner else "",
            fallback=any(attempt.model != self._policy.primary for attempt in useful),
            finish=finish,
            messages=tuple(self._added),
            attempts=tuple(attempts),
            usage=Usage.total([a.usage for a in useful if a.error is None]),
            cost=Cost(
                useful=known_sum(attempt.cost for attempt in useful),
                wasted=known_sum(attempt.cost for attempt in wasted),
                wasted_estimate=known_sum(attempt.estimated_cost for attempt in wasted),
            ),
            timings=Timings(
                first_text=next(iter(self._moments), None),
                longest_gap=max(gaps, default=0),
                total=now() - self._started,
            ),
        )


async def reply_of(events: AsyncGenerator[Event, None]) -> Reply:
    (reply,) = [event async for event in events if isinstance(event, Reply)]
    return reply
