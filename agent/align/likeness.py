"""Whether an answer is like the primary's usual one, in length, language and choice of tool."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from .checks import Answer
from .sampling import Sample

MEASURES = LENGTH, LANGUAGE, TOOL_CHOICE = "length", "language", "tool choice"

_LENGTH_FACTOR = 2
_SLACK_WORDS = 5  # "Yes." and "Yes, we are open." are the same length to a listener


class Likeness:
    """The primary is held to its own usual answer too, which shows how much is mere chance."""

    def __init__(self, primary: Sequence[Sample], everyone: Sequence[Sample]) -> None:
        self._answers: defaultdict[str, list[Answer]] = defaultdict(list)
        for sample in primary:
            self._answers[sample.prompt].append(sample.answer)
        # Counted over all prompts, small talk would hide a backup that never calls a tool.
        self._about_tools = {sample.prompt for sample in everyone if sample.answer.tools}

    def marks(self, sample: Sample) -> dict[str, bool]:
        answer, usual, marks = sample.answer, self._answers[sample.prompt], {}
        if not answer.tools and (spoken := [each for each in usual if not each.tools]):
            marks[LENGTH] = _is_near(answer.words, statistics.median(x.words for x in spoken))
            marks[LANGUAGE] = answer.language == statistics.mode(x.language for x in spoken)
        if usual and sample.prompt in self._about_tools:
            marks[TOOL_CHOICE] = answer.tools == statistics.mode(each.tools for each in usual)
        return marks


def _is_near(words: float, usual: float) -> bool:
    shorter, longer = sorted((words, usual))
    return longer <= max(shorter * _LENGTH_FACTOR, shorter + _SLACK_WORDS)
