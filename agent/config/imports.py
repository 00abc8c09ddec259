"""Finds the tools and plugins that the config names by import path."""

import pkgutil
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from model_layer import SpecError, Tool

from .file import config_path
from .settled import PythonTool

_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def config_folder() -> Path:
    return config_path().resolve().parent


def imported(path: str) -> Any:
    """`module:name`, from an installed package or a file beside the config file."""
    if (folder := str(config_folder())) not in sys.path:
        sys.path.append(folder)
    try:
        found = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:  # a script may exit as it is imported
        raise SpecError(f"cannot import {path!r}: {_cause(error)}") from None
    if not (callable(found) or isinstance(found, Tool)):
        raise SpecError(f"{path!r} is not a function or a class; write module:name")
    return found


def load_tool(wanted: PythonTool) -> Tool:
    found = imported(wanted.path)
    try:
        tool = found if isinstance(found, Tool) else Tool.of(found)
    except Exception as error:
        raise SpecError(f"cannot use {wanted.path!r} as a tool: {_cause(error)}") from None
    if not _PORTABLE_NAME.fullmatch(tool.name):
        raise SpecError(f"providers take only English letters, digits, - and _ in {tool.name!r}")
    return replace(tool, timeout=wanted.timeout or tool.timeout)


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]
