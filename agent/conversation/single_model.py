"""Asks one model alone, with no retry, no fallback and no tool run. For checks and comparisons."""

from dataclasses import replace
from typing import NoReturn

from model_layer import (
    AllModelsFailedError,
    ContentFilterError,
    Gateway,
    Message,
    ModelError,
    Policy,
    Registry,
    Request,
)
from model_layer.errors import SettingRefusedError


class SingleModel:
    def __init__(self, spec: str, registry: Registry, seconds: float) -> None:
        policy = Policy(
            primary=spec, max_attempts=1, hedge_after="off", timeout=seconds, deadline=seconds
        )
        self._gateway = Gateway(policy, registry)

    async def ask(self, request: Request) -> Message:
        """The model's reply, with any tool calls. Raises `ModelError`."""
        changes: set[str] = set()
        while True:
            try:
                return await self._ask_once(request)
            except SettingRefusedError as error:  # a real call also asks again without it
                if error.change in changes:
                    raise
                changes.add(error.change)

    async def aclose(self) -> None:
        await self._gateway.aclose()

    async def _ask_once(self, request: Request) -> Message:
        try:
            reply = await self._gateway.complete(replace(request, around_tools=_stop_at_tools))
        except _ToolsCalledError as called:
            return called.message
        except AllModelsFailedError as failure:
            raise failure.causes[-1] if failure.causes else ModelError(str(failure)) from None
        if reply.finish == "content_filter":
            raise ContentFilterError("the provider's content filter stopped the reply")
        return reply.messages[-1]


class _ToolsCalledError(Exception):
    def __init__(self, message: Message) -> None:
        self.message = message


def _stop_at_tools(calls: Message, _run: object) -> NoReturn:
    raise _ToolsCalledError(calls)
