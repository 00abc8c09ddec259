"""A model's window and price, from its profile or else from genai-prices."""

import re
from contextlib import suppress

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from ..dialects import Dialect
from ..endpoints import Endpoint, Profile
from ..usage import AudioUsage, Usage

_OPEN_WEIGHTS = re.compile(r"/|\.gguf|\d+b\b|r1\b|qw[eq]|think|reason", re.IGNORECASE)
"""A repository, a file, a size or a word for reasoning, in a model's name."""


class ModelInfo:
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        own, shared = (endpoint.models.get(key, Profile()) for key in (name, "*"))
        self._price = own.price or shared.price
        self.images = shared.images if own.images is None else own.images
        self.calls_tools = (shared.tools if own.tools is None else own.tools) is not False
        thinks = (own.starts_in_thought, shared.starts_in_thought)
        usual = None if _may_start_in_thought(endpoint.dialect, name) else False
        self.starts_in_thought = next((each for each in thinks if each is not None), usual)
        self._listed = None
        if vendor := endpoint.dialect.listed_as:
            with suppress(LookupError):
                self._listed = get_snapshot().find_provider_model(name, None, vendor, None)
        listed_window = self._listed[1].context_window if self._listed else None
        self.context_window = own.context_window or shared.context_window or listed_window

    def cost(self, usage: Usage) -> float | None:
        if self._price:
            return self._price.of(usage)
        if not self._listed or usage.input_tokens is None or usage.output_tokens is None:
            return None
        vendor, model = self._listed
        audio = usage if isinstance(usage, AudioUsage) else AudioUsage()
        try:
            counts = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens or 0,
                cache_write_tokens=usage.cache_write_tokens or 0,
                input_audio_tokens=audio.input_audio_tokens,
                output_audio_tokens=audio.output_audio_tokens,
                cache_audio_read_tokens=audio.cached_audio_tokens,
            )
            return float(model.calc_price(counts, vendor).total_price)
        except ValueError:  # the provider's counts contradict each other
            return None


def _may_start_in_thought(dialect: Dialect, name: str) -> bool:
    """Hosted vendors send thoughts apart. An unknown server is judged by the model's name."""
    return dialect.is_self_hosted or (dialect == Dialect() and bool(_OPEN_WEIGHTS.search(name)))
