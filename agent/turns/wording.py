"""What the words of a transcript say about the turn. A recogniser's full stop says nothing."""

import re
from typing import Literal

from model_layer.language import HAN, words_of

from ..speech.transcripts import simplified

Completeness = Literal["complete", "unfinished", "unknown"]


def _any_of(phrases: str) -> str:
    """Patterns run over a text's words in lower case, with one space before each."""
    return f"(?:{re.sub(f'(?<=[{HAN}])(?=[{HAN}])', ' ', phrases)})"


_NUMBER = (
    r"(?:\d+|zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|double|triple"
    r"|(?:twen|thir|four|for|fif|six|seven|eigh|nine)(?:teen|ty)|hundred|thousand"
    r"|[零幺一二两三四五六七八九十百千万])"
)
_DANGLING = _any_of(
    r"the|a|an|and|or|but|because|if|my|your|our|their|of|to|than|um+|uh+|er+|i|i d|i m|i ll|we"
    r"|any|some|another|every|whether|also|and then|(?:there|it|that|what|where) s"
    r"|(?:i|i d|i would|we|we d|we would)(?: also| just)? (?:like|want|need)"
    r"|(?:i|we) (?:was|were) (?:thinking|wondering)|tell me|give me|let me|let me (?:see|think)"
    r"|(?:can|could|would|will|do|did) (?:you|i|we)(?: please| just| maybe)?"
    r"(?: (?:get|have|know|find|book|bring|take|make|buy|tell|give|show|help me find))?"
    r"|(?:know|tell me|ask|wonder) (?:what|when|where|who|how|which)"
    r"|(?:how much|how long|what time|what|when|where|why|how) (?:do|does|did|can|will)"
    r"(?: (?:the|your|my) \w+)?"
    r"|(?:hello|hi) please|和|跟|或者|还是|还有|但是|可是|因为|所以|而且|关于|除了"
    r"|然后|如果|就是|那个|这个|一个|一张|把|给|从|在|那个什么"
    r"|我想|我要|想要|帮我|请问|问一下|想知道|想问|想订|想买|我叫|我觉得|呃|额"
    r"|能不能|可不可以|要不要"
)
# These end a good question too, as in "where are you from", so they prove neither.
_MAY_DANGLE = re.compile(r" (?:for|from|about|with|in|on|at|by|is|are|was|like|的|是|去|到|了)$")
# Whole, though its last word would dangle anywhere else.
_WHOLE = re.compile(
    r" (?:who am i|(?:can|may) (?:i|we) (?:come|go|get) in|what(?: \w+){1,6} made (?:of|from)"
    r"|(?:what|where) (?:s|is|are|was) (?:it|this|that|you|they|the weather) (?:about|from|like)"
    r"|what(?: else)? (?:can|do|did) (?:you|i|we) (?:have|know|get|bring|buy|book)"
    r"|(?:how|where|when) (?:can|do|did) (?:you|i|we) (?:book|know))$"
)
_ENDS_IN_NUMBER = re.compile(rf"(?<! 星 期)(?<! 周) {_NUMBER}$")
_DICTATED = re.compile(rf"(?: {_NUMBER}){{3}}$|\d{{3}}(?<! (?:1\d|20)\d\d)$")
_VERB = (
    r"(?:can|could|would|will|should|may|do|does|did|is|are|was|were|have|has"
    r"|(?:isn|aren|don|doesn|didn|can|won) t)"
)
_ASKS_FIRST = re.compile(
    r"(?: (?:hi|hello|hey|so|and|but|ok|okay|well|oh|um|uh|sorry|please|excuse me))*"
    rf" (?:(?:what|when|where|who|whose|why|how|which)(?! (?:i|we|you|they|he|she) )|{_VERB}) "
)
_ASKS_LAST = re.compile(
    " "
    + _any_of(
        r"吗|(?<!^ 我 )呢|怎么 (?:样|办|走|去|说|用)|如何|多 (?:少|少钱|久|大|远|长时间)|什么"
        r"|什么 (?:时候|名字|意思|东西|地方)|哪(?: [里儿个些天])?|谁"
        r"|几 [点号个岁楼](?: 开门| 关门)?|(.) 不 \1|(?<=[^我还也都并] )没有"
    )
    + "(?: [啊呀])?$"
)
_ASKS_ANYWHERE = re.compile(r" (?:[什几哪谁怎多吗呢否]|(.) [不没] \1)")
# A request is a question too, once it has come to a word after which little can follow.
_WHOLE_REQUEST = re.compile(
    r"(?: (?:hi|hello|hey|so|now|ok|okay|please|just|(?:i|we) (?:d like|would like|want) to))*"
    r" (?:book|reserve|order|cancel|change|check|find|get|give|show|tell|send|call|remind|introduce"
    r"|describe|explain|recommend)(?: \w+)*"
    r" (?:yourself|please|thanks|thank you|tonight|today|tomorrow|[ap] ?m|o clock"
    r"|morning|afternoon|evening|weekend|(?:mon|tues|wednes|thurs|fri|satur|sun)day)$"
    + "|"
    + _any_of(
        r"(?: (?:你好|您好|那|请|麻烦|你|帮我|给我|我想|我要))*"
        r" (?:订|预订|预约|买|查|找|取消|介绍|推荐|讲|说|告诉我)(?: \w+)*"
        r" (?:自己|吧|谢谢|的(?: [^\W\d的一那这]){2,3})$"  # a noun closes its phrase
    )
)
_ONLY_REPORTS = re.compile(" " + _any_of("没什么|不知道|想知道|不清楚|忘了"))
_ACKNOWLEDGEMENT = _any_of(
    r"ok|okay|o k|yes|yeah|yep|yup|alright|all right|sure|i see|got it|gotcha|i understand"
    r"|understood|go on|go ahead|keep going|(?:that )?makes sense|exactly|of course|uh huh|aha|uh"
    r"|mhm+|m+|h+m+|m+hm+|um+|ah+|oh+|wow"
    r"|(?:that s |very |sounds )?(?:right|cool|nice|good|great|true|fine|perfect|interesting)"
    r"|[嗯恩哦噢喔啊呃唔对好是行哈哇]|[好是对] [的呀吧嘞]|嗯哼"
    r"|明白(?: 了)?|知道了|懂了|了解|可以|没错|不错|没问题|收到|这样|原来如此|继续|你说"
)
_MURMUR = re.compile(rf"(?!.*[不没别停等吗谁哪啥几换错慢快了一二两三四五六七八九十])[{HAN}]{{3,4}}")
_STOP = re.compile(r" (?:stop|wait|hold on|hang on|no|enough|停|等|别 说|不 对|不 是)(?= |$)")


def completeness(text: str) -> Completeness:
    text = text.rstrip()
    words, marked = _spaced(text), text.endswith(("?", "？"))
    last_sentence = re.split(r"[.!?。！？]\s+|[。！？]", text.rstrip(" .!?。！？"))[-1]
    last_words = _spaced(last_sentence)
    openings = [last_words, _spaced(last_sentence.rpartition(", ")[2])] if marked else [last_words]
    # A recogniser that writes no punctuation gives no mark either way.
    asks = (marked or text[-1:].isalnum()) and any(
        _ASKS_FIRST.match(opening) and len(opening.split()) >= 3 for opening in openings
    )
    if text.endswith(("...", "…", ",", "，", "-", "—", "、")):
        return "unfinished"
    if marked and _WHOLE.search(words):
        return "complete"
    if re.search(f" {_DANGLING}$", words) or _DICTATED.search(words):
        return "unfinished"
    if _ENDS_IN_NUMBER.search(words) and not (marked and asks):
        return "unfinished"
    if _WHOLE_REQUEST.match(last_words) and not _MAY_DANGLE.search(words):
        return "complete"
    if _MAY_DANGLE.search(words):
        return "unknown" if marked or words[-1] in "了的" else "unfinished"
    if not marked and _ONLY_REPORTS.search(last_words) and words[-1] != "吗":
        return "unknown"
    asks_in_chinese = marked and len(last_words.split()) >= 3 and _ASKS_ANYWHERE.search(last_words)
    return "complete" if asks or asks_in_chinese or _ASKS_LAST.search(words) else "unknown"


def is_acknowledgement(text: str) -> bool:
    words = _spaced(text)
    if words == " 啊" and text.rstrip().endswith(("?", "？")):  # "Huh?"
        return False
    return len(words.split()) <= 10 and bool(re.fullmatch(f"(?: {_ACKNOWLEDGEMENT})+", words))


def sounds_like_acknowledgement(text: str) -> bool:
    """Recognisers often get one character of a short Chinese murmur wrong."""
    words = _spaced(text).split()
    # One word of sense between two fillers, as in "好贵啊", is a remark and not a murmur.
    is_remark = len(words) == 3 and words[-1] in "啊呀哦"
    if is_acknowledgement(text) or is_remark or not _MURMUR.fullmatch("".join(words)):
        return is_acknowledgement(text)
    return any(is_acknowledgement("".join(words[:i] + words[i + 1 :])) for i in range(len(words)))


def stop_words(text: str) -> set[str]:
    return set(_STOP.findall(_spaced(text)))


def _spaced(text: str) -> str:
    return "".join(f" {word}" for word in words_of(simplified(text)))
