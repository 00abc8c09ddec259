"""Finds a project's tools from their import paths."""

import functools
import pkgutil
import re
import sys

from model_layer import SpecError, Tool

from .file import config_path

_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@functools.cache
def import_tool(path: str) -> Tool:
    """`module:function`, from an installed package or a file beside the config file."""
    if (folder := str(config_path().resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        found = pkgutil.resolve_name(path)
        if not isinstance(found, Tool) and not callable(found):
            raise TypeError("it is not a function")
        tool = found if isinstance(found, Tool) else Tool.of(found)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise SpecError(f"cannot use {path!r} as a tool: {type(error).__name__}: {cause}") from None
    if not _PORTABLE_NAME.fullmatch(tool.name):
        raise SpecError(f"providers take only English letters, digits, - and _ in {tool.name!r}")
    return tool
