"""The defaults for what the config file leaves out.

`named` is the providers that a project uses already. A key in the environment never adds another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from model_layer.vendors import BUILT_IN

from . import local_models
from .providers import dashscope_region
from .settings import Look, SpeechModel

NAME = "Nevermute"
LOCAL_CHAT = "local:qwen2.5-1.5b"
RECOGNISER = "local:whisper-base"
ENGLISH_VOICE = "local:piper"  # several times quicker than the bilingual one
BILINGUAL_VOICE = "local:kokoro"
LOCAL_EMBEDDINGS = "local:minilm"
LOCAL_MODELS = (LOCAL_CHAT, RECOGNISER, ENGLISH_VOICE, BILINGUAL_VOICE, LOCAL_EMBEDDINGS)

Gender = Literal["woman", "man"]

# The default voice matches the face. The vendors' voices are named in `speech_services`.
GENDER_OF: Mapping[Look, Gender] = {"mei": "woman", "leo": "man", "amara": "woman"}


@dataclass(frozen=True, slots=True)
class _Vendor:
    chat: tuple[str, ...]
    recogniser: str
    voice: str
    embeddings: str


_DASHSCOPE = _Vendor(
    ("qwen3.8-flash", "qwen3.7-plus"),
    "fun-asr-realtime",
    "cosyvoice-v3-flash",
    "text-embedding-v4",
)
_OPENAI = _Vendor(
    ("gpt-6-luna", "gpt-5.4-mini"),
    "gpt-transcribe",
    "gpt-realtime-2.1-mini",
    "text-embedding-3-small",
)
OPENAI_VOICE = f"openai:{_OPENAI.voice}"
_DASHSCOPE_SPEECH_REGIONS = ("cn-beijing", "ap-southeast-1")
_VENDORS = {"dashscope": _DASHSCOPE, "openai": _OPENAI, "dashscope-intl": _DASHSCOPE}


def model_chain(named: Sequence[str], *, only_chats: bool) -> list[str]:
    """Two models of one vendor whose key is set, or else the local model.

    The local model follows those two only if there are no tools or documents to get wrong.
    """
    for provider in _with_keys([*named, *_VENDORS]):
        hosted = [f"{provider}:{name}" for name in _VENDORS[provider].chat]
        return [*hosted, LOCAL_CHAT] if only_chats else hosted
    return [LOCAL_CHAT]


def recognisers(named: Sequence[str]) -> list[str]:
    hosted = [f"{each}:{_VENDORS[each].recogniser}" for each in _speech_providers(named)]
    return [*hosted, RECOGNISER]


def voices(named: Sequence[str], language: str | None) -> list[str]:
    hosted = [f"{each}:{_VENDORS[each].voice}" for each in _speech_providers(named)]
    own = {"zh": [BILINGUAL_VOICE], "en": [ENGLISH_VOICE]}.get(language or "")
    return [*hosted, *(own or (ENGLISH_VOICE, BILINGUAL_VOICE))]


def with_piper_for(look: Look, voices: list[SpeechModel]) -> list[SpeechModel]:
    """Each of Piper's voices is a separate download, so a man's voice is another model."""
    unnamed = [each for each in voices if each.spec == "local:piper" and not each.voice]
    if GENDER_OF[look] == "woman":
        return voices
    matched = [replace(each, name="piper-john") if each in unnamed else each for each in voices]
    if local_models.is_cached("piper") and not local_models.is_cached("piper-john"):
        return matched + unnamed  # so that the agent can speak if the download fails
    return matched


def embeddings(primary: str, *, hosts_local_models: bool) -> str | None:
    """The local model, or else the primary's vendor, which is sent the passages anyway."""
    if hosts_local_models and local_models.installed():
        return LOCAL_EMBEDDINGS
    provider = primary.partition(":")[0]
    return f"{provider}:{_VENDORS[provider].embeddings}" if provider in _VENDORS else None


def _speech_providers(named: Sequence[str]) -> list[str]:
    is_left_out = {
        "openai": local_models.installed(),
        "dashscope": dashscope_region() not in _DASHSCOPE_SPEECH_REGIONS,
    }
    return [each for each in _with_keys(named) if not is_left_out.get(each)]


def _with_keys(providers: Sequence[str]) -> list[str]:
    return [each for each in dict.fromkeys(providers) if each in _VENDORS and BUILT_IN[each].key]
