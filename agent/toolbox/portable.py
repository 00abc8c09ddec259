"""Makes a server's tools fit for every provider, since one bad tool fails a whole request."""

import itertools
import json
import re
from collections.abc import Container
from dataclasses import replace

import jsonschema

from model_layer import Tool

_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_UNPORTABLE = re.compile(r"[^A-Za-z0-9_-]+")
_OUTSIDE_REFERENCE = re.compile(r'"\$(ref|dynamicRef)": "(?!#)')


def free_name(wanted: str, taken: Container[str]) -> str:
    stem = _UNPORTABLE.sub("_", wanted)
    stem = stem if stem.strip("_") else "tool"
    endings = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    names = (stem[: _LONGEST_NAME - len(ending)] + ending for ending in endings)
    return next(name for name in names if name not in taken)


def portable(tool: Tool, name: str) -> Tool:
    """Raises ValueError if its schema cannot be used."""
    schema = {"type": "object", "properties": {}, **tool.parameters}
    schema.pop("$schema", None)
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"its schema is invalid at {error.json_path}") from None
    if _OUTSIDE_REFERENCE.search(json.dumps(schema)):  # checking arguments would fetch it
        raise ValueError("its schema refers to another document")
    # A name in Chinese is lost in the renaming, and may be all that says what the tool does.
    description = tool.description if tool.name.isascii() else f"{tool.name}: {tool.description}"
    return replace(
        tool, name=name, description=description[:_LONGEST_DESCRIPTION], parameters=schema
    )
