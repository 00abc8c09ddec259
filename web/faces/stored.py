"""Keeps the files that are prepared for faces."""

import secrets
from pathlib import Path

from agent.paths import data_dir


def folder() -> Path:
    return data_dir() / "faces"


def store(file: Path, content: bytes) -> None:
    """Another server that shares the folder never sees half a file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(f".{secrets.token_hex(4)}.partial")
    partial.write_bytes(content)
    partial.replace(file)
