"""What the words of a transcript say about the turn. A recogniser's full stop says nothing."""

import re
from typing import Literal

from model_layer.language import HAN, words_of

Completeness = Literal["question", "unfinished", "unknown"]

_NUMBER = (
    r"(?:\d+|zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|double"
    r"|[零幺一二两三四五六七八九十])"
)
# Patterns run over a text's words in lower case, with one space before each.
_DANGLING = re.compile(
    r" (?:the|a|an|and|or|but|because|if|my|your|our|their|of|to|than|um+|uh+|er+|i|i d|i m"
    r"|i d like|i want|i need|tell me|let me|let me (?:see|think)"
    r"|和|跟|或 者|还 是|还 有|但 是|可 是|因 为|所 以"
    r"|然 后|如 果|就 是|那 个|这 个|一 个|一 张|把|给|从|在"
    r"|我 想|我 要|帮 我|请 问|问 一 下|想 知 道|呃|额)$"
)
# These end a good question too, as in "where are you from", so they prove neither.
_MAY_DANGLE = re.compile(r" (?:for|from|about|with|in|on|at|by|is|are|was|like|的|是|去|到|了)$")
_ENDS_IN_NUMBER = re.compile(rf" {_NUMBER}$")
_ASKS_FIRST = re.compile(
    r"(?: (?:hi|hello|hey|so|and|ok|okay|well|sorry|please|excuse me))*"
    r" (?:what|when|where|who|whose|why|how|which|can|could|would|will|should|may|do|does|did|is"
    r"|are|was|were|have|has) "
)
_ASKS_LAST = re.compile(
    r" (?:吗|嗎|呢|怎 [么麼] (?:样|樣|办|走|去|说|用)|如 何"
    r"|多 (?:少|少 钱|久|大|远|长 时 间)|什 [么麼]"
    r"|什 么 时 候|哪(?: [里儿裡个些天])?|谁"
    r"|几 [点号个岁楼](?: 开 门| 关 门)?|(.) 不 \1|没 有)(?: [啊呀])?$"
)
_ACKNOWLEDGEMENT = re.compile(
    r"(?: (?:ok|okay|o k|yes|yeah|yep|yup|right|alright|all right|sure|i see|got it|go on|uh|huh"
    r"|m+h?m*|h+m+|um+|ah+|oh+|wow|cool|nice|good|great|true"
    r"|[嗯恩哦噢喔啊呃唔对對好是行哈]|[好是对對] [的啊呀吧嘞]"
    r"|明 白(?: 了)?|知 道 了|了 解|可 以|没 错|这 样))+"
)
_MURMUR = re.compile(rf"(?!.*[不没别停等吗一二两三四五六七八九十])[{HAN}]{{3,4}}")
_STOP = re.compile(r" (?:stop|wait|hold on|hang on|no|enough|停|等|别 说|不 对|不 是)(?= |$)")


def completeness(text: str) -> Completeness:
    words = _spaced(text)
    marked = text.rstrip().endswith(("?", "？"))
    last_sentence = _spaced(re.split(r"[.!?。！？]\s+|[。！？]", text.rstrip(" .!?。！？"))[-1])
    is_long = len(last_sentence.split()) >= 3
    # A recogniser that writes no punctuation gives no mark either way.
    asks = _ASKS_FIRST.match(last_sentence) and is_long and (marked or text[-1:].isalnum())
    if _DANGLING.search(words) or text.rstrip().endswith(("...", "…", ",", "，", "-", "、")):
        return "unfinished"
    if _ENDS_IN_NUMBER.search(words) and not (marked and asks):
        return "unfinished"
    if _MAY_DANGLE.search(words):
        return "unknown" if marked or words[-1] in "了的" else "unfinished"
    is_chinese_question = marked and is_long and re.search("[什几哪谁怎多吗呢否]", last_sentence)
    return "question" if asks or _ASKS_LAST.search(words) or is_chinese_question else "unknown"


def is_acknowledgement(text: str) -> bool:
    words = _spaced(text)
    return len(words.split()) <= 6 and bool(_ACKNOWLEDGEMENT.fullmatch(words))


def sounds_like_acknowledgement(text: str) -> bool:
    """Recognisers often get one character of a short Chinese murmur wrong."""
    words = words_of(text)
    if is_acknowledgement(text) or not _MURMUR.fullmatch("".join(words)):
        return is_acknowledgement(text)
    return any(is_acknowledgement("".join(words[:i] + words[i + 1 :])) for i in range(len(words)))


def stop_words(text: str) -> set[str]:
    return set(_STOP.findall(_spaced(text)))


def _spaced(text: str) -> str:
    return "".join(f" {word}" for word in words_of(text))
