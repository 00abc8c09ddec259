"""Sends one small request to each model, recogniser and voice."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from livekit.agents import utils

from model_layer import ModelError, Registry

from .. import local
from ..config import Config, Project
from .findings import AilmentError, Finding, examine
from .local_models import is_missing, is_spare_substitute
from .remedies import is_hosted_here, remedy
from .trials import try_model, try_recogniser, try_voice


@dataclass(frozen=True, slots=True)
class _Link:
    subject: str
    spec: str
    trial: Callable[[], Awaitable[str]]


async def check_chains(
    config: Config, projects: Sequence[Project], host: Awaitable[Finding] | None, seconds: float
) -> list[Finding]:
    """`host` is the check on the local models' host, if one was started."""
    async with utils.http_context.open(), aclosing(Registry(config.endpoints)) as registry:
        links: dict[object, _Link] = {}  # what several projects share is tried once
        for project in projects:
            links |= _links(config, project, registry, seconds)
        wanted = [link for link in links.values() if not is_spare_substitute(config, link.spec)]
        return await asyncio.gather(*(_check(config, link, host, seconds) for link in wanted))


def _links(
    config: Config, project: Project, registry: Registry, seconds: float
) -> dict[object, _Link]:
    links: dict[object, _Link] = {}
    for spec in project.policy.chain:
        trial = partial(try_model, project, registry, spec, seconds)
        links[spec, project.settings, project.tools] = _Link(f"model {spec}", spec, trial)
    for job, chain, attempt in (
        ("recogniser", project.stt, try_recogniser),
        ("voice", project.tts, try_voice),
    ):
        for model in chain:
            subject = f"{job} {model.spec}" + (f" ({model.voice})" if model.voice else "")
            trial = partial(attempt, config, project, model)
            links[job, repr(model)] = _Link(subject, model.spec, trial)
    return links


async def _check(
    config: Config, link: _Link, host: Awaitable[Finding] | None, seconds: float
) -> Finding:
    if problem := config.key_problem(link.spec):
        return Finding(link.subject, "skip", f"not tried: {problem}")
    if is_missing(config, link.spec):
        size = local.CATALOG[link.spec.removeprefix("local:")].download_mb
        fix = "run `nevermute download`"
        return Finding(link.subject, "FAIL", f"not downloaded yet ({size} MB)", fix)
    if host and is_hosted_here(config, link.spec) and (await host).status != "ok":
        return Finding(link.subject, "skip", "not tried: the local models did not start")

    async def trial() -> str:
        try:
            return await link.trial()
        except ModelError as error:
            raise AilmentError(str(error), remedy(config, link.spec, error)) from None

    return await examine(link.subject, trial(), seconds=seconds, fix=remedy(config, link.spec))
