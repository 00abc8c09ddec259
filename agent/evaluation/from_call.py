"""Writes a stored call as a scenario. What the agent did goes in comments, and never in checks."""

import itertools
import json
import os
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from model_layer import Message

from ..config import Project
from ..conversation.assistant import MAX_TEXT_CHARACTERS, local_time
from ..conversation.conversation import UNKNOWN_RESULT
from ..conversation.pictures import NOTE
from ..errors import SetupError
from ..imports import import_object
from ..storage.schema import Step, TurnRecord
from ..storage.staff import audit_command
from ..storage.timeline import LONGEST_DETAIL, LONGEST_VALUE
from ..text import phrases
from ..text.formatting import one_line
from ..tools import RESERVED_NAMES, load_tool
from ..tools.injection import with_call_injected
from .scenario_runs import SCHEMA_ERRORS
from .stored_call import StoredCall

_HEADING = """\
# This file holds a visitor's data. Erasing the call, or its retention, does not reach it.
# It has no checks yet. The comments tell what the agent did, rightly or wrongly. Under a turn's
# `say`, write what it should do: `contains`, `not-contains`, `tool`, `arguments` and so on.
"""
_REFUSALS = (  # they come from nevermute, which gives them again if they still apply
    *SCHEMA_ERRORS,
    "Error: the tool was not run",
    "Error: the visitor cannot be asked",
    "Error: ValidationError",
)
_ARROW = " → "
_PICTURE_FACTS = re.compile(r"(; )?\d+ bytes, sha256 \w+$")
_WIDTH = 100


@dataclass
class _Entry:
    """An item of a YAML list."""

    keys: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """The comments above it. An entry with no keys is only comments."""
    lists: dict[str, list["_Entry"]] = field(default_factory=dict)
    notes_below: list[str] = field(default_factory=list)


async def export(call: StoredCall, project: Project, file: Path | None) -> tuple[Path, list[str]]:
    """Writes a new, private file. Returns it, and what the records lacked for it."""
    text, gaps = scenario_text(call, project)
    file = (file or Path()).expanduser()
    if file.is_dir():
        file /= re.sub(r"[^\w.-]+", "-", f"call-{call.id.removeprefix('call-'):.100}.yaml")
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as opened:
                await audit_command("export", call.id)
                opened.write(text)
        except BaseException:
            file.unlink()
            raise
    except FileExistsError:
        raise SetupError(f"{file} exists, and is left as it is; name a new FILE") from None
    except OSError as error:
        raise SetupError(f"cannot write {file}: {error.strerror}") from None
    return file, gaps


def scenario_text(call: StoredCall, project: Project) -> tuple[str, list[str]]:
    """The file's text, and what the records lacked for it."""
    scenario = (writer := _Writer(call, project)).scenario()
    lines = [f"project: {_yaml(project.id)}", "scenarios:", *_lines(scenario, "  ")]
    return _HEADING + "\n".join(lines) + "\n", writer.gaps


class _Writer:
    def __init__(self, call: StoredCall, project: Project) -> None:
        self.gaps: list[str] = []
        self._call, self._project = call, project
        self._pictures = _pictures_by_turn(call.history)
        self._answers = {each.turn: each.text for each in call.history if each.is_answer}
        self._conditions = _conditions(project)
        self._may_set_state = _tools_with_call(project)
        self._known_state: set[str] = set()
        self._first_state: dict[str, bool] = {}
        self._last_success: _Entry | None = None

    def scenario(self) -> _Entry:
        call, ticket = self._call, self._call.ticket
        earlier = [self._entry(turn, is_earlier=True) for turn in _joined(call.earlier_turns)]
        own = [self._entry(turn, is_earlier=False) for turn in _joined(call.turns)]
        if not any(each.keys and "agent" not in each.keys for each in own):
            raise SetupError(f"call {call.id!r} {_why_empty(call.turns)}")
        if earlier:
            earlier[0].notes.insert(0, "Earlier calls of the conversation, given as they went.")
            own[0].notes.insert(0, "The call itself begins here.")
        began = local_time(call.began, self._project.timezone or ticket.timezone)
        keys = {
            "name": f"call {call.id}",
            "channel": "telephone" if ticket.phone else "typed" if call.is_typed else "page",
            "time": f"{began:%Y-%m-%d %H:%M}",
            "browser-language": ticket.language,
            "context": ticket.context,
            "state": self._first_state,
        }
        keys = {name: value for name, value in keys.items() if value}
        return _Entry(keys, [*self._notes_on_state()], {"turns": earlier + own})

    def _notes_on_state(self) -> Iterator[str]:
        if self._known_state:
            yield "call.state is not recorded. `state` and `sets` follow from the tools that ran."
        for tool, name in self._conditions.items():
            if name not in self._known_state:
                yield f"{tool} is held back until `state`, or a result's `sets`, has {name}: true."

    def _entry(self, turn: TurnRecord, *, is_earlier: bool) -> _Entry:
        pictures = self._pictures.get(turn.id, [])
        if turn.unheard:
            return _Entry(notes=["The visitor spoke, but no recogniser gave their words."])
        if _describes_picture(turn):
            lost = "The visitor sent a picture. It is not stored; describe it under `pictures`."
            return _Entry(notes=[] if self._pictures else [lost])
        if not (turn.heard or turn.reply or pictures):
            return _Entry()
        said = {"say": (turn.heard or "")[:MAX_TEXT_CHARACTERS], "pictures": pictures}
        entry = _Entry({name: value for name, value in said.items() if value})
        is_asked = bool(entry.keys) and not is_earlier and self._was_answered(turn)
        results = [
            self._result(step, is_asked=is_asked) for step in turn.steps if step.stage == "tool"
        ]
        if results := [each for each in results if is_asked or each.keys]:
            entry.lists["results"] = results
        if not is_asked:
            entry.keys["agent"] = self._reply(turn)
            if turn.operator_text:
                entry.notes.append("A member of staff had the agent say this.")
            elif not turn.reply:
                entry.notes.append("The agent gave no reply: a person had the call, or more came.")
            return entry
        entry.notes_below += _what_happened(turn)
        if turn.interrupted:
            entry.keys["cut-after"] = len(self._reply(turn))
        elif _has_reply_of_tool(turn) and results[-1].keys:
            results[-1].keys["says"] = self._reply(turn)
        return entry

    def _was_answered(self, turn: TurnRecord) -> bool:
        """Whether the agent tried to. It also did if the visitor hung up while they waited."""
        if turn.reply or turn.failed or any(step.stage == "tool" for step in turn.steps):
            return True
        is_last = not any(each.heard and each.at > turn.at for each in self._call.turns)
        return is_last and (turn.interrupted or turn.is_partial)

    def _reply(self, turn: TurnRecord) -> str:
        """As the models had it later: without a filler or an apology, which they would copy."""
        if _has_reply_of_tool(turn) and turn.id in self._answers:
            return self._answers[turn.id]
        text = turn.reply or ""
        stock = (phrases.FILLER, phrases.APOLOGY) if turn.source != "agent" else ()
        for phrase, language in itertools.product(stock, self._project.languages):
            if (words := self._project.words_for(phrase, language)) in text:
                text = text.replace(words, "", 1).strip()
        return text

    def _result(self, step: Step, *, is_asked: bool) -> _Entry:
        arguments, result, is_whole = _tool_texts(step)
        if is_asked and (step.outcome == "proposed" or not step.why):
            self._note_condition_met(step.name)
        what = one_line(f"{step.name} {arguments}")
        if step.outcome == "proposed":
            return _Entry(notes=[f"It proposed {what}, and asked the visitor to agree."])
        if step.name in RESERVED_NAMES:
            return _Entry(notes=[f"It used {what}, which also runs in a test."])
        if step.why and (step.outcome == "ok" or result.startswith(_REFUSALS)):
            why = "it had just run" if step.outcome == "ok" else one_line(result)
            return _Entry(notes=[f"It called {what}, which was not run: {why}"])
        entry = _Entry({"tool": step.name})
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(arguments), dict) and parsed:
                entry.keys["arguments"] = parsed
        if step.outcome == "running":
            entry.notes.append("The call ended, or its agent died, before this tool returned.")
            result = UNKNOWN_RESULT
        elif not is_whole:
            self.gaps.append(
                f"only the start of a result of {one_line(step.name)} was stored; "
                "complete it where the file says INCOMPLETE"
            )
            entry.notes.append("INCOMPLETE: only the start of this result was stored.")
        entry.keys["fails" if step.outcome == "error" else "returns"] = result
        if is_asked and step.outcome == "ok" and step.name in self._may_set_state:
            self._last_success = entry
        return entry

    def _note_condition_met(self, tool: str) -> None:
        """The tool's `when` was true. The last tool that could set that is taken to have."""
        if (name := self._conditions.get(tool)) and name not in self._known_state:
            self._known_state.add(name)
            setter = self._last_success
            (setter.keys.setdefault("sets", {}) if setter else self._first_state)[name] = True


def _joined(turns: Sequence[TurnRecord]) -> list[TurnRecord]:
    """The turns as the history had them, with each reply in the turn of its question."""
    joined: list[TurnRecord] = []
    for turn in turns:
        if turn.source == "speech" and turn.confirmed is None and turn.interrupted:
            continue  # the listener took it back
        is_late_reply = turn.source == "agent" and turn.reply and _steps_of_reply(turn)
        if is_late_reply and joined and (asked := joined[-1]).heard:  # by a replacement agent
            kept = {"source": asked.source, "heard": asked.heard, "steps": asked.steps + turn.steps}
            joined[-1] = turn.model_copy(update=kept)
        else:
            joined.append(turn)
    return joined


def _steps_of_reply(turn: TurnRecord) -> list[Step]:
    return [step for step in turn.steps if step.stage in ("model", "tool")]


def _describes_picture(turn: TurnRecord) -> bool:
    has_words = turn.reply or turn.failed or turn.interrupted or turn.is_partial
    return turn.source == "agent" and not has_words and bool(_steps_of_reply(turn))


def _has_reply_of_tool(turn: TurnRecord) -> bool:
    """Whether a tool gave the reply, as with `call.say`: no model was asked after it."""
    steps = _steps_of_reply(turn)
    is_whole = turn.reply and not (turn.interrupted or turn.is_partial)
    has_proposal = any(step.outcome == "proposed" for step in steps)
    return bool(is_whole and steps and steps[-1].stage == "tool" and not has_proposal)


def _what_happened(turn: TurnRecord) -> Iterator[str]:
    if turn.reply:
        yield f"The agent said: {turn.reply}"
    if turn.interrupted:
        yield "The reply was interrupted."
    if turn.failed:
        yield "No voice could speak the reply." if turn.unspoken else "No model answered."
    if turn.unsupported_claim:
        yield "It claimed something that no tool did."


def _why_empty(turns: Sequence[TurnRecord]) -> str:
    asked = [turn for turn in turns if turn.source != "agent" and not turn.unheard]
    if asked and not any(turn.heard or turn.reply for turn in turns):
        return "has no stored words: transcripts were off, or its visitor was forgotten"
    return "has no turn in which the agent had to answer the visitor"


def _tool_texts(step: Step) -> tuple[str, str, bool]:
    """The arguments, the result, and whether that is whole. Older releases kept only `detail`."""
    if step.arguments is not None:
        return step.arguments, step.result or "", len(step.result or "") < LONGEST_VALUE
    detail = step.detail or ""
    end = detail.find(_ARROW)
    if detail.startswith(_ARROW, LONGEST_DETAIL):
        end = LONGEST_DETAIL
    with suppress(ValueError):  # the arguments may hold an arrow themselves
        end = json.JSONDecoder().raw_decode(detail)[1]
    result = detail[end:].partition(_ARROW)[2]
    return detail[:end], result, bool(detail) and len(result) < LONGEST_DETAIL


def _pictures_by_turn(history: Sequence[Message]) -> dict[str, list[str]]:
    """What each picture showed. One that came by itself belongs to the next question."""
    pictures, waiting = defaultdict[str, list[str]](list), list[str]()
    for message in (each for each in history if each.role == "user"):
        for note in NOTE.findall(message.text):
            shows, is_ours = _PICTURE_FACTS.subn("", note.removeprefix("[picture: ")[:-1])
            waiting += [shows or "not described"] if is_ours else []
        if waiting and message.turn:
            pictures[message.turn] += waiting
            waiting = []
    return pictures


def _conditions(project: Project) -> dict[str, str]:
    """For each tool with `when`, the name in `call.state` that it needs."""
    rules = {name: each for server in project.mcp for name, each in server.tools.items()}
    conditions = {name: each.when for name, each in rules.items() if each.when}
    return conditions | {load_tool(each).name: each.when for each in project.tools if each.when}


def _tools_with_call(project: Project) -> set[str]:
    functions = (import_object(each.function) for each in project.tools)
    return {each.__name__ for each in functions if with_call_injected(each) is not each}


def _lines(entry: _Entry, indent: str) -> Iterator[str]:
    yield from _comments(entry.notes, indent)
    for place, (name, value) in enumerate(entry.keys.items()):
        yield f"{indent}{' ' if place else '-'} {name}: {_yaml(value)}"
    for name, items in entry.lists.items():
        has_values = any(each.keys for each in items)
        if has_values:
            yield f"{indent}  {name}:"
        for each in items:
            yield from _lines(each, indent + ("    " if has_values else "  "))
    yield from _comments(entry.notes_below, f"{indent}  ")


def _comments(notes: Sequence[str], indent: str) -> Iterator[str]:
    for note in notes:
        for line in textwrap.wrap(one_line(note, sys.maxsize), _WIDTH - len(indent) - 2):
            yield f"{indent}# {line}"


class _Dumper(yaml.SafeDumper):
    """Quotes all text but plain keys, so that none is read back as a number."""

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"')

    def represent_object(self, values: Mapping[str, Any]) -> yaml.Node:
        node = self.represent_dict(values)
        for key, _ in node.value:
            key.style = None if key.value.isidentifier() else '"'
        return node


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(dict, _Dumper.represent_object)


def _yaml(value: Any) -> str:
    """The value on one line."""
    in_a_list = yaml.dump(
        [value],
        Dumper=_Dumper,
        width=sys.maxsize,
        default_flow_style=True,
        allow_unicode=True,
        sort_keys=False,
    )
    return in_a_list.strip()[1:-1]
