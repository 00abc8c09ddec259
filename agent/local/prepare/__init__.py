"""Turns downloaded files in `raw` into what an engine loads, in `ready`, without PyTorch."""

from pathlib import Path

from ...config.local_models import LocalModel


def move_unchanged(model: LocalModel, raw: Path, ready: Path) -> None:
    for file in model.files:
        (raw / file).rename(ready / Path(file).name)
