"""Chooses and builds the client for each recogniser and voice in a project's config."""

import functools
import logging
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Literal

import httpx2
import openai
from livekit.agents import NOT_GIVEN
from livekit.plugins import openai as openai_plugin

from model_layer import Endpoint
from model_layer.failover.health import Health
from model_layer.failover.run import Run
from model_layer.network import proxy_for, tls_context
from model_layer.vendors import BUILT_IN

from ..cluster import Cluster
from ..config import Project, SpeechModel
from .chain import Chain, Link, Service, audio_of
from .dashscope import DashScopeRecogniser, DashScopeSynthesizer
from .interfaces import INPUT_SAMPLE_RATE, NoResultError, Recogniser, Synthesizer, Utterance
from .openai_realtime import RealtimeSynthesizer
from .plugin_session import StreamingRecogniser
from .plugins import PluginRecogniser, PluginSynthesizer, build_plugin, needs_each_language

log = logging.getLogger(__name__)

_DEFAULT_VOICE = "alloy"

Stage = Literal["stt", "tts"]


class SpeechServices:
    """One call's recognisers and voices. A link whose provider has no key is left out."""

    def __init__(
        self,
        project: Project,
        endpoints: Mapping[str, Endpoint],
        cluster: Cluster | None = None,
        report: Callable[[Stage, Run], None] = lambda *_: None,
    ) -> None:
        """`report` is called with each request when it ends."""
        self._project = project
        self._report = report
        self._endpoints = endpoints
        self._cluster = cluster
        self._clients: dict[str, openai.AsyncClient] = {}
        self.left_out: dict[str, Exception] = {}
        """Plugins that could not be built."""
        self.recognisers = self._chain("stt", project.stt, self._recogniser, _hear_silence)
        self.voices = self._chain("tts", project.tts, self._synthesizer, _say_one_word, 2)

    def warm(self) -> None:
        self.recognisers.warm()
        self.voices.warm()

    async def aclose(self) -> None:
        await self.recognisers.aclose()
        await self.voices.aclose()
        for client in self._clients.values():
            await client.close()

    def _chain(
        self,
        kind: Stage,
        chain: Iterable[SpeechModel],
        build: Callable[[SpeechModel], Service],
        probe: Callable[[Link[Service]], AsyncGenerator[object, None]],
        chunks_before_a_cut: int = 0,
    ) -> Chain[Service]:
        cluster = self._cluster
        links: list[Link[Service]] = []
        models: dict[str, SpeechModel] = {}
        for model in chain:
            if (endpoint := self._endpoints.get(model.provider)) and endpoint.key_problem:
                continue
            name = f"{model.spec}#{len(links) + 1}" if model.spec in models else model.spec
            limits = cluster.limits.get(model.provider) if cluster else None
            try:
                links.append(Link(name, build(model), model.language, limits=limits))
                models[name] = model
            except Exception as error:  # a plugin checks its own key and options
                self.left_out[name] = error
                log.error("leaving out %s: %s", name, error)
        health = None
        if cluster:
            health = Health(source=lambda name: cluster.speech_health(kind, models[name]))
        report = functools.partial(self._report, kind)
        return Chain(
            links, probe, health=health, report=report, chunks_before_a_cut=chunks_before_a_cut
        )

    def _recogniser(self, model: SpeechModel) -> Recogniser:
        language = self._project.language
        if model.is_plugin:
            built = build_plugin(model, self._project)
            return (StreamingRecogniser if built.capabilities.streaming else PluginRecogniser)(
                built
            )
        if self._is_dashscope(model):
            return DashScopeRecogniser(
                self._endpoints[model.provider],
                model.name,
                language=language,
                expected=list(self._project.languages),
                vocabulary=self._project.vocabulary,
                vocabulary_id=model.vocabulary_id,
            )
        plugin = openai_plugin.STT(
            model=model.name,
            language=language or "en",
            detect_language=language is None,
            prompt=", ".join(self._project.vocabulary) or NOT_GIVEN,
            use_realtime=False,
            client=self._client(model.provider),
        )
        return PluginRecogniser(plugin)

    def _synthesizer(self, model: SpeechModel) -> Synthesizer:
        if model.is_plugin:
            built, project = build_plugin(model, self._project), self._project
            return PluginSynthesizer(built, tells_language=needs_each_language(model, project))
        if model.name.startswith("gpt-realtime"):
            return RealtimeSynthesizer(
                self._endpoints[model.provider], model.name, voice=model.voice
            )
        if self._is_dashscope(model):
            return DashScopeSynthesizer(
                self._endpoints[model.provider], model.name, voice=model.voice
            )
        plugin = openai_plugin.TTS(
            model=model.name,
            voice=model.voice or _DEFAULT_VOICE,
            response_format=model.format,
            client=self._client(model.provider),
        )
        return PluginSynthesizer(plugin, model.sample_rate if model.format == "pcm" else None)

    def _is_dashscope(self, model: SpeechModel) -> bool:
        return self._endpoints[model.provider].dialect == BUILT_IN["dashscope"].dialect

    def _client(self, provider: str) -> openai.AsyncClient:
        # With its default client, the plugin would send OPENAI_API_KEY to any base URL.
        if provider not in self._clients:
            endpoint = self._endpoints[provider]
            transport = httpx2.AsyncHTTPTransport(
                verify=tls_context(), proxy=proxy_for(endpoint.base_url)
            )
            languages = {"X-Languages": ",".join(self._project.languages)}
            self._clients[provider] = openai.AsyncClient(
                api_key=endpoint.key,
                base_url=endpoint.base_url,
                default_headers=endpoint.extra_headers | (languages if provider == "local" else {}),
                max_retries=0,
                http_client=httpx2.AsyncClient(transport=transport),
            )
        return self._clients[provider]


async def _hear_silence(link: Link[Recogniser]) -> AsyncGenerator[str, None]:
    with suppress(NoResultError):
        await link.service.transcribe(Utterance.of(bytes(INPUT_SAMPLE_RATE)))
    yield ""


def _say_one_word(link: Link[Synthesizer]) -> AsyncGenerator[object, None]:
    return audio_of(link, "好。" if link.language == "zh" else "OK.")
