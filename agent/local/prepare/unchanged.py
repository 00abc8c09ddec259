"""For a model that is published in the form that its engine reads."""

from pathlib import Path

from agent.local.catalog import LocalModel


def prepare(model: LocalModel, raw: Path, ready: Path) -> None:
    for file in model.files:
        (raw / file).rename(ready / Path(file).name)
