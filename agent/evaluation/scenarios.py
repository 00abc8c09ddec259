"""Reads the file of conversations that `nevermute test` runs."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, Field, NaiveDatetime, StringConstraints, model_validator

from ..config.file import Loader, read_section
from ..config.values import AnyCase, LanguageCode, Many, Section
from ..conversation.assistant import MAX_TEXT_CHARACTERS
from ..errors import SetupError
from .checks import Checks, Judge

DEFAULT_RESULT = "Done."

_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+(e[+-][0-9]+)?)?")


class _Quoted(str):
    """It stays text, even if it looks like a number."""


class _Loader(Loader):
    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> Any:
        text = super().construct_scalar(node)
        return _Quoted(text) if isinstance(node, yaml.ScalarNode) and node.style else text


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    if isinstance(value, _Quoted):
        return str(value)
    literal = isinstance(value, str) and _LITERAL.fullmatch(value.lower())
    return json.loads(literal[0]) if literal else value


_Text = Annotated[str, StringConstraints(strip_whitespace=False)]
_Json = Annotated[Any, AfterValidator(_as_json)]
_JsonObject = Annotated[dict[_Text, Any], AfterValidator(_as_json)]


class ToolRun(Section):
    """What a tool does in place of running."""

    tool: str = Field(min_length=1)
    arguments: _JsonObject = Field(default_factory=dict)
    """They only choose among several results of one tool. They are not a check."""
    returns: _Json = DEFAULT_RESULT
    fails: _Text | None = None
    says: _Text = ""
    """As with `call.say`."""
    sets: _JsonObject = Field(default_factory=dict)
    """What it puts in `call.state`."""

    @model_validator(mode="after")
    def _one_result(self) -> Self:
        if self.model_fields_set >= {"returns", "fails"}:
            raise ValueError("give `returns` or `fails`, not both")
        return self

    @property
    def result(self) -> object:
        return self.returns if self.fails is None else self.fails


class Turn(Checks):
    key_for_text = "say"

    say: _Text = Field("", max_length=MAX_TEXT_CHARACTERS)
    pictures: Many[_Text] = ()
    """What each one shows. The model gets these words in its place."""
    results: list[ToolRun] = Field(default_factory=list)
    agent: _Text | None = None
    """The reply, if it is given. Then no model is asked."""
    cut_after: int | None = Field(None, ge=0)
    """The visitor interrupts after this many characters of the reply."""

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.is_asked and not (self.say.strip() or self.pictures):
            raise ValueError("a turn needs `say` or `agent`")
        if not self.is_asked and (any(self.judges()) or self.cut_after is not None):
            raise ValueError("no model is asked in a turn with `agent`; remove it, or the checks")
        return self

    @property
    def is_asked(self) -> bool:
        return self.agent is None


class _Shared(Section):
    """The keys that may be set for the file or for a scenario."""

    context: _JsonObject = Field(default_factory=dict)
    state: _JsonObject = Field(default_factory=dict)
    tools: _JsonObject = Field(default_factory=dict)
    """What each tool returns, in place of running."""
    checks: Checks = Checks()


class Scenario(_Shared):
    name: str = ""
    channel: AnyCase[Literal["page", "telephone", "typed"]] = "page"
    time: NaiveDatetime | None = None
    """The date and time that the model is told."""
    browser_language: LanguageCode | None = None
    turns: list[Turn] = Field(min_length=1)

    @model_validator(mode="after")
    def _asks_a_model(self) -> Self:
        if not self.asked_turns:
            raise ValueError("every turn has `agent`, so no model would be asked")
        return self

    @property
    def asked_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.is_asked]


class Suite(_Shared):
    key_for_list = "scenarios"

    project: str | None = None
    scenarios: list[Scenario] = Field(default_factory=list)

    def checks_for(self, scenario: Scenario, turn: Turn) -> dict[str, Judge]:
        levels = (self.checks, scenario.checks, turn)
        return {name: judge for checks in levels for name, judge in checks.judges()}


def read_suite(path: Path) -> Suite:
    """The file, with its shared context, state and tools copied into each scenario."""
    suite = read_section(path, Suite, partial(yaml.load, Loader=_Loader))
    if not suite.scenarios:
        raise SetupError(f"{path} holds no scenarios")
    scenarios = [
        each.model_copy(
            update={
                "name": each.name or each.asked_turns[0].say,
                "context": suite.context | each.context,
                "state": suite.state | each.state,
                "tools": suite.tools | each.tools,
            }
        )
        for each in suite.scenarios
    ]
    return suite.model_copy(update={"scenarios": scenarios})
