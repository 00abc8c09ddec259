"""Brings `.env` into the environment, where child processes inherit it."""

import os
from pathlib import Path

from dotenv.parser import parse_stream

from ..errors import SetupError


def load_dotenv(path: Path = Path(".env")) -> None:
    """A variable that is already set wins, and an empty value counts as unset."""
    if not path.is_file():
        return
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    values: dict[str, str] = {}
    for line in lines:
        if line.error or (line.key and line.value is None) or "\0" in line.original.string:
            # The line itself is not shown, since it may hold a key.
            raise SetupError(f"{path}, line {line.original.line}: expected NAME=value in UTF-8")
        if line.key and line.value:
            values[line.key.strip().upper()] = line.value.strip()
    for name, value in values.items():
        if not setting(name):
            os.environ[name] = value


def setting(name: str) -> str:
    return os.environ.get(name, "").strip()
