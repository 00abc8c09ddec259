"""`nevermute drill`: breaks a model on purpose, and shows what a visitor would get."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, Literal

import typer

from model_layer import (
    AllModelsFailedError,
    Attempt,
    Fault,
    Gateway,
    Message,
    Policy,
    Registry,
    Reply,
    Request,
    SpecError,
)
from model_layer.drills import DRILL_TOOL, FLAWS
from model_layer.language import Language

from ..config import Config, Project, load_config
from ..conversation.assistant import build_request
from ..conversation.typed_chat import checked_text
from ..errors import SetupError
from ..launcher.startup import running_project
from .converse import ProjectId
from .printing import show

_FAULTS = ("hang", "slow", "stall", "break", "429", "503", "401", "400")
_HEALTHY_TURNS = 3  # so that hedging learns the model's usual latency
_QUESTION: dict[Language, str] = {
    "en": "In two sentences, how can you help me?",
    "zh": "请用两句话说说你能帮我做什么。",
}

_Ask = Callable[[Gateway, Request], Awaitable[tuple[Reply, float]]]
"""Gives the reply, and the visitor's longest wait in seconds."""


def drill(
    project: ProjectId = None,
    chain: Annotated[
        Literal["speech-to-speech", "model", "stt", "tts"] | None,
        typer.Option(help="The chain to drill; by default the one that answers a call first."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The model to break; by default the first that has a key.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            help="hang, slow, stall, break or an HTTP status; by default a set of them. "
            f"For a reply that has gone wrong: {', '.join(FLAWS)}. Or all."
        ),
    ] = None,
    text: Annotated[str | None, typer.Option(help="What the visitor asks.")] = None,
) -> None:
    """Break a model in each way, and print who answered and the dead air. Requests are real."""
    chain = chain or _default_chain(project, model)
    every = (*_FAULTS, *FLAWS) if chain == "model" else _FAULTS
    names: list[str] = []
    for name in fault or _FAULTS:
        names += every if name.strip().lower() == "all" else [name]
    try:
        faults = [Fault.parse(name) for name in names]
    except ValueError as error:
        raise SetupError(str(error)) from None
    if chain != "model" and (flaws := [each for each in faults if each.kind in FLAWS]):
        raise SetupError(f"{flaws[0]} is a drill for chat models only; add `--chain model`")
    with running_project(project, speech=chain != "model") as (config, chosen):
        logging.getLogger("model_layer").setLevel(logging.CRITICAL)  # the report shows each failure
        question = checked_text(
            _QUESTION["zh" if chosen.language == "zh" else "en"] if text is None else text
        )
        request = build_request(chosen, [Message.user(question)])  # none of its tools can run
        if chain == "model":
            drilling = _drill_chat(config, chosen, model, faults, request)
        elif chain == "speech-to-speech":
            drilling = _drill_speech_to_speech(config, chosen, model, faults, request)
        else:
            from .drill_speech import drill_speech_chain

            drilling = drill_speech_chain(config, chosen, chain, model, faults, question)
        try:
            unanswered = asyncio.run(drilling)
        except SpecError as error:
            raise SetupError(str(error)) from None
    if unanswered:
        raise SetupError(f"{unanswered} of {len(faults)} drills went unanswered")


def _default_chain(
    project_id: str | None, target: str | None
) -> Literal["speech-to-speech", "model"]:
    config = load_config()
    speakers = _speakers(config, config.project(project_id))
    return "speech-to-speech" if speakers and target in (None, *speakers) else "model"


def _speakers(config: Config, project: Project) -> list[str]:
    return config.with_keys(each.spec for each in project.speech_to_speech)


async def _drill_chat(
    config: Config, project: Project, target: str | None, faults: list[Fault], request: Request
) -> int:
    async def ask(gateway: Gateway, request: Request) -> tuple[Reply, float]:
        reply = await gateway.complete(request)
        return reply, max(reply.timings.first_text or 0, reply.timings.longest_gap)

    target = target or config.with_keys(project.policy.chain)[0]
    async with aclosing(Registry(config.endpoints)) as registry:
        return await _drill_models(project.policy, registry, target, faults, request, ask)


async def _drill_speech_to_speech(
    config: Config, project: Project, target: str | None, faults: list[Fault], request: Request
) -> int:
    from ..call.speech_to_speech.model import added_to  # LiveKit is slow to import
    from .drill_speech import asking_aloud

    if not (speakers := _speakers(config, project)):
        raise SetupError(f"project {project.id} has no speech-to-speech model with a key")
    if (target := target or speakers[0]) not in speakers:
        raise SetupError(f"{target} is not in the chain ({', '.join(speakers)})")
    async with (
        aclosing(Registry(config.endpoints)) as registry,
        added_to(registry, project, config),
        asking_aloud(config, project, request.messages[-1].text) as ask,
    ):
        return await _drill_models(project.call_policy, registry, target, faults, request, ask)


async def _drill_models(
    policy: Policy,
    registry: Registry,
    target: str,
    faults: list[Fault],
    request: Request,
    ask: _Ask,
) -> int:
    async with Gateway(policy, registry) as healthy:
        healthy.drill(target, None)  # raises if the model is not in the chain
        show(f"Drilling {target} in {' -> '.join(policy.chain)}\n\n")
        for _ in range(_HEALTHY_TURNS):
            if not await _report("healthy", ask(healthy, request)):
                raise SetupError("the chain does not answer even with no fault")
    unanswered = 0
    for fault in faults:
        health = healthy.health.latency_only()  # forget the earlier faults' failures
        async with Gateway(policy, registry, health=health) as gateway:
            gateway.drill(target, fault)
            tools = [DRILL_TOOL] if fault.kind.endswith("_call") else []
            unanswered += not await _report(str(fault), ask(gateway, replace(request, tools=tools)))
    return unanswered


async def _report(label: str, answer: Awaitable[tuple[Reply, float]]) -> bool:
    try:
        reply, dead_air = await answer
    except AllModelsFailedError as error:
        ended = max(attempt.started + attempt.duration for attempt in error.attempts)
        show(f"{label:8} NO ANSWER after {ended:.2f}s\n{_chain(error.attempts)}")
        return False
    show(f"{label:8} answered by {reply.model}, dead air {dead_air:.2f}s\n")
    if label != "healthy" or len(reply.attempts) > 1:
        show(_chain(reply.attempts))
    return True


def _chain(attempts: Sequence[Attempt]) -> str:
    return "".join(
        f"{'':10}{each.started:5.2f}s  {each.model}  {each.outcome}"
        + (f": {each.error}\n" if each.error else "\n")
        for each in attempts
    )
