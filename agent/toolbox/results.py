"""Bounds what a tool returns, since the history keeps it for the whole conversation."""

import inspect
from dataclasses import replace
from typing import Any

import pydantic_core

from model_layer import Tool

LONGEST_RESULT = 100_000  # characters


class ToolError(Exception):
    """Its message is fit for the model and the log."""


def bounded(tool: Tool) -> Tool:
    if (run := tool.run) is None:
        return tool

    async def run_bounded(arguments: dict[str, Any]) -> str:
        try:
            value = await run(arguments)
            if inspect.isawaitable(value):  # an async function, behind a plain decorator
                value = await value
        except SystemExit as error:  # which would stop the event loop, and every turn on it
            raise ToolError(f"the tool exited with {error.code}") from None
        except Exception as error:
            if len(str(error)) > LONGEST_RESULT:
                raise ToolError(_cut(str(error))) from None
            raise
        if isinstance(value, str):
            return _cut(value)
        return _cut(pydantic_core.to_json(value, fallback=str).decode())

    return replace(tool, run=run_bounded)


def _cut(text: str) -> str:
    if (excess := len(text) - LONGEST_RESULT) <= 0:
        return text
    return f"{text[:LONGEST_RESULT]}\n[{excess:,} more characters were dropped; ask for less]"
