"""Turns downloaded files in `raw` into what an engine loads, in `ready`, without PyTorch."""

from pathlib import Path

from ...config.local_models import LocalModel


def move_unchanged(model: LocalModel, raw: Path, ready: Path) -> None:
    """For a model that is published in the form that its engine reads."""
    for file in model.files:
        (raw / file).rename(ready / Path(file).name)
