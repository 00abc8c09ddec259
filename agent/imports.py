"""Finds the tools and plugins that the config names by import path."""

import pkgutil
import sys
from typing import Any

from model_layer import SpecError, Tool

from .config.file import config_folder


def import_object(path: str) -> Any:
    """Imports `module:name` from an installed package, or from a file beside the config file."""
    if (folder := str(config_folder())) not in sys.path:
        sys.path.append(folder)
    try:
        found = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:  # a script may exit as it is imported
        raise SpecError(f"cannot import {path!r}: {cause_of(error)}") from None
    if not (callable(found) or isinstance(found, Tool)):
        raise SpecError(f"{path!r} is not a function or a class; write module:name")
    return found


def cause_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]
