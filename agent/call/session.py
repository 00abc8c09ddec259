"""Sets a session up to take turns: its ears, its voice, and when it yields the floor."""

import math
import sys

from livekit.agents import AgentSession, AgentStateChangedEvent, llm
from livekit.agents.voice.agent_session import SessionConnectOptions

from .. import phrases
from ..config import Project
from ..speech.activity import END_SECONDS, Likelihood
from ..speech.ears import Ears
from ..speech.phrasebook import Phrasebook
from ..speech.relay import Relay
from ..speech.services import Services
from ..speech.voice import Voice
from ..turns.detector import TurnDetector
from ..turns.floor import PATIENCE_SECONDS, Floor
from .journal import Journal
from .persona import Persona

_BARGE_IN_SECONDS = 0.15  # of voice, pauses the agent; the transcript then stops it, or does not
_RESUME_SECONDS = 1.2  # long enough for a backup recogniser to have answered
_ECHO_WARM_UP_SECONDS = 1.0  # no barge-in while the browser's echo canceller learns the room
_ECHOES_TOLERATED = 2


def make_session(
    project: Project,
    persona: Persona,
    model: llm.LLM[str],
    *,
    services: Services,
    phrasebook: Phrasebook,
    floor: Floor,
    journal: Journal,
    turns: TurnDetector,
    likelihood: Likelihood,
) -> AgentSession[None]:
    session = AgentSession[None](
        vad=(relay := Relay()),
        stt=Ears(
            project,
            services.recognisers,
            likelihood=likelihood,
            relay=relay,
            turns=turns,
            floor=floor,
            on_utterance=journal.note_utterance,
            on_wrong_guess=journal.note_wrong_guess,
            on_unheard=lambda: _ask_again(session, persona),
        ),
        llm=model,
        tts=Voice(services.voices, phrasebook, floor, lambda: persona.language),
        tts_text_transforms=None,
        use_tts_aligned_transcript=True,
        turn_handling={
            "turn_detection": turns,
            "endpointing": {"min_delay": END_SECONDS, "max_delay": PATIENCE_SECONDS},
            "preemptive_generation": {"preemptive_tts": True, "max_speech_duration": math.inf},
            "interruption": {
                "mode": "vad",  # left unsaid, it would use LiveKit's cloud
                "min_duration": _BARGE_IN_SECONDS,
                "false_interruption_timeout": _RESUME_SECONDS,
            },
        },
        aec_warmup_duration=_ECHO_WARM_UP_SECONDS,
        user_away_timeout=None,
        conn_options=SessionConnectOptions(max_unrecoverable_errors=sys.maxsize),
    )
    echoes = 0

    def on_echo() -> None:
        """On a loudspeaker the agent would pause for itself for ever, so only words stop it now."""
        nonlocal echoes
        if (echoes := echoes + 1) >= _ECHOES_TOLERATED:
            session.options.interruption["min_duration"] = math.inf

    @session.on("agent_state_changed")
    def on_state(event: AgentStateChangedEvent) -> None:
        floor.note_audible(event.new_state == "speaking")

    services.recognisers.report = journal.note_recognition
    services.voices.report = journal.note_synthesis
    floor.on_echo = on_echo
    floor.agent_is_replying = lambda: is_replying(session)
    return session


def is_replying(session: AgentSession[None]) -> bool:
    speech = session.current_speech
    return speech is not None and not (speech.interrupted or speech.done())


def _ask_again(session: AgentSession[None], persona: Persona) -> None:
    """Whatever was said may have been "stop", so a reply under way does not go on."""
    session.interrupt()
    persona.remark(phrases.NOT_HEARD)
