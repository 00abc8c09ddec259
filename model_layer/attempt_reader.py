"""Reads one model's stream: finds the text that may be spoken, and checks that it is a reply."""

import functools
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

import pydantic

from .continuation import Continuation, Join, WholeSentences
from .errors import (
    BadRequestError,
    ContentFilterError,
    CutOffError,
    InvalidOutputError,
    LoopError,
    PrefixRefusedError,
    RunawayError,
    TransientError,
)
from .events import Attempt, Finish, Flaw, Manifest, ModelEvent, Outcome, Progress, TextDelta
from .failover import now
from .failover.live_attempt import LiveAttempt
from .history import digest
from .messages import Image, ToolCall
from .model import Model
from .output.repetition import LoopGuard, without_repeats
from .output.stream import CleanStream
from .output.thoughts import UnopenedThought
from .output.tool_calls import repaired
from .output.words import WholeWords
from .prompts import Prompt, Prompter
from .request import Request
from .tokens import count, schema_text
from .usage import Usage

_FENCE = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)
_LONGEST_REPLY = 64_000  # characters, unless the request allows more tokens than that
_LONGEST_TOKEN = 8
_TAIL = 4000  # of a reply that was too long, for the model that finishes it


@dataclass(frozen=True, slots=True)
class Piece:
    attempt: LiveAttempt
    text: str
    follows_thought: bool = False
    """All the text that this attempt sent before was a thought."""
    audio: bytes | None = None


class _NewText:
    """Keeps only what a reply has not said yet, in whole words, and stops a loop."""

    def __init__(
        self, said: str, asked: Continuation | None, *, briefly: bool, may_repeat: bool
    ) -> None:
        self._join = Join(said, asked) if asked else None
        self._words = WholeWords(opens_reply=not said)
        self._sentences = WholeSentences(said) if briefly else None
        self._loops = None if may_repeat else LoopGuard(said)

    def feed(self, chunk: str) -> str:
        return self._after_join(self._join.feed(chunk) if self._join else chunk)

    def flush(self, finish: Finish) -> str:
        cut_off, has_calls = finish.reason == "length", finish.reason == "tool_calls"
        text = self._after_join(self._join.flush(has_calls=has_calls) if self._join else "")
        self.check(cut_off=cut_off)
        held = self._words.feed(self._loops.flush() if self._loops else "")
        held += "" if cut_off else self._words.flush()
        if self._sentences:
            held = self._sentences.feed(held) + self._sentences.flush(cut_off=cut_off)
        return text + held

    def check(self, *, cut_off: bool = False) -> None:
        if self._loops and self._loops.is_looping(cut_off=cut_off):
            raise LoopError("it repeats itself without end")

    def _after_join(self, text: str) -> str:
        text = self._words.feed(self._loops.feed(text) if self._loops else text)
        return self._sentences.feed(text) if self._sentences else text


class AttemptReader:
    """One attempt. `said` is the text already sent, and this attempt yields only the rest."""

    def __init__(self, attempt: LiveAttempt, model: Model, said: str) -> None:
        self.attempt = attempt
        self.model = model
        self.prompt: Prompt | None = None
        self.finish = Finish()
        self._said = said
        self._written = ""
        self._flaw: Flaw | None = None
        self._usage = Usage()
        self._firsts: dict[str, float] = {}

    def pieces(
        self, prompter: Prompter, request: Request, *, briefly: bool
    ) -> AsyncGenerator[Piece | None, None]:
        """Yields speakable text, or None for progress that has nothing to show yet."""
        if self.model.speaks:
            return self._spoken_pieces(prompter, request)
        return self._written_pieces(prompter, request, briefly=briefly)

    async def _spoken_pieces(
        self, prompter: Prompter, request: Request
    ) -> AsyncGenerator[Piece | None, None]:
        self.prompt = prompter.prompt(request, "", briefly=False)
        asked = self.prompt.request
        async with aclosing(self._visible(self.model.stream(asked), asked)) as deltas:
            async for delta in deltas:
                if delta and (delta.text or delta.audio):
                    self._mark("text")
                    yield Piece(self.attempt, delta.text, audio=delta.audio)
                else:
                    yield None
        calls = (repaired(x, asked.tools) for x in self.finish.parts if isinstance(x, ToolCall))
        self.finish = replace(self.finish, parts=tuple(calls))
        if self.finish.reason != "content_filter":
            self._check_reply(asked)

    async def _written_pieces(
        self, prompter: Prompter, request: Request, *, briefly: bool
    ) -> AsyncGenerator[Piece | None, None]:
        is_too_long = len(self._said) > _longest_reply(request) - _TAIL
        said = self._said[-_TAIL:] if is_too_long else without_repeats(self._said)
        self.prompt = prompt = prompter.prompt(request, said, briefly=briefly)
        thought = UnopenedThought(
            self.model,
            self.attempt.candidate.health,
            request.settings.reasoning,
            is_continuing=self._has_prefix,
        )
        stream = CleanStream(self.model, prompt.request, starts_in_thought=thought.is_assumed)
        restart = functools.partial(
            _NewText,
            self._said,
            prompt.continuation,
            briefly=briefly,
            may_repeat=bool(request.output),
        )
        new, held = restart(), ""
        async with aclosing(self._visible(stream.events(), prompt.request)) as deltas:
            async for delta in deltas:
                chunk = delta.text if delta else None
                if thought.has_just_ended(stream.markup):
                    new, held = restart(), ""
                    if "text" in self._firsts:
                        yield Piece(self.attempt, "", follows_thought=True)
                held += new.feed(chunk or "")
                # A space after a comma or a stop lets the voice begin, so it does not wait.
                is_space_due = held and (chunk or "").strip() and "text" in self._firsts
                if (held.strip() or is_space_due) and not request.output:
                    self._mark("text")
                    yield Piece(self.attempt, held)
                    held = ""
                elif chunk is None or chunk.strip() or thought.holds_more_of_reply(stream.markup):
                    yield None
                new.check()
        self._flaw = stream.flaw
        if self.finish.reason == "content_filter":
            return
        thought.check_nothing_held(stream.markup)
        self._check_reply(prompt.request)
        if thought.is_assumed and self.finish.reason == "stop":
            thought.learn_from_whole_reply(stream.markup)
        held += new.flush(self.finish)
        if request.output and self.finish.reason != "tool_calls":
            held = _validated(held, request.output)
        elif request.output:
            held = ""
        if held.strip() or (held and "text" in self._firsts):
            self._mark("text")
            yield Piece(self.attempt, held)
        elif self.finish.reason == "length" and not (self._said or "text" in self._firsts):
            raise InvalidOutputError("it reached the output limit before any whole word")

    def record(self, turn_started: float) -> Attempt:
        attempt, usage = self.attempt, self._usage
        cost = self.model.cost(usage) if self.prompt else 0
        has_cause = attempt.error or attempt.outcome == "skipped"
        reason = self.finish.reason if attempt.outcome == "ok" else None
        return Attempt(
            model=attempt.spec,
            outcome=self._outcome(),
            why=attempt.why,
            error=str(attempt.error or attempt.why) if has_cause else None,
            started=attempt.started - turn_started,
            first_byte=self._firsts.get("byte"),
            first_part=self._firsts.get("part"),
            first_text=self._firsts.get("text"),
            duration=now() - attempt.started,
            finish=self.finish.raw_reason or reason,
            usage=usage,
            cost=cost,
            estimated_cost=self._estimated_cost() if cost is None else cost,
            wasted=not attempt.spoke and self.prompt is not None,
            manifest=_manifest(attempt.spec, self.prompt.request) if self.prompt else None,
        )

    @property
    def _has_prefix(self) -> bool:
        asked = self.prompt.continuation if self.prompt else None
        return asked is not None and asked.way == "prefix"

    def _outcome(self) -> Outcome:
        attempt = self.attempt
        assert attempt.outcome
        if attempt.outcome != "ok":
            return (attempt.error and attempt.error.flaw) or attempt.outcome
        return "filtered" if self.finish.reason == "content_filter" else self._flaw or "ok"

    async def _visible(
        self, events: AsyncGenerator[ModelEvent, None], request: Request
    ) -> AsyncGenerator[TextDelta | None, None]:
        finish, longest = None, _longest_reply(request)
        try:
            async with aclosing(events):
                async for event in events:
                    self._mark("byte")
                    if isinstance(event, TextDelta):
                        self._mark("part")
                        _check_length(len(self._written) + len(event.text), longest)
                        self._written += event.text
                        yield event
                    elif isinstance(event, Usage):
                        self._usage = event
                    elif isinstance(event, Finish):
                        calls = (part for part in event.parts if isinstance(part, ToolCall))
                        _check_length(sum(len(call.arguments) for call in calls), longest)
                        finish = event
                    elif event is Progress.REASONING:
                        self._mark("part")
                    elif event is Progress.TOOL_CALL:
                        self._mark("part")
                        yield None
                    elif event is Progress.ENDING and self._written.strip():
                        yield None
        except ContentFilterError:
            finish = Finish("content_filter")
        except BadRequestError as error:
            if type(error) is BadRequestError and request.messages[-1].role == "assistant":
                raise PrefixRefusedError(str(error)) from None
            raise
        if finish is None:
            raise TransientError("the stream ended before the reply did")
        self.finish = finish
        yield TextDelta("", self.model.spec)

    def _check_reply(self, request: Request) -> None:
        """Raise unless the reply is usable. Whole tool calls count with any finish reason."""
        has_calls = any(isinstance(part, ToolCall) for part in self.finish.parts)
        if self.finish.reason == "length" and (has_calls or request.output):
            raise CutOffError("the output limit cut a tool call or structured reply short")
        if has_calls and request.settings.tool_choice == "none":
            raise InvalidOutputError("it called a tool when none was allowed")
        if has_calls:
            self.finish = replace(self.finish, reason="tool_calls")
        elif self._written.strip():
            if self.finish.reason == "tool_calls":
                self.finish = replace(self.finish, reason="stop")
        elif self.finish.reason == "length":
            raise InvalidOutputError("it reached the output limit before any text")
        elif not self._has_prefix:
            raise TransientError("the reply was empty")

    def _mark(self, first: str) -> None:
        if first not in self._firsts:
            self._firsts[first] = now() - self.attempt.started

    def _estimated_cost(self) -> float | None:
        assert self.prompt
        refused = self.attempt.outcome == "error" and "byte" not in self._firsts
        taken = self._usage.input_tokens or self.prompt.tokens
        return self.model.cost(Usage(0, 0) if refused else Usage(taken, count(self._written)))


def _longest_reply(request: Request) -> int:
    return max(_LONGEST_REPLY, _LONGEST_TOKEN * (request.settings.max_output_tokens or 0))


def _check_length(characters: int, longest: int) -> None:
    if characters > longest:
        raise RunawayError(f"its reply is longer than {longest} characters")


def _validated(text: str, shape: type[pydantic.BaseModel]) -> str:
    text = fenced[1] if (fenced := _FENCE.fullmatch(text)) else text
    try:
        shape.model_validate_json(text)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top"
        raise InvalidOutputError(
            f"not a valid {shape.__name__}: at {where}, {first['msg']}"
        ) from None
    return text.strip()


def _manifest(spec: str, request: Request) -> Manifest:
    images = [image.url for message in request.messages for image in message.all(Image)]
    return Manifest(
        model=spec,
        prompt_hash=digest(repr((request.messages, images))),
        toolset_hash=digest("".join(sorted(map(schema_text, request.tools)))),
        sampling=request.settings,
    )
