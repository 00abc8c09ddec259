"""Chinese text, with any English in it, to Kokoro's phonemes."""

import logging
import re
import unicodedata

import jieba
from pinyin_to_ipa import pinyin_to_ipa
from pypinyin import Style, lazy_pinyin

from model_layer.language import HAN

from ...paths import cache_dir
from . import english, spoken_form

jieba.setLogLevel(logging.ERROR)
jieba.dt.tmp_dir = cache_dir()  # Its default is a file that all users of the machine share.

_RUNS = re.compile(f"(?P<han>[{HAN}]+)|(?P<latin>[A-Za-z]+(?:[ '’-][A-Za-z]+)*)|.")
_PUNCTUATION = {"。": ". ", "、": ", "} | {mark: f"{mark} " for mark in ",.!?;:"}
# From IPA to Kokoro's symbols. Order matters: a whole tone contour is replaced before its parts.
_SYMBOLS = {
    "ʈʂ": "ꭧ",
    "ts": "ʦ",
    "tɕ": "ʨ",
    "˧˩˧": "↓",
    "˧˥": "↗",
    "˥˩": "↘",
    "˥": "→",
    "ɻ\u0329": "ɨ",
    "ɹ\u0329": "ɨ",
    "\u032f": "",
}


def phonemize(text: str) -> str:
    # NFKC turns full-width letters, digits and punctuation into ASCII.
    spelled_out = spoken_form.chinese(unicodedata.normalize("NFKC", text))
    phonemes = " ".join("".join(map(_run, _RUNS.finditer(spelled_out))).split())
    return re.sub(r" (?=[,.!?;:])", "", phonemes)


def _run(run: re.Match[str]) -> str:
    if run["han"]:
        return "".join(f"{_word(word)} " for word in jieba.cut(run["han"]))
    if run["latin"]:
        return f"{english.phonemize(run['latin'])} "
    return _PUNCTUATION.get(run[0], " ")


def _word(word: str) -> str:
    syllables = lazy_pinyin(word, Style.TONE3, errors="ignore", neutral_tone_with_five=True)
    phonemes = "".join(map(_syllable, syllables))
    for ipa, symbol in _SYMBOLS.items():
        phonemes = phonemes.replace(ipa, symbol)
    return phonemes


def _syllable(pinyin: str) -> str:
    try:
        return "".join(pinyin_to_ipa(pinyin)[0])
    except ValueError:  # A few rare characters have readings outside standard Mandarin.
        return ""
