"""Stand-ins for a recogniser, a model, a voice and a speech-to-speech model. They cost nothing.

They are fake services on loopback, with the delays below, and can be told to fail.
"""

from typing import Literal

from pydantic import BaseModel

RECOGNITION_SECONDS = 0.15
FIRST_TOKEN_SECONDS = 0.2
TOKEN_SECONDS = 0.02
SYNTHESIS_SECONDS = 0.15
FIRST_SOUND_SECONDS = 0.3
SLOW_SECONDS = 3.0
VOICE_HERTZ = 440
REALTIME_HERTZ = 660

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
Fault = Literal[
    "hang",  # no response and no error
    "fail",  # the response ends with the status `failed`
    "silent",  # the response completes with no audio
    "close",
    "expire",  # the error and the close of a session's time limit
    "stall",
    "close-mid-answer",
    "close-after-tool-call",
]


class Faults(BaseModel):
    """How the speech-to-speech stand-in fails."""

    fault: Fault | None = None
    once: bool = False
    """Whether the fault is only for the next response."""
    after_seconds: float = 1.0
    """The audio that is sent before a fault in mid-answer, or half the reply if that is less."""
    refusal: int | None = None
    """The HTTP status with which every handshake is refused."""
    session_seconds: float | None = None
    """The time limit of new sessions, in place of the vendor's."""


class Tally(BaseModel):
    requests: dict[Service, int] = {"stt": 0, "model": 0, "tts": 0}
    """All requests to the primary and the backup, including those that failed."""
    last_spoken: list[str] = []
