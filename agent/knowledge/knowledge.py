"""Chooses the passages for a turn, and lets the model search for others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from model_layer import Message, Tool
from model_layer.language import Language, main_language
from model_layer.tokens import head

from ..errors import SetupError
from ..text.search import Index, implied_by, is_small_talk, questions_in
from .files import read_folder
from .passages import Passage, split

_MOST_PASSAGES = 8
_LANGUAGE_SHARE = 0.3  # the folder counts as written in a language from this share up
_NAMES: dict[Language, str] = {"zh": "Chinese", "en": "English"}
_QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


class Knowledge:
    def __init__(self, folder: Path) -> None:
        """Reads and indexes the folder, which blocks. Any thread may then use it."""
        files = read_folder(folder)
        self._all = [passage for name, text in files.items() for passage in split(name, text)]
        if not self._all:
            raise SetupError(
                f"the knowledge folder {folder} is empty; put text in .md, .markdown or .txt files"
            )
        self._index = Index((_title(passage), passage.text) for passage in self._all)
        sizes = Counter[Language | None]()
        for passage in self._all:
            sizes[main_language(passage.text)] += passage.tokens
        self._tokens = sizes.total()
        self._languages = [each for each in _NAMES if sizes[each] >= _LANGUAGE_SHARE * self._tokens]

    def passages(self, history: Sequence[Message], tokens: int) -> list[Passage]:
        """The passages for the visitor's last message, best first, within `tokens`."""
        questions = questions_in(history)
        if not questions or is_small_talk(questions[0]):
            return []
        if self._tokens <= tokens:
            # No search tool is offered, so the model must see whatever keywords cannot find.
            foreign = main_language(questions[0]) not in self._languages
            if foreign or not self._index.search(questions[:1]):
                return list(self._all)
        return self._best(questions, tokens) or self._best([implied_by(questions[0])], tokens)

    def search_tool(self, found: list[Passage], tokens: int) -> Tool | None:
        """The search tool, or None if the whole folder fits. It adds its results to `found`."""
        if self._tokens <= tokens:
            return None
        languages = [_NAMES[language] for language in self._languages or _NAMES]
        advice = (
            f"The files are in {' and '.join(languages)}, so write the query in "
            f"{' or '.join(languages)}, whatever language the visitor speaks."
        )

        async def search(arguments: dict[str, Any]) -> str:
            passages = self._best([arguments["query"]], tokens)
            found.extend([passage for passage in passages if passage not in found])
            return "\n\n".join(map(str, passages)) or f"Nothing matches. Try other words. {advice}"

        purpose = "Search the reference files by keywords, when you lack a fact for your answer."
        return Tool("search_knowledge", f"{purpose} {advice}", _QUERY, search)

    def _best(self, questions: Sequence[str], tokens: int) -> list[Passage]:
        chosen: list[Passage] = []
        for passage in dict.fromkeys(self._all[n] for n in self._index.search(questions)):
            if not chosen and passage.tokens > tokens:  # truncate the best; do not skip it
                room = tokens - replace(passage, text="").tokens
                passage = replace(passage, text=head(passage.text, max(0, room)))
            if passage.text and passage.tokens <= tokens:
                chosen.append(passage)
                tokens -= passage.tokens
        return chosen[:_MOST_PASSAGES]


def _title(passage: Passage) -> str:
    """The nearest heading, or else the file's name."""
    name, _, heading = passage.source.partition("#")
    return heading or name.rpartition(".")[0]
