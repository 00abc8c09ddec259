"""Stops a reply that repeats itself without end.

Text passes at once until it has been said three times in a row. More repeats are held back. If the
reply then goes on to something else, they were a refrain, and they are released.
"""

_REPEATS_SHOWN = 3
_SHORTEST_RUN = 12  # characters; "no, no, no" and "1000" are not held
_LONGEST_UNIT = 1000  # characters
_MOST_HELD = 120  # bytes of UTF-8, so that one limit fits English and Chinese
_TABLE_FACTOR = 8  # tables, rules and long numbers repeat for much longer than words do


class LoopGuard:
    """Texts are compared without their spaces and letter case."""

    def __init__(self, said: str = "") -> None:
        """`said` is the text that earlier attempts sent. Its repeats count too."""
        self._recent = "".join(said.lower().split())
        self._unit = _repeated_unit(self._recent)
        self._held = ""
        self._held_bytes = 0

    def feed(self, chunk: str) -> str:
        """The text to pass on."""
        shown = ""
        for character in chunk:
            if character.isspace():
                self._held += character if self._held else ""
                shown += "" if self._held else character
                continue
            folded = character.lower()[0]
            is_repeat = self._unit and folded == self._recent[-len(self._unit)]
            self._recent = self._recent[-_REPEATS_SHOWN * _LONGEST_UNIT :] + folded
            if not is_repeat:
                shown += self.flush() + character
                self._unit = _repeated_unit(self._recent)
                continue
            self._held += character
            self._held_bytes += len(character.encode())
            if self.is_looping():
                break
        return shown

    def is_looping(self, *, cut_off: bool = False) -> bool:
        """Whether the repeats are too many for a refrain. At the output limit, one more is."""
        most = len(self._unit.encode()) if cut_off else _most_held(self._unit)
        return self._held_bytes > most

    def flush(self) -> str:
        held, self._held, self._held_bytes = self._held, "", 0
        return held


def without_repeats(said: str) -> str:
    """The text with its closing repeats said once. A model that is shown a loop continues it."""
    extra = (_REPEATS_SHOWN - 1) * len(_repeated_unit("".join(said.lower().split())))
    places = [place for place, character in enumerate(said) if not character.isspace()]
    return said[: places[-extra]] if extra else said


def _repeated_unit(text: str) -> str:
    """The shortest text that `text` ends in three times or more, or "" if there is none."""
    ending, place = text[-_SHORTEST_RUN // 2 :], len(text)
    while (place := text.rfind(ending, -_LONGEST_UNIT, place - 1) + len(ending)) >= len(ending) > 0:
        period = len(text) - place
        run = max(_REPEATS_SHOWN * period, _SHORTEST_RUN)
        if run <= len(text) and text[-run:-period] == text[period - run :]:
            return text[-period:]
    return ""


def _most_held(unit: str) -> int:
    is_words = "|" not in unit and any(map(str.isalpha, unit))
    return max(len(unit.encode()), _MOST_HELD if is_words else _MOST_HELD * _TABLE_FACTOR)
