"""Sets up a LiveKit session that leaves every decision about turns to our listener."""

import math
import sys
from typing import Any

from livekit.agents import AgentSession, llm, stt, tts
from livekit.agents.voice.agent_session import SessionConnectOptions


def make_session(
    transcripts: stt.STT[Any], model: llm.LLM[str], voice: tts.TTS[Any]
) -> AgentSession[None]:
    return AgentSession[None](
        vad=None,
        stt=transcripts,
        llm=model,
        tts=voice,
        tts_text_transforms=None,
        use_tts_aligned_transcript=True,
        turn_handling={
            "turn_detection": "stt",
            "endpointing": {"min_delay": 0},
            "preemptive_generation": {"preemptive_tts": True, "max_speech_duration": math.inf},
            # With no mode, it would use LiveKit's cloud.
            "interruption": {"mode": "vad", "resume_false_interruption": False},
        },
        aec_warmup_duration=None,
        user_away_timeout=None,
        conn_options=SessionConnectOptions(max_unrecoverable_errors=sys.maxsize),
    )


def is_replying(session: AgentSession[None]) -> bool:
    speech = session.current_speech
    return speech is not None and not (speech.interrupted or speech.done())
