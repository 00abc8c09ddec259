"""Converts LiveKit's function tools to the model layer's tools. LiveKit still runs them."""

from collections.abc import Iterable

from livekit.agents import llm

from model_layer import Tool


def to_tools(tools: Iterable[llm.Tool]) -> list[Tool]:
    schemas = llm.ToolContext(list(tools)).parse_function_tools("openai", strict=False)
    functions = (schema["function"] for schema in schemas)
    return [Tool(f["name"], f.get("description") or "", f["parameters"]) for f in functions]


def to_tool_choice(choice: llm.ToolChoice) -> str:
    return choice if isinstance(choice, str) else choice["function"]["name"]
