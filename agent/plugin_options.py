"""Turns a plugin's options, as written in the config, into the arguments that its class takes."""

import inspect
import os
import re
import types
import typing
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from model_layer import SpecError

from . import logs

_VARIABLE = re.compile(r"\$\{\s*(\w+)\s*\}")


def arguments_for(factory: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Builds each option that is annotated as an object, and fills `${NAME}` from the environment.

    Raises `SpecError` for an unknown or missing option.
    """
    signature = inspect.signature(factory)
    try:
        signature.bind_partial(**options)  # first, so that a misspelling is named
        signature.bind(**options)
    except TypeError as error:
        raise SpecError(f"{error}; it takes {', '.join(signature.parameters)}") from None
    arguments = {}
    for name, value in options.items():
        try:
            arguments[name] = _built(value, _annotation(factory, signature.parameters.get(name)))
        except Exception as error:  # a class checks its own values
            raise SpecError(logs.redact(f"{name}: {' '.join(str(error).split())}")) from None
    return arguments


def _built(value: Any, annotation: Any) -> Any:
    kinds = _alternatives(annotation)
    classes = [kind for kind in kinds if inspect.isclass(kind) and kind is not Any]
    if isinstance(value, list):
        item = next((args[0] for kind in kinds if (args := typing.get_args(kind))), None)
        return [_built(each, item) for each in value]
    if isinstance(value, dict):
        objects = [kind for kind in classes if _is_built_from_options(kind)]
        if objects and not any(map(_is_mapping, kinds)):
            return objects[0](**arguments_for(objects[0], value))
        return {key: _built(each, None) for key, each in value.items()}
    if isinstance(value, str):
        value = _VARIABLE.sub(lambda found: _secret(found[1]), value)
    enums = [kind for kind in classes if issubclass(kind, Enum)]
    return enums[0](value) if enums and value is not None and type(value) not in classes else value


def _annotation(factory: Callable[..., Any], parameter: inspect.Parameter | None) -> Any:
    """Resolved one at a time, because a plugin may import some names only for type checkers."""
    if parameter is None or parameter.annotation is parameter.empty:
        return None
    function = factory.__init__ if inspect.isclass(factory) else factory
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return typing.get_type_hints(holder, getattr(function, "__globals__", {}))["it"]
    except NameError:
        return None


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _is_mapping(kind: Any) -> bool:
    origin = typing.get_origin(kind) or kind
    return inspect.isclass(origin) and issubclass(origin, Mapping)


def _is_built_from_options(kind: type) -> bool:
    """False for `str`, `None` and markers such as LiveKit's `NotGiven`."""
    return inspect.isfunction(inspect.getattr_static(kind, "__init__"))


def _secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise SpecError(f"{variable} is not set")
    logs.hide(value)
    return value
