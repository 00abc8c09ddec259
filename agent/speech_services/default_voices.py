"""The voice that each model speaks in when the config names none. It matches the face."""

from collections.abc import Mapping

from model_layer import Endpoint
from model_layer.language import Language

from ..config.defaults import Gender

Voices = Mapping[Gender, str]

OPENAI_REALTIME: Voices = {"woman": "marin", "man": "cedar"}
QWEN_OMNI: Voices = {"woman": "Tina", "man": "Raymond"}
# Two of OpenAI's first six voices, which compatible servers also accept.
OPENAI_COMPATIBLE: Voices = {"woman": "nova", "man": "onyx"}
# For Chinese text, the engine takes its Chinese voice of the same gender.
KOKORO: Voices = {"woman": "af_heart", "man": "am_michael"}

_COSYVOICE_V3: Voices = {"woman": "longanhuan", "man": "longanyang"}
_OTHER_DASHSCOPE_MODELS: Mapping[str, Voices] = {
    "cosyvoice-v1": {"woman": "longxiaochun", "man": "longshu"},
    "cosyvoice-v2": {"woman": "longxiaochun_v2", "man": "longshu_v2"},
    "qwen-audio-3.0-tts": {"woman": "longanlingxin", "man": "longanlufeng"},
}
_COSYVOICE_V3_FLASH_IN_BEIJING: Mapping[Language, Voices] = {
    "ja": {"woman": "loongtomoka_v3", "man": "loongtomoya_v3"},
    "ko": {"woman": "loongkyong_v3", "man": "loongjihun_v3"},
}
_SINGAPORE_HOSTS = ("dashscope-intl.", ".ap-southeast-1.")


def dashscope(model: str) -> Voices:
    """Its voices for Mandarin and English. A model refuses the voices of another."""
    found = (voices for name, voices in _OTHER_DASHSCOPE_MODELS.items() if model.startswith(name))
    return next(found, _COSYVOICE_V3)


def dashscope_by_language(model: str, endpoint: Endpoint) -> Mapping[Language, Voices]:
    """Its voices for other languages."""
    is_singapore = any(host in endpoint.base_url for host in _SINGAPORE_HOSTS)
    has_them = model.startswith("cosyvoice-v3-flash") and not is_singapore
    return _COSYVOICE_V3_FLASH_IN_BEIJING if has_them else {}
