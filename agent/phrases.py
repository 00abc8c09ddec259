"""The few things that the agent says without a model."""

from collections.abc import Mapping

from model_layer.language import Language

Phrase = Mapping[Language, str]

GREETING: Phrase = {"en": "Hello! How can I help?", "zh": "你好！有什么可以帮你的？"}
APOLOGY: Phrase = {
    "en": "Sorry, I can't answer right now. Please try again.",
    "zh": "抱歉，我现在无法回答，请再试一次。",
}
NOT_HEARD: Phrase = {
    "en": "Sorry, I didn't catch that. Could you say it again?",
    "zh": "抱歉，我没有听清，请再说一遍。",
}
TOO_LONG: Phrase = {
    "en": "Sorry, that message is too long. Please shorten it.",
    "zh": "抱歉，这条消息太长了，请缩短后再发。",
}
