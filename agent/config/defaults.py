"""The defaults for what the config file leaves out."""

import itertools

from . import local_models
from .environment import setting

NAME = "Nevermute"
CHECK_IN_SECONDS = 30.0
CALL_SECONDS = 3600.0
LOCAL_CHAT = "local:qwen2.5-1.5b"
RECOGNISER = "local:whisper-base"
ENGLISH_VOICE = "local:piper"  # several times quicker than the bilingual one
BILINGUAL_VOICE = "local:kokoro"
LOCAL_EMBEDDINGS = "local:minilm"
LOCAL_MODELS = (LOCAL_CHAT, RECOGNISER, ENGLISH_VOICE, BILINGUAL_VOICE, LOCAL_EMBEDDINGS)

_HOSTED_BY_KEY = {
    "DASHSCOPE_API_KEY": ("dashscope:qwen3.8-flash", "dashscope:qwen3.7-plus"),
    "OPENAI_API_KEY": ("openai:gpt-6-luna", "openai:gpt-5.4-mini"),
}
_HOSTED_EMBEDDINGS = {
    "dashscope": "dashscope:text-embedding-v4",
    "openai": "openai:text-embedding-3-small",
}


def model_chain() -> tuple[str, ...]:
    """Two hosted models if any key is set, from two vendors where possible; then the local one."""
    vendors = [models for key, models in _HOSTED_BY_KEY.items() if setting(key)]
    in_turn = itertools.chain.from_iterable(zip(*vendors, strict=True))
    return (*itertools.islice(in_turn, 2), LOCAL_CHAT)


def recognisers() -> tuple[str, ...]:
    return (*_hosted("dashscope:fun-asr-realtime", "openai:gpt-transcribe"), RECOGNISER)


def voices(language: str | None) -> tuple[str, ...]:
    own = {"zh": [BILINGUAL_VOICE], "en": [ENGLISH_VOICE]}.get(language or "")
    return (
        *_hosted("dashscope:cosyvoice-v3-flash", "openai:gpt-realtime-2.1-mini"),
        *(own or (ENGLISH_VOICE, BILINGUAL_VOICE)),
    )


def embeddings(primary: str, *, hosts_local_models: bool) -> str | None:
    """The local model, or else the primary's vendor, which is sent the passages anyway."""
    if hosts_local_models and local_models.installed():
        return LOCAL_EMBEDDINGS
    return _HOSTED_EMBEDDINGS.get(primary.partition(":")[0])


def _hosted(dashscope: str, openai: str) -> list[str]:
    """Those that have a key. OpenAI's is a default only where there are no local models."""
    uses_openai = setting("OPENAI_API_KEY") and not local_models.installed()
    return [dashscope] * bool(setting("DASHSCOPE_API_KEY")) + [openai] * bool(uses_openai)
