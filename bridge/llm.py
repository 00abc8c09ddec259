"""A LiveKit LLM over the gateway."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, APIConnectOptions, APIError, llm, utils

from model_layer import AllModelsFailedError, Gateway, Message, Reply, Request, TextDelta, Usage

from .history import FILTERED, to_messages


class GatewayLLM(llm.LLM[Any]):
    """Each text chunk names the model that wrote it, in `delta.extra["model"]`."""

    def __init__(
        self,
        gateway: Gateway,
        *,
        build_request: Callable[[tuple[Message, ...]], Request] = Request,
    ) -> None:
        super().__init__()
        self._gateway = gateway
        self._build_request = build_request

    @property
    def model(self) -> str:
        return self._gateway.policy.primary

    @property
    def provider(self) -> str:
        return "nevermute"

    def chat(
        self,
        *,
        chat_ctx: llm.ChatContext,
        tools: list[llm.Tool] | None = None,
        conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS,
        **_: Any,
    ) -> llm.LLMStream:
        # LiveKit would retry even after output, and so speak twice.
        once = replace(conn_options, max_retry=0)
        return _Stream(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=once)


class _Stream(llm.LLMStream):
    _llm: GatewayLLM

    async def _run(self) -> None:
        request = self._llm._build_request(to_messages(self._chat_ctx.items))
        chunk_id = utils.shortuuid()
        try:
            async with aclosing(self._llm._gateway.stream(request)) as events:
                async for event in events:
                    self._event_ch.send_nowait(_to_chunk(chunk_id, event))
        except AllModelsFailedError as error:
            raise APIError(str(error), retryable=False) from error


def _to_chunk(chunk_id: str, event: TextDelta | Reply) -> llm.ChatChunk:
    if isinstance(event, TextDelta):
        delta = llm.ChoiceDelta(role="assistant", content=event.text, extra={"model": event.model})
        return llm.ChatChunk(id=chunk_id, delta=delta)
    filtered = event.finish == "content_filter"
    mark = llm.ChoiceDelta(extra={FILTERED: True}) if filtered else None
    return llm.ChatChunk(id=chunk_id, delta=mark, usage=_to_usage(event.usage))


def _to_usage(usage: Usage) -> llm.CompletionUsage | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return llm.CompletionUsage(
        prompt_tokens=usage.input_tokens,
        prompt_cached_tokens=usage.cached_tokens or 0,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
    )
