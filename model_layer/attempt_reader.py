"""Reads one model's stream: finds the text that may be spoken, and checks that it is a reply."""

import codecs
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import pydantic

from .errors import (
    BadRequestError,
    ContentFilterError,
    CutOffError,
    InvalidOutputError,
    PrefixRefusedError,
    TransientError,
)
from .events import Attempt, Finish, Manifest, Progress, TextDelta
from .failover import now
from .failover.run import Run
from .handover import WholeSentences
from .history import digest
from .messages import Image, ToolCall
from .model import Model
from .overlap import OverlapFilter
from .prompts import Prompt, Prompter
from .request import Request
from .thinking import ThinkFilter
from .tokens import count, schema_text
from .usage import Usage

_FENCE = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class AttemptReader:
    """One attempt. `said` is the text already sent, and this attempt yields only the rest."""

    def __init__(self, run: Run, model: Model, said: str) -> None:
        self.run = run
        self.model = model
        self.prompt: Prompt | None = None
        self.finish = Finish()
        self._said = said
        self._written = ""
        self._usage = Usage()
        self._firsts: dict[str, float] = {}

    async def texts(
        self, prompter: Prompter, request: Request, *, briefly: bool
    ) -> AsyncGenerator[str | None, None]:
        """Yields speakable text, or None for progress that has nothing to show yet."""
        self.prompt = prompt = prompter.prompt(request, self._said, briefly=briefly)
        overlap = OverlapFilter(self._said, verbatim=prompt.is_prefix)
        sentences = WholeSentences(self._said) if briefly else None
        held = ""
        async with aclosing(self._visible(prompt.request)) as chunks:
            async for chunk in chunks:
                fresh = overlap.feed(chunk or "")
                held += sentences.feed(fresh) if sentences else fresh
                if held.strip() and not request.output:
                    self._mark("text")
                    yield held
                    held = ""
                elif chunk is None or chunk.strip():
                    yield None
        if self.finish.reason == "content_filter":
            return
        self._check_reply(prompt.request)
        fresh = overlap.flush()
        if sentences:
            fresh = sentences.feed(fresh) + sentences.flush(cut_off=self.finish.reason == "length")
        held += fresh
        if request.output and self.finish.reason != "tool_calls":
            held = _validated(held, request.output)
        elif request.output:
            held = ""
        if held.strip() or (held and "text" in self._firsts):
            self._mark("text")
            yield held

    def record(self, turn_started: float) -> Attempt:
        run, usage = self.run, self._usage
        assert run.outcome
        filtered = run.outcome == "ok" and self.finish.reason == "content_filter"
        cost = self.model.cost(usage) if self.prompt else 0
        return Attempt(
            model=run.spec,
            outcome="filtered" if filtered else run.outcome,
            why=run.why,
            error=str(run.error or run.why) if run.error or run.outcome == "skipped" else None,
            started=run.started - turn_started,
            first_byte=self._firsts.get("byte"),
            first_part=self._firsts.get("part"),
            first_text=self._firsts.get("text"),
            duration=now() - run.started,
            finish=self.finish.raw_reason or (self.finish.reason if run.outcome == "ok" else None),
            usage=usage,
            cost=cost,
            estimated_cost=self._estimated_cost() if cost is None else cost,
            wasted=not run.spoke and self.prompt is not None,
            manifest=_manifest(run.spec, self.prompt.request) if self.prompt else None,
        )

    async def _visible(self, request: Request) -> AsyncGenerator[str | None, None]:
        thinking = ThinkFilter()
        # Some servers split an emoji's two halves between chunks.
        characters = codecs.getincrementaldecoder("utf-16-le")("replace")
        finish = None
        try:
            async with aclosing(self.model.stream(request)) as events:
                async for event in events:
                    self._mark("byte")
                    if isinstance(event, TextDelta):
                        self._mark("part")
                        whole = characters.decode(event.text.encode("utf-16-le", "surrogatepass"))
                        self._written += (text := thinking.feed(whole))
                        yield text
                    elif isinstance(event, Usage):
                        self._usage = event
                    elif isinstance(event, Finish):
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
        self._written += (text := thinking.flush())
        yield text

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
        elif not (self.prompt and self.prompt.is_prefix and self._said):
            raise TransientError("the reply was empty")

    def _mark(self, first: str) -> None:
        if first not in self._firsts:
            self._firsts[first] = now() - self.run.started

    def _estimated_cost(self) -> float | None:
        assert self.prompt
        refused = self.run.outcome == "error" and "byte" not in self._firsts
        taken = self._usage.input_tokens or self.prompt.tokens
        return self.model.cost(Usage(0, 0) if refused else Usage(taken, count(self._written)))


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
