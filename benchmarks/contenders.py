"""Our gateway and LiveKit's adapter behind one interface: a turn is a stream of text."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from functools import partial

from livekit.agents import llm
from livekit.plugins import openai

from model_layer import Endpoint, Gateway, Message, Policy, Registry, Request, TextDelta

QUESTION = "When is the museum open?"

Ask = Callable[[], AsyncGenerator[tuple[str, bool | None], None]]
"""Yields each piece of text, and whether the primary wrote it, where that is known."""
Contender = Callable[[str, str], AbstractAsyncContextManager[Ask]]


@asynccontextmanager
async def _nevermute(primary: str, backup: str) -> AsyncIterator[Ask]:
    registry = Registry({"a": Endpoint(base_url=primary), "b": Endpoint(base_url=backup)})

    async def ask() -> AsyncGenerator[tuple[str, bool | None], None]:
        async with aclosing(gateway.stream(Request([Message.user(QUESTION)]))) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield event.text, event.model == "a:m"

    async with (
        aclosing(registry),
        Gateway(Policy(primary="a:m", fallback="b:m"), registry) as gateway,
    ):
        yield ask


@asynccontextmanager
async def _livekit(primary: str, backup: str, *, timeout: float | None) -> AsyncIterator[Ask]:
    models: list[llm.LLM[str]] = [
        openai.LLM(model="m", base_url=url, api_key="none") for url in (primary, backup)
    ]
    adapter = (
        llm.FallbackAdapter(models, attempt_timeout=timeout)
        if timeout
        else llm.FallbackAdapter(models)
    )

    async def ask() -> AsyncGenerator[tuple[str, bool | None], None]:
        context = llm.ChatContext.empty()
        context.add_message(role="user", content=QUESTION)
        async with adapter.chat(chat_ctx=context) as stream:
            async for chunk in stream:
                if chunk.delta and chunk.delta.content:
                    yield chunk.delta.content, None

    async with aclosing(models[0]), aclosing(models[1]), aclosing(adapter):
        yield ask


CONTENDERS: dict[str, Contender] = {
    "nevermute": _nevermute,
    "LiveKit": partial(_livekit, timeout=None),
    "LiveKit, 1 s timeout": partial(_livekit, timeout=1),
}
