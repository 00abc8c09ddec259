"""What differs between OpenAI Realtime and Qwen-Omni."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from model_layer import Request, Tool
from model_layer.request import TOOL_CHOICES

from ...speech_services import default_voices
from ...speech_services.chain import SAMPLE_RATE
from ...speech_services.openai_realtime import REASONING_MODEL

Json = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    input_rate: int
    edits_history: bool
    """If not, each turn has a new session, with the history in its instructions."""
    voices: default_voices.Voices
    settings: Callable[[str, str, Request], Json]
    """The session's settings, for a model's name, a voice and a request."""


def dialect_of(model: str) -> Dialect:
    return _QWEN if model.lower().startswith("qwen") else _OPENAI


def _openai_settings(model: str, voice: str, request: Request) -> Json:
    pcm, choice = {"type": "audio/pcm", "rate": SAMPLE_RATE}, request.settings.tool_choice
    settings = {
        "type": "realtime",
        "output_modalities": ["audio"],
        "audio": {
            "input": {"format": pcm, "turn_detection": None},
            "output": {"format": pcm, "voice": voice},
        },
        "tools": [{"type": "function"} | _function(tool) for tool in request.tools],
        "tool_choice": choice if choice in TOOL_CHOICES else {"type": "function", "name": choice},
    }
    if not request.tools:
        settings["tool_choice"] = "auto"
    if REASONING_MODEL.match(model):
        effort = request.settings.reasoning
        settings["reasoning"] = {"effort": "minimal" if effort == "off" else effort}
    return settings


def _qwen_settings(_model: str, voice: str, request: Request) -> Json:
    tools = () if request.settings.tool_choice == "none" else request.tools
    return {
        "modalities": ["text", "audio"],
        "voice": voice,
        "input_audio_transcription": None,
        "turn_detection": None,
        "tools": [{"type": "function", "function": _function(tool)} for tool in tools],
    }


def _function(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


_OPENAI = Dialect(SAMPLE_RATE, True, default_voices.OPENAI_REALTIME, _openai_settings)
_QWEN = Dialect(16_000, False, default_voices.QWEN_OMNI, _qwen_settings)
