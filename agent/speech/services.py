"""Builds LiveKit's OpenAI plugin for each link of a speech chain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import httpx2
import openai
from livekit.agents import APIConnectOptions, APIStatusError
from livekit.plugins import openai as plugin

from model_layer import Endpoint
from model_layer.language import Language
from model_layer.network import proxy_for, tls_context

from ..config import SpeechModel

ONE_TRY = APIConnectOptions(max_retry=0)  # the next link is the retry
DEADLINE_SECONDS = 15  # room for a local model on a busy machine

_DEFAULT_VOICE = "alloy"

Service = TypeVar("Service", covariant=True)
_Plugin = TypeVar("_Plugin")


@dataclass(frozen=True)
class Link(Generic[Service]):
    spec: str
    service: Service
    english_only: bool


class Services:
    """One call's speech clients. A link whose provider has no key is left out."""

    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        self._endpoints = endpoints
        self._clients: dict[str, openai.AsyncClient] = {}

    def recognisers(
        self, chain: Iterable[SpeechModel], language: Language | None
    ) -> list[Link[plugin.STT]]:
        return [
            self._link(
                model,
                plugin.STT(
                    model=model.name,
                    language=language or "en",
                    detect_language=language is None,
                    use_realtime=False,
                    client=self._client(model.provider),
                ),
            )
            for model in self._usable(chain)
        ]

    def voices(self, chain: Iterable[SpeechModel]) -> list[Link[plugin.TTS]]:
        return [
            self._link(
                model,
                plugin.TTS(
                    model=model.name,
                    voice=model.voice or _DEFAULT_VOICE,
                    response_format="pcm",
                    client=self._client(model.provider),
                ),
            )
            for model in self._usable(chain)
        ]

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _usable(self, chain: Iterable[SpeechModel]) -> list[SpeechModel]:
        return [model for model in chain if not self._endpoints[model.provider].key_problem]

    def _link(self, model: SpeechModel, service: _Plugin) -> Link[_Plugin]:
        return Link(model.spec, service, model.name in self._endpoints[model.provider].english_only)

    def _client(self, provider: str) -> openai.AsyncClient:
        # Left to itself, the plugin would send OPENAI_API_KEY to any base URL.
        if provider not in self._clients:
            endpoint = self._endpoints[provider]
            transport = httpx2.AsyncHTTPTransport(
                verify=tls_context(), proxy=proxy_for(endpoint.base_url)
            )
            self._clients[provider] = openai.AsyncClient(
                api_key=endpoint.key,
                base_url=endpoint.base_url,
                max_retries=0,
                http_client=httpx2.AsyncClient(transport=transport),
            )
        return self._clients[provider]


def cause_of(error: Exception) -> str:
    if isinstance(error, APIStatusError):
        return f"HTTP {error.status_code}: {error.message[:300]}"
    return getattr(error, "message", None) or f"no answer in {DEADLINE_SECONDS}s"
