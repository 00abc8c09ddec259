"""Sends one small request to each model, recogniser and voice, and suggests fixes for failures."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from livekit.agents.utils import http_context

from model_layer import Endpoint, Message, ModelError, Registry, Request
from model_layer.errors import (
    AuthError,
    BadRequestError,
    ModelNotFoundError,
    QuotaError,
    RateLimitError,
)
from model_layer.network import client_for
from model_layer.request import SpokenQuestion

from ..call.speech_to_speech.items import NO_WORDS
from ..call.speech_to_speech.model import added_to
from ..config import Config, Project, SpeechModel, local_models
from ..config.local_models import folder_of
from ..config.settings import EmbeddingModel
from ..conversation.single_model import SingleModel
from ..errors import SetupError
from ..knowledge.embeddings import Embedder
from ..launcher.local_server import Scope, spare_substitutes
from ..speech_services.chain import Chain
from ..speech_services.interfaces import INPUT_SAMPLE_RATE
from ..speech_services.vendors import SpeechServices
from ..tools.definitions import load_tool
from .findings import CheckError, Finding, checking

_QUESTION = Message.user("Reply with the one word OK.")
_HEARS_SILENCE = Request(
    [Message.system("Whatever you hear, reply with the one word OK."), Message.user("Hi")],
    spoken=SpokenQuestion("Hi", bytes(INPUT_SAMPLE_RATE)),
)
_LOADING_SECONDS = 120


async def check_chains(
    config: Config, projects: Sequence[Project], local: Awaitable[Finding] | None, seconds: float
) -> list[Finding]:
    """`local` is the check of the local models' server, if one was started."""

    async def check(subject: str, spec: str, trial: Callable[[], Awaitable[str]]) -> Finding:
        if problem := config.key_problem(spec):
            return Finding(subject, "skip", f"not tried: {problem}")
        name, is_local = spec.removeprefix("local:"), _is_served_here(config, spec)
        if is_local and not local_models.is_cached(name):
            size = local_models.CATALOG[name].download_mb
            fix = "run `nevermute download`"
            return Finding(subject, "FAIL", f"not downloaded yet ({size} MB)", fix)
        if is_local and local and (await local).status != "ok":
            return Finding(subject, "skip", "not tried: the local models did not start")
        async with checking(subject, seconds, _suggest_fix(config, spec)) as found:
            try:
                found.detail = await trial()
            except ModelError as error:
                raise CheckError(str(error), _suggest_fix(config, spec, error)) from None
        return found

    links: dict[object, tuple[str, str, Callable[[], Awaitable[str]]]] = {}
    for project in projects:  # a model that several of them share is tried once
        for model in project.speech_to_speech:
            trial = partial(_try_model, config, project, model.spec, _HEARS_SILENCE, seconds)
            subject = _subject("speech-to-speech", model)
            links[subject, project.settings, repr(project.tools)] = subject, model.spec, trial
        for spec in project.policy.chain:
            trial = partial(_try_model, config, project, spec, Request([_QUESTION]), seconds)
            links[spec, project.settings, repr(project.tools)] = f"model {spec}", spec, trial
        if embeddings := project.embeddings:
            spec, trial = embeddings.spec, partial(_try_embeddings, embeddings)
            links[spec] = f"embeddings {spec}", spec, trial
        for job, chain in (("recogniser", project.stt), ("voice", project.tts)):
            for model in chain:
                trial = partial(try_speech, config, project, model, listens=job == "recogniser")
                links[job, repr(model)] = _subject(job, model), model.spec, trial
    names = Scope(speech=False).names(config) if config.hosts_local_models else []
    spares = {f"local:{name}" for name in spare_substitutes(names)}
    wanted = [
        (subject, spec, trial) for subject, spec, trial in links.values() if spec not in spares
    ]
    return await asyncio.gather(*(check(*each) for each in wanted))


def _subject(job: str, model: SpeechModel) -> str:
    return f"{job} {model.spec}" + (f" ({model.voice})" if model.voice else "")


async def _try_model(
    config: Config, project: Project, spec: str, request: Request, seconds: float
) -> str:
    # Send the project's settings and tools, because a model may reject either.
    settings = replace(project.settings, tool_choice="auto")
    request = replace(request, settings=settings, tools=list(map(load_tool, project.tools)))
    async with (
        aclosing(Registry(config.endpoints)) as registry,
        added_to(registry, project, config),
        aclosing(SingleModel(spec, registry, seconds)) as model,
    ):
        started = time.monotonic()
        reply = await model.ask(request)
    if reply.text.endswith(NO_WORDS):
        raise CheckError("it speaks with no transcript", "use a server that sends transcripts")
    if time.monotonic() - started > (timeout := project.policy.timeout):
        raise CheckError(
            f"it answers, but a call gives up on it after {timeout:g}s",
            "raise model.timeout, or choose a quicker model",
            "warn" if spec.startswith("local:") else "FAIL",  # other checks were using the CPU
        )
    return "answers"


async def _try_embeddings(model: EmbeddingModel) -> str:
    async with aclosing(Embedder(model)) as embedder:
        await embedder.embed(["Hello"])
    return "answers"


async def try_speech(config: Config, project: Project, model: SpeechModel, *, listens: bool) -> str:
    alone = project.model_copy(update={"stt": (), "tts": (), "stt" if listens else "tts": (model,)})
    async with http_context.open(), aclosing(SpeechServices(alone, config.endpoints)) as services:
        for error in services.left_out.values():
            raise SetupError(str(error))
        chain: Chain[Any] = services.recognisers if listens else services.voices
        async with aclosing(chain.probe(chain.links[0])) as items:
            async for _ in items:
                pass
    return "listens" if listens else "speaks"


async def check_local_server(health_url: str) -> Finding:
    fix = "free some memory, and run `nevermute local` to see why they do not load"
    async with checking("local models", _LOADING_SECONDS, fix) as found:
        async with client_for(health_url) as http:
            (await http.get(health_url)).raise_for_status()  # it answers when all models are loaded
        found.detail = "their host starts"
    return found


def _suggest_fix(config: Config, spec: str, error: ModelError | None = None) -> str:
    """The fix to suggest for a model that failed with `error`, or that did not answer if None."""
    provider, _, name = spec.partition(":")
    if _is_served_here(config, spec):
        if isinstance(error, ModelNotFoundError):
            return f"delete {folder_of(name)}, and run `nevermute download`"
        return "free some memory and processor time, or choose a smaller model"
    if (endpoint := config.endpoints.get(provider)) is None:
        return "check the plugin's own key and options, and that its service is reachable"
    return _for_provider(provider, endpoint, error)


def _is_served_here(config: Config, spec: str) -> bool:
    provider, _, name = spec.partition(":")
    return config.hosts_local_models and provider == "local" and name in local_models.CATALOG


def _for_provider(provider: str, endpoint: Endpoint, error: ModelError | None) -> str:
    address = f"providers.{provider}.base-url ({endpoint.base_url.partition('?')[0]})"
    match error:
        case QuotaError(is_relayed=True):
            return f"check the key and the credit that {provider} uses for this model's vendor"
        case AuthError() if endpoint.api_key_env:
            return f"set {endpoint.api_key_env} to a valid key; the environment wins over .env"
        case AuthError():
            return f"put a key in .env, and name its variable in providers.{provider}.api-key-env"
        case QuotaError():
            return f"add credit to the {provider} account, or raise its quota"
        case RateLimitError():
            return f"wait and try again; if it lasts, raise the {provider} account's rate limit"
        case ModelNotFoundError():
            return f"check the model's name, that the account may use it, and {address}"
        case BadRequestError():
            return "change or remove the setting that it refuses, or choose another model"
        case _:
            return f"check that the provider is up, {address}, and the proxy (HTTPS_PROXY)"
