"""The few things that the agent says without a model."""

from model_layer.language import Language


class Phrase(dict[Language, str]):
    """The built-in words, by language. A project gives its own under `name`."""

    def __init__(self, name: str, **words: str) -> None:
        super().__init__(words)
        self.name = name


GREETING = Phrase("greeting", en="Hello! How can I help?", zh="你好！有什么可以帮你的？")
APOLOGY = Phrase(
    "apology",
    en="Sorry, I can't answer right now. Please try again.",
    zh="抱歉，我现在无法回答，请再试一次。",
)
NOT_HEARD = Phrase(
    "not-heard",
    en="Sorry, I didn't catch that. Could you say it again?",
    zh="抱歉，我没有听清，请再说一遍。",
)
TOO_LONG = Phrase(
    "too-long",
    en="Sorry, that message is too long. Please shorten it.",
    zh="抱歉，这条消息太长了，请缩短后再发。",
)
TOO_FAST = Phrase(
    "too-fast",
    en="Sorry, I left out some of those messages. Please send them more slowly.",
    zh="抱歉，消息太多，我漏掉了一些，请慢一点发送。",
)
LOST_YOU = Phrase(
    "lost-you",
    en="I lost the line for a moment. If you said something, please say it again.",
    zh="刚才线路中断了一下。如果你说了什么，请再说一遍。",
)
FILLER = Phrase("filler", en="One moment, please.", zh="请稍等。")
CHECK_IN = Phrase("check-in", en="Are you still there?", zh="你还在吗？")
GOODBYE = Phrase("goodbye", en="I'll end the call here. Goodbye!", zh="那我先挂断了，再见！")
TIME_UP = Phrase(
    "time-up",
    en="This call has reached its time limit. Goodbye!",
    zh="本次通话已到时间上限，再见！",
)
OVER_BUDGET = Phrase(
    "over-budget",
    en="I'm sorry, I have to end this call now. Please try again later. Goodbye!",
    zh="抱歉，本次通话需要结束了，请稍后再试。再见！",
)
HANDING_OVER = Phrase(
    "handing-over",
    en="I'll ask a member of staff to join. Please hold on.",
    zh="我为你转接人工，请稍候。",
)
NOBODY_CAME = Phrase(
    "nobody-came",
    en="Sorry, nobody is free right now. I'll go on helping you.",
    zh="抱歉，现在没有工作人员有空，我来继续为你服务。",
)
BACK_AGAIN = Phrase(
    "back-again",
    en="I'm back. Is there anything else I can help with?",
    zh="我回来了，还有什么可以帮你的吗？",
)
NO_AGENT = Phrase(
    "no-agent",
    en="Sorry, nobody can take your call right now. Please call again later.",
    zh="抱歉，现在无法接听你的电话，请稍后再拨。",
)
BAD_PICTURE = Phrase(
    "bad-picture",
    en="Sorry, I couldn't open that picture. Please send a JPEG or PNG under five megabytes.",
    zh="抱歉，我打不开这张图片，请发送五兆以内的图片。",
)
RECORDED = Phrase("recorded", en="This call is being recorded.", zh="本次通话将被录音。")

BY_NAME = {
    x.name: x for x in list(globals().values()) if isinstance(x, Phrase) and x is not GREETING
}
PREPARED = (APOLOGY, NOT_HEARD)
"""These are needed when providers are down, so they are synthesized in advance."""
FOR_TELEPHONES = (FILLER, NO_AGENT)
"""A web server plays these to a telephone that has no agent."""
