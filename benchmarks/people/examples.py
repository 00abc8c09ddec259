"""Makes training examples for the end-of-turn model: whole turns, and turns that are cut off."""

import functools
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jieba
import jieba.posseg

from agent.listening.end_of_turn import tokens
from model_layer.language import Language

from .dataset import Dataset

# The data set's requests were typed, so they lack these spoken forms. All are model-written.
_SHORT_TURNS = {
    "en": "yes|no|okay|sure|hi|hello|thanks|thank you|bye|goodbye|stop|stop talking|never mind"
    "|yes please|no thanks|that's right|that's all|not really|pardon|sorry|say that again|go on"
    "|why|really|help|of course|I don't know|either is fine|the first one|not yet|good morning",
    "zh": "是|是的|不是|对|对的|不对|好|好的|好啊|行|可以|不可以|不行|要|不要|不用|不用了"
    "|有|没有|没有了|你好|您好|谢谢|再见|停|别说了|算了|没关系|就这样|再说一遍|继续|为什么|真的吗"
    "|我不知道|都可以|第一个|还没有|早上好|没听清|大声一点|慢一点|转人工",
}
_SHORT_ANSWERS = {
    "en": "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday|next week|tomorrow|two|three"
    "|four|five|six|ten|12|4|two people",
    "zh": "周一|周二|周三|周四|周五|周六|周日|星期六|星期天|周日上午|下周|今天|明天|后天|下午"
    "|晚上七点|三点半|两个|三位|四个人|两张|5号",
}
_OPENERS = {
    "en": "hi|hello|okay|yes|no|so|well|um|sorry|thanks|excuse me|actually",
    "zh": "你好|嗯|好的|不是|那个|对了|不好意思|请问",
}
_HESITATIONS = {
    "en": "um|uh|er|and um|and|but|so|or|because",
    "zh": "呃|嗯|那个|就是|然后|还有|但是",
}
_BEFORE_DIGITS = {
    "en": "|my number is|it is|call me on|the code is|my card is",
    "zh": "|我的电话是|号码是|手机号|订单号是",
}
_DIGITS = {
    "en": "zero one two three four five six seven eight nine",
    "zh": "零 幺 二 三 四 五 六 七 八 九",
}
_CALL_OPENERS = "okay|yes|yeah|oh|well|great|okay great|all right|oh okay|and|so|thank you|no|hi"
_CALL_CLOSERS = "please|thanks|thank you|thank you bye|for me|then|as well|if possible|too|though"
_INTERCHANGEABLE = (
    "north|south|east|west|centre|center",
    "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday",
    "two|three|four|five|six|seven|eight|2|12",
    "11:30|12:30|13:00|18:30|19:30|9:15|8:45|7 am|10 am|5 pm|4:30 pm|6 o'clock|nine thirty|noon",
    "cheap|expensive|moderate|small|large|quiet|nice",
    "Indian|Chinese|Italian|French|Thai|Mexican|British|vegetarian",
    "hotel|guesthouse|restaurant|museum|college|park|theatre|cinema|shop|clinic|hostel|bar",
)
_ALTERNATIVES = {word: group for group in _INTERCHANGEABLE for word in group.split("|")}
# Each {} is filled from `_SLOTS`, or with a word of that tag from jieba's dictionary.
_CHINESE_PATTERNS = (
    "{play} {title}|{play} {media} {title}|{play} {nr} 的 {title}|{go} {place}|{find} {place}"
    "|{find} 附近 的 {venue}|{find} {n}|{switch} {device}|把 {device} {switch}|{adjust} {setting}"
    "|{setting} {adjust} 一点|{set} {amount}|把 {setting} {set} {amount}|{device} {set} {amount}"
    "|{switch} {n} 模式|打电话 给 {nr}|我 叫 {nr}|{day} {hour}|{book} {day} {hour}"
)
_CHINESE_PLACES = "{ns} {venue}|{nz} {venue}|{ns} {n} {venue}|{nr} {venue}|{nz} {ns} 店|{ns}|{nz}"
_SLOTS = {
    "play": "播放|放一首|来一首|来首|我想听|想听|我要听|给我放|请播放|我想看|唱一首|换成|搜一下",
    "media": "歌曲|音乐|电影|电视剧|故事|专辑|节目|相声",
    "go": "导航到|导航去|带我去|我要去|我想去|去|送到|我在|我住在|打车去",
    "find": "搜索|查找|查一下|找一下|帮我找|查询",
    "switch": "打开|关闭|关掉|开启|启动|暂停|停止|关上",
    "device": "空调|电视|灯|窗帘|风扇|热水器|音乐|蓝牙|导航|车窗|闹钟|洗衣机|净化器|收音机",
    "adjust": "调高|调低|调大|调小|升高|降低|增大|减小|提高|加大",
    "setting": "温度|音量|亮度|风速|声音|风量|湿度|速度",
    "set": "设为|设置为|设定|设置|调到|调成|改成|定时|开到",
    "amount": "十六度|十八度|二十度|二十三度|二十五度|26度|二十七度|三档|最大|最小|半小时|十分钟",
    "book": "改到|约在|就定|我想约|那就",
    "day": "今天|明天|后天|下周一|下周三|这周五|周六|星期天|五月二号|下个月3号",
    "hour": "上午|下午|上午九点|中午十二点|下午三点|下午两点半|晚上8点|十点一刻|七点二十分",
    "venue": "广场|大厦|公园|酒店|宾馆|饭店|餐厅|超市|商场|医院|中学|小学|大学|小区|花园|中心|银行"
    "|车站|地铁站|机场|市场|公司|分店|店|路|街|馆|寺|村|镇|城|苑|楼|桥|园|厂|所|公寓|加油站",
}
# Model-written turns. A "/" marks each earlier place where the turn could also end.
_EVERYDAY_ENGLISH = Path(__file__).with_name("written-en.txt")
_EVERYDAY_CHINESE = Path(__file__).with_name("written-zh.txt")
_CLAUSE_END = re.compile(r"[，。！？,!?]")
_CHINESE_REPEATS, _EVERYDAY_REPEATS, _ORDER_REPEATS, _WRITTEN_TURNS = 2, 8, 6, 1000
_PATTERN_REPEATS, _CALL_TURNS = 3, 18_000
_WORDS_BETWEEN_PAUSES = 8
_ENDS_AT_A_MARK = 0.8  # the chance that a pause at a "/" is the end

Phrase = list[str]
"""A list of words. Chinese is split into words, not characters, so no cut falls inside a word."""


class Example(NamedTuple):
    words: list[str]
    was_asked: bool
    is_finished: bool


class Examples:
    def __init__(self, data: Dataset, *, with_orders: bool) -> None:
        orders = data.recordings() if with_orders else []
        self._english = [line.split() for line in data.requests("en")]
        self._orders = [order.text.split() for order in orders] * _ORDER_REPEATS
        self._order_endings = {word for order in orders for word in tokens(order.text)[-1:]}
        chinese = [turn for line in data.requests("zh") for turn in _turns_in(line)]
        chinese += _EVERYDAY_CHINESE.read_text("utf-8").split() * _EVERYDAY_REPEATS
        self._chinese = [_tagged(turn) for turn in chinese]
        self._calls = _EVERYDAY_ENGLISH.read_text("utf-8").splitlines()
        self._whole_turns = {tuple(tokens(line)) for line in (*data.requests("en"), *self._calls)}
        self._cut_orders = [order.before for order in orders] * _ORDER_REPEATS
        self._random = random.Random(0)

    def draw(self) -> list[Example]:
        """Return the examples for one pass over the data, cut at new random places."""
        found = [Example(tokens(text), False, False) for text in self._cut_orders]
        for phrase in self._english:  # a cut that is some other whole turn is skipped
            found += (
                example
                for example in self._from_request(phrase, "en")
                if example.is_finished or tuple(example.words) not in self._whole_turns
            )
        for phrase in self._orders:  # a cut after a word that ends some order may be whole: skip it
            found += (
                example
                for example in self._from_request(phrase, "en")
                if example.is_finished or self._order_endings.isdisjoint(example.words[-1:])
            )
        for tagged in self._chinese * _CHINESE_REPEATS:
            found += self._from_request(self._with_other_words(tagged), "zh")
        for _ in range(_WRITTEN_TURNS):
            found += [*self._written("en"), *self._written("zh")]
            for _ in range(_PATTERN_REPEATS):
                found += self._from_pattern()
        for _ in range(_CALL_TURNS):
            found += self._from_call()
        return [example for example in found if example.words]

    def _from_request(self, phrase: Phrase, language: Language) -> Iterator[Example]:
        chance = self._random.random
        was_asked = chance() < 0.4
        if is_answer := was_asked and chance() < 0.5:
            phrase = phrase[-self._random.randint(1, 4) :]  # its last words make a short answer
        opening = [self._any(_OPENERS[language])] if chance() < 0.1 else []
        if language == "en" and chance() < 0.05:
            opening = self._random.choice(self._english)
        yield _example(opening + phrase, was_asked, is_finished=True)
        if chance() < 0.05:
            kept = [
                *phrase[: self._random.randint(0, len(phrase))],
                self._any(_HESITATIONS[language]),
            ]
            yield _example(opening + kept, was_asked, is_finished=False)
        elif len(phrase) > 1 and (not is_answer or chance() < 0.4):
            kept = phrase[: self._random.randrange(1, len(phrase))]
            yield _example(opening + kept, was_asked, is_finished=False)

    def _written(self, language: Language) -> Iterator[Example]:
        was_asked = self._random.random() < 0.5
        yield _example([self._any(_SHORT_TURNS[language])], was_asked, is_finished=True)
        yield _example([self._any(_SHORT_ANSWERS[language])], True, is_finished=True)
        if language == "zh":
            words = _common_words()[self._random.choice(["n", "ns", "nr", "t"])]
            yield _example([self._random.choice(words)], True, is_finished=True)
            # With no question before it, a time or an amount seldom ends a Chinese sentence.
            opening = [
                word for word, _ in self._random.choice(self._chinese)[: self._random.randint(0, 3)]
            ]
            yield _example([*opening, self._any(_SHORT_ANSWERS["zh"])], False, is_finished=False)
        # A number that is dictated in groups, which is seldom over before its tenth digit.
        count, digits = self._random.randint(3, 12), _DIGITS[language].split()
        spelt = self._random.choices(digits, k=count)
        groups = ["0" * min(size := self._random.choice((3, 4, 12)), count)]
        groups += ["0" * min(size, count - at) for at in range(size, count, size)]
        dictated = [self._any(_BEFORE_DIGITS[language]), *self._random.choice((spelt, groups))]
        yield _example(dictated, was_asked, is_finished=count in (10, 11))

    def _from_call(self) -> Iterator[Example]:
        """A turn of a telephone call, which often joins a few short sentences."""
        chance = self._random.random
        opening = [self._any(_CALL_OPENERS)] if chance() < 0.4 else []
        if chance() < 0.3:
            opening += [self._random.choice(self._calls), "and" if chance() < 0.3 else ""]
        last = [
            self._any(_ALTERNATIVES.get(word, word)) if chance() < 0.5 else word
            for word in self._random.choice(self._calls).split()
        ]
        closing = [self._any(_CALL_CLOSERS)] if chance() < 0.2 else []
        was_asked = chance() < 0.7
        yield _example(opening + last + closing, was_asked, is_finished=True)
        cuts = [n for n in range(1, len(last)) if last[n - 1] != "/"]
        if chance() < len(cuts) / _WORDS_BETWEEN_PAUSES:
            cut = self._random.choice(cuts)
            is_finished = last[cut] == "/" and chance() < _ENDS_AT_A_MARK
            yield _example(opening + last[:cut], was_asked, is_finished=is_finished)

    def _from_pattern(self) -> Iterator[Example]:
        """A short Chinese command, or a place. Names and titles in them can be any words."""
        was_asked = self._random.random() < 0.6
        parts = [*map(self._filled, self._any(_CHINESE_PATTERNS).split())]
        yield _example(parts, was_asked, is_finished=True)
        yield _example(parts[: self._random.randrange(1, len(parts))], False, is_finished=False)
        if self._random.random() < 0.5:
            yield _example([self._filled("{place}")], True, is_finished=True)
        else:
            verb = self._filled(self._any("{play}|{go}|{find}|{set}|{book}"))
            yield _example([verb], True, is_finished=False)

    def _filled(self, part: str) -> str:
        if (slot := part.strip("{}")) == part:
            return part
        if slot == "place":
            return "".join(map(self._filled, self._any(_CHINESE_PLACES).split()))
        if slot == "title":
            tags = self._random.choices([*_common_words()], k=self._random.randint(1, 3))
            return "".join(self._random.choice(_common_words()[tag]) for tag in tags)
        if slot in _SLOTS:
            return self._any(_SLOTS[slot])
        return self._random.choice(_common_words()[slot])

    def _with_other_words(self, tagged: list[tuple[str, str]]) -> Phrase:
        """The Chinese requests are all about travel, so some nouns are swapped for any others."""
        return [
            self._random.choice(_common_words()[tag])
            if tag in _common_words() and len(word) > 1 and self._random.random() < 0.4
            else word
            for word, tag in tagged
        ]

    def _any(self, choices: str) -> str:
        return self._random.choice(choices.split("|"))


def _example(phrase: Phrase, was_asked: bool, *, is_finished: bool) -> Example:
    return Example(tokens(" ".join(phrase)), was_asked, is_finished)


def _turns_in(line: str) -> list[str]:
    """The line, and its last clause, which could be a turn of its own."""
    clauses = [part for part in _CLAUSE_END.split(line) if tokens(part)]
    return [line, *clauses[1:][-1:]]


def _tagged(line: str) -> list[tuple[str, str]]:
    """Words and their tags. jieba joins a number to its measure word, but people pause there."""
    return [
        (part, tag)
        for word, tag in jieba.posseg.cut(line)
        for part in (word if tag == "m" and word[0] in "几一两三" else [word])
        if tokens(part)
    ]


@functools.cache
def _common_words() -> dict[str, list[str]]:
    """Nouns, places, names and times from jieba's dictionary, by their tags."""
    words = defaultdict[str, list[str]](list)
    with jieba.get_dict_file() as file:
        for word, count, tag in (line.decode().split() for line in file):
            if tag in ("n", "ns", "nr", "nz", "t") and len(word) > 1 and int(count) >= 200:
                words[tag].append(word)
    return dict(words)
