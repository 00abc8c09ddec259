"""Stand-ins for a recogniser, a model and a voice. They are fake services, and cost nothing.

They use OpenAI's protocol on loopback, have the delays below, and can be told to fail.
"""

from typing import Literal

from pydantic import BaseModel

RECOGNITION_SECONDS = 0.15
FIRST_TOKEN_SECONDS = 0.2
TOKEN_SECONDS = 0.02
SYNTHESIS_SECONDS = 0.15
SLOW_SECONDS = 3.0

DESCRIPTION = (
    f"recognition takes {RECOGNITION_SECONDS:g} s, the model {FIRST_TOKEN_SECONDS:g} s and then "
    f"{TOKEN_SECONDS:g} s a word, and the voice {SYNTHESIS_SECONDS:g} s"
)
REPLIES = {
    "en": "Of course, I am only a stand-in, but I will gladly help with that today. Ask away.",
    "zh": "当然可以，我只是一个测试用的替身，不过今天很乐意帮你处理这件事情。请讲吧。",
}

Service = Literal["stt", "model", "tts"]
Condition = Literal["heal", "break", "hang", "throttle", "slow"]


class Tally(BaseModel):
    requests: dict[Service, int] = {"stt": 0, "model": 0, "tts": 0}
    """All requests to the primary and the backup, including those that failed."""
    last_spoken: list[str] = []
