"""The one small request for each kind of link. A failed one raises `ModelError`."""

import time
from contextlib import aclosing
from dataclasses import replace

from model_layer import Message, Registry, Request

from ..config import Config, Project, SpeechModel
from ..config.imports import load_tool
from ..errors import SetupError
from ..speech.chain import Chain, Service
from ..speech.services import Services
from .findings import AilmentError
from .solo import Solo

_QUESTION = Message.user("Reply with the one word OK.")


async def try_model(project: Project, registry: Registry, spec: str, seconds: float) -> str:
    # With the project's settings and functions, since a model may refuse either.
    settings = replace(project.settings, tool_choice="auto")
    request = Request([_QUESTION], settings=settings, tools=list(map(load_tool, project.tools)))
    async with aclosing(Solo(spec, registry, seconds)) as model:
        started = time.monotonic()
        await model.ask(request)
    if time.monotonic() - started > (patience := project.policy.timeout):
        raise AilmentError(
            f"it answers, but a call gives up on it after {patience:g}s",
            "raise model.timeout, or choose a quicker model",
            "warn" if spec.startswith("local:") else "FAIL",  # it shared a processor with checks
        )
    return "answers"


async def try_recogniser(config: Config, project: Project, model: SpeechModel) -> str:
    async with aclosing(_services(config, replace(project, stt=(model,), tts=()))) as services:
        await _probe(services.recognisers)
    return "listens"


async def try_voice(config: Config, project: Project, model: SpeechModel) -> str:
    async with aclosing(_services(config, replace(project, stt=(), tts=(model,)))) as services:
        await _probe(services.voices)
    return "speaks"


async def _probe(chain: Chain[Service]) -> None:
    async with aclosing(chain.probe(chain.links[0])) as items:
        async for _ in items:
            pass


def _services(config: Config, project: Project) -> Services:
    services = Services(project, config.endpoints)
    for error in services.left_out.values():
        raise SetupError(str(error))
    return services
