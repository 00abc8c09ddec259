"""Reads the file of conversations that `nevermute test` runs."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ..config.schema import Section
from ..config.values import as_json
from ..conversation.assistant import MAX_TEXT_CHARACTERS
from ..errors import SetupError
from .checks import Checks
from .prompts import read_section

_Data = Annotated[dict[str, Any], AfterValidator(as_json)]


class Turn(Checks):
    say: str = Field(min_length=1, max_length=MAX_TEXT_CHARACTERS)

    @classmethod
    def expand(cls, written: Any) -> Any:
        return {"say": written} if isinstance(written, str) else written


class Scenario(Section):
    name: str = ""
    context: _Data = Field(default_factory=dict)
    tools: _Data = Field(default_factory=dict)
    """What each tool returns, in place of running."""
    checks: Checks = Checks()
    turns: list[Turn] = Field(min_length=1)


class Suite(Section):
    context: _Data = Field(default_factory=dict)
    tools: _Data = Field(default_factory=dict)
    checks: Checks = Checks()
    scenarios: list[Scenario] = Field(default_factory=list)

    @classmethod
    def expand(cls, written: Any) -> Any:
        return {"scenarios": written} if isinstance(written, list) else written


def read_suite(path: Path) -> Suite:
    """The file, with its shared context and tools copied into each scenario."""
    suite = read_section(path, Suite)
    if not suite.scenarios:
        raise SetupError(f"{path} holds no scenarios")
    scenarios = [
        each.model_copy(
            update={
                "name": each.name or each.turns[0].say,
                "context": suite.context | each.context,
                "tools": suite.tools | each.tools,
            }
        )
        for each in suite.scenarios
    ]
    return suite.model_copy(update={"scenarios": scenarios})
