"""Keyword search in Chinese and English, with SQLite FTS5, for passages and for tools."""

import itertools
import re
import sqlite3
import threading
import unicodedata
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence

from model_layer import Message
from model_layer.language import HAN

from .script import simplified

_RECENCY = (1.0, 0.4, 0.2)  # the weight of the last question, and of those before it
_CHARACTER_WEIGHT = 0.3  # a lone character is weak evidence, but 狗 and 票 are whole words
_WEAKEST = 0.25  # matches below this share of the best score are dropped
_LONGEST_QUESTION, _MOST_TERMS, _MOST_MATCHES = 2000, 64, 50
_MOST_SCORED = 3000  # in a large index, the commonest terms are left out to keep within this

_HAN_RUN = re.compile(f"[{HAN}]+")
_WORD = re.compile(rf"[^\W_{HAN}]+")
_CONTRACTION = re.compile(r"(?<=[a-z])(n['’]t|['’](s|m|d|re|ve|ll))\b")
_PLEASANTRY = re.compile(
    r"\b(good (morning|afternoon|evening|night)|how are you( doing)?( today)?|(very|so) much|a lot"
    r"|(nice|pleased) to meet you|see you( later)?|(got|get) it|have a \w+ day|never mind)\b"
    r"|[你您]好|(早上|上午|中午|下午|晚上)好|早安|晚安|[谢感多]谢|再见|拜拜|没问题|没事|辛苦|麻烦"
    r"|很高兴(认识|见到)|明白|知道|不客气|不好意思|对不起|非常|请问|可以|一下|告诉"
)
# These match nothing useful, but show that the visitor is asking something.
_ASKING = re.compile(
    r"\b(why|where|when|which|more|else|how (much|many)|go on)\b"
    r"|为什么|什么|怎么样?|多少|哪[里儿个些]?|继续|还有"
)
# A question word can imply a subject that the visitor does not name, as in "How much is it?".
_IMPLIED = [
    (re.compile(asked), subject)
    for asked, subject in (
        (r"\bhow much\b", "price cost"),
        (r"\bwhere\b|\bget (to you|there)\b", "address location"),
        (r"\bwhen\b", "hours"),
        (r"在哪|怎么[去走]", "地址 位置"),
    )
]
_STOP_WORDS = re.compile(
    r"a|about|all|am|an|and|any|are|as|at|be|but|by|bye|ca|can|cheers|cool|could|did|do|does|fine"
    r"|for|from|get|good|goodbye|great|had|has|have|he|hello|her|hey|hi|his|hm+|how|i|if|in|is|it"
    r"|its|just|know|like|me|my|nice|no|not|of|oh|ok|okay|on|or|our|perfect|please|really|right"
    r"|she|should|so|some|sorry|sure|tell|thank|thanks|that|the|their|them|then|there|these|they"
    r"|this|those|to|uh|um|us|very|want|was|we|well|were|what|who|will|with|wo|would|wow|yeah|yes"
    r"|you|your"
)
_STOP_CHARACTERS = frozenset(
    "的了吗呢吧啊呀哦嗯哈啦喂嗨我你您他她它们这那是在有没不好对行很太真棒也都就和请想要能会个谁"
)


TABLE = """CREATE VIRTUAL TABLE IF NOT EXISTS documents USING fts5
    (title, body, content='', tokenize='porter unicode61 remove_diacritics 2')"""


class Index:
    """A full-text index in memory. Any thread may search it."""

    def __init__(self, documents: Iterable[tuple[str, str]]) -> None:
        """Each document is a title and a body."""
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        with self._db:
            self._db.execute(TABLE)
            for position, (title, body) in enumerate(documents):
                add(self._db, position, title, body)

    def search(self, questions: Sequence[str]) -> list[int]:
        """The positions of matching documents, best first."""
        with self._lock:
            found = scores(self._db, questions)
        return sorted(found, key=lambda position: (-found[position], position))


def add(db: sqlite3.Connection, id: int, title: str, body: str) -> None:
    query = "INSERT INTO documents (rowid, title, body) VALUES (?, ?, ?)"
    db.execute(query, (id, _indexed(title), _indexed(body)))


def remove(db: sqlite3.Connection, id: int, title: str, body: str) -> None:
    """The table keeps no text, so it needs the same text that was added."""
    query = "INSERT INTO documents (documents, rowid, title, body) VALUES ('delete', ?, ?, ?)"
    db.execute(query, (id, _indexed(title), _indexed(body)))


def scores(db: sqlite3.Connection, questions: Sequence[str]) -> dict[int, float]:
    """The matching documents' scores, of about 1 for the best. `questions` is newest first."""
    totals = defaultdict[int, float](float)
    for question, weight in zip(questions, _RECENCY, strict=False):
        words, characters = _keywords(question)
        found = defaultdict(float, _matches(db, words))
        for id, score in _matches(db, characters):
            found[id] += score * _CHARACTER_WEIGHT
        # Normalise, or a long question would outweigh the short one that follows it.
        best = max(found.values(), default=0)
        for id, score in found.items():
            totals[id] += weight * score / best
    weakest = _WEAKEST * max(totals.values(), default=0)
    return {id: score for id, score in totals.items() if score >= weakest}


def _matches(db: sqlite3.Connection, terms: list[str]) -> list[tuple[int, float]]:
    # Terms hold only letters and digits, so they need no escaping.
    quoted = [f'"{term}"' for term in list(dict.fromkeys(terms))[:_MOST_TERMS]]
    counting = "SELECT count(*) FROM (SELECT 1 FROM documents WHERE documents MATCH ? LIMIT ?)"
    counts = {term: db.execute(counting, (term, _MOST_SCORED)).fetchone()[0] for term in quoted}
    rarest = sorted(filter(counts.__getitem__, quoted), key=counts.__getitem__)
    totals = itertools.accumulate(map(counts.__getitem__, rarest))
    if not (kept := [x for x, total in zip(rarest, totals, strict=True) if total <= _MOST_SCORED]):
        return []
    scoring = "SELECT rowid, -bm25(documents, 3, 1) AS score FROM documents WHERE documents MATCH ?"
    query = f"SELECT * FROM ({scoring} LIMIT {_MOST_SCORED}) ORDER BY score DESC LIMIT ?"
    return db.execute(query, (" OR ".join(kept), _MOST_MATCHES)).fetchall()


def implied_by(question: str) -> str:
    """Keywords for a question that has none of its own."""
    return " ".join(subject for asked, subject in _IMPLIED if asked.search(_folded(question)))


def questions_in(history: Sequence[Message]) -> list[str]:
    """The visitor's last few messages, newest first. Earlier small talk is left out."""
    said = [message.text for message in history if message.role == "user"][:-8:-1]
    return [*said[:1], *(text for text in said[1:] if not is_small_talk(text))][: len(_RECENCY)]


def has_keywords(text: str) -> bool:
    return any(_keywords(text))


def is_small_talk(text: str) -> bool:
    return not has_keywords(text) and not _ASKING.search(_folded(text[:_LONGEST_QUESTION]))


def _keywords(question: str) -> tuple[list[str], list[str]]:
    """Two lists: words and pairs of Chinese characters, and single Chinese characters."""
    text = _ASKING.sub(" ", _PLEASANTRY.sub(" ", _folded(question[:_LONGEST_QUESTION])))
    words = [word for word in _WORD.findall(text) if not _STOP_WORDS.fullmatch(word)]
    pairs = [pair for pair in _pairs(text) if not _STOP_CHARACTERS.issuperset(pair)]
    return words + pairs, [each for each in _characters(text) if each not in _STOP_CHARACTERS]


def _indexed(text: str) -> str:
    text = _folded(text)
    return " ".join([*_WORD.findall(text), *_pairs(text), *_characters(text)])


def _folded(text: str) -> str:
    return _CONTRACTION.sub("", simplified(unicodedata.normalize("NFKC", text)).casefold())


def _pairs(text: str) -> list[str]:
    return [run[n : n + 2] for run in _HAN_RUN.findall(text) for n in range(len(run) - 1)]


def _characters(text: str) -> str:
    return "".join(_HAN_RUN.findall(text))
