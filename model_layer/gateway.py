"""The one road to a model: messages go in, events come out."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from .errors import AllModelsFailedError, ModelError, ModelTimeoutError, TransientError
from .events import Attempt, Event, Finish, ModelEvent, Reply, TextDelta, Timings
from .messages import Request
from .model import Model
from .policy import Policy
from .registry import Registry

log = logging.getLogger(__name__)


class Gateway:
    """Gets one good reply out of a chain of unreliable models. It keeps no conversation."""

    def __init__(self, policy: Policy, registry: Registry) -> None:
        self.policy = policy
        self.models = tuple(registry.resolve(spec) for spec in policy.chain)

    async def complete(self, request: Request) -> Reply:
        *_, reply = [event async for event in self.stream(request)]
        assert isinstance(reply, Reply)
        return reply

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Yield the text as it comes and then the `Reply`, or raise `AllModelsFailedError`."""
        clock = asyncio.get_running_loop().time
        started, first_text, said = clock(), None, ""
        attempts: list[Attempt] = []
        causes: list[ModelError] = []
        limit = self.policy.max_attempts
        for model in self.models:
            if reason := _reason_to_skip(model, request):
                log.info("skipping %s: %s", model.spec, reason)
                attempts.append(Attempt(model.spec, "skipped", reason))
                continue
            fallback = model is not self.models[0]
            if fallback:
                spent = "primary" if attempts[-1].model == self.models[0].spec else "fallback"
                log.warning("%s exhausted, falling back to %s", spent, model.spec)
            for number in range(1, limit + 1):
                try:
                    async with aclosing(self._attempt(model, request)) as events:
                        async for event in events:
                            if isinstance(event, Finish):
                                finish = event
                            else:
                                first_text = first_text or clock() - started
                                said += event.text
                                yield event
                except ModelError as error:
                    kind = "retryable" if error.retryable else "non-retryable"
                    log.warning(
                        "attempt %d/%d failed on %s: %s failure: %s",
                        *(number, limit, model.spec, kind, error),
                    )
                    timed_out = isinstance(error, ModelTimeoutError)
                    attempts.append(
                        Attempt(model.spec, "timeout" if timed_out else "error", str(error))
                    )
                    causes.append(error)
                    if said:  # a fresh attempt would say the opening again
                        raise AllModelsFailedError(attempts, causes) from error
                    if not error.retryable or number == limit:
                        break
                    await asyncio.sleep(self.policy.pause_after(number))
                else:
                    log.info("served by %s, fallback=%s", model.spec, str(fallback).lower())
                    yield Reply(
                        text=said,
                        model=model.spec,
                        fallback=fallback,
                        finish=finish.reason,
                        attempts=(*attempts, Attempt(model.spec, "ok")),
                        usage=finish.usage,
                        timings=Timings(first_text, clock() - started),
                    )
                    return
        raise AllModelsFailedError(attempts, causes)

    async def _attempt(self, model: Model, request: Request) -> AsyncGenerator[ModelEvent, None]:
        """One request under the deadline, which only speakable text puts back."""
        clock, timeout = asyncio.get_running_loop().time, self.policy.timeout
        deadline, blank, spoke = clock() + timeout, "", False
        async with aclosing(model.stream(request)) as events:
            while True:
                try:
                    async with asyncio.timeout_at(deadline):
                        event = await anext(events)
                except TimeoutError:
                    raise ModelTimeoutError(f"timeout: no text for {timeout:g}s") from None
                if isinstance(event, Finish):
                    if not spoke:
                        raise TransientError("the reply was empty")
                    if blank:
                        yield TextDelta(blank, model.spec)
                    yield event
                    return
                if event.text.strip():
                    yield TextDelta(blank + event.text, model.spec)
                    deadline, blank, spoke = clock() + timeout, "", True
                else:
                    blank += event.text


def _reason_to_skip(model: Model, request: Request) -> str | None:
    if model.english_only and request.language == "zh":
        return "it knows only English, and this turn is in Chinese"
    return model.unusable
