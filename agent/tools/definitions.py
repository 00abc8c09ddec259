"""Turns functions and MCP tools into tools that every provider accepts, with bounded results."""

import inspect
import itertools
import json
import re
from collections.abc import Container
from dataclasses import replace
from typing import Any

import jsonschema
import pydantic_core

from model_layer import SpecError, Tool

from ..config.settings import PythonTool
from ..imports import cause_of, import_object
from .injection import with_call_injected

_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_UNPORTABLE = re.compile(r"[^A-Za-z0-9_-]+")
_OUTSIDE_REFERENCE = re.compile(r'"\$(ref|dynamicRef)": "(?!#)')

LONGEST_RESULT = 100_000  # characters


class ToolError(Exception):
    """A tool's failure, with a message that is safe for the model and the log."""


class SessionLostError(ToolError):
    """An MCP server answered 404 for our session, as it does after a restart. Nothing ran."""

    def __init__(self) -> None:
        super().__init__("the server no longer knows the session")


def load_tool(wanted: PythonTool) -> Tool:
    found = import_object(wanted.path)
    try:
        tool = found if isinstance(found, Tool) else Tool.of(with_call_injected(found))
    except Exception as error:
        raise SpecError(f"cannot use {wanted.path!r} as a tool: {cause_of(error)}") from None
    if _UNPORTABLE.search(tool.name) or not 0 < len(tool.name) <= _LONGEST_NAME:
        raise SpecError(f"providers take only English letters, digits, - and _ in {tool.name!r}")
    return replace(tool, timeout=wanted.timeout or tool.timeout)


def free_name(wanted: str, taken: Container[str]) -> str:
    stem = _UNPORTABLE.sub("_", wanted)
    stem = stem if stem.strip("_") else "tool"
    endings = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    names = (stem[: _LONGEST_NAME - len(ending)] + ending for ending in endings)
    return next(name for name in names if name not in taken)


def portable(tool: Tool, name: str) -> Tool:
    """The tool in a form that every provider accepts. Raises ValueError for a bad schema."""
    schema = {"type": "object", "properties": {}, **tool.parameters}
    schema.pop("$schema", None)
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"its schema is invalid at {error.json_path}") from None
    if _OUTSIDE_REFERENCE.search(json.dumps(schema)):  # checking arguments would fetch it
        raise ValueError("its schema refers to another document")
    # Renaming loses a Chinese name, which may be the only description of the tool.
    description = tool.description if tool.name.isascii() else f"{tool.name}: {tool.description}"
    return replace(
        tool, name=name, description=description[:_LONGEST_DESCRIPTION], parameters=schema
    )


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
