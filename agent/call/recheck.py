"""Sends one small request to each provider that has failed, and shares the result.

`cluster/rechecks.py` runs this module as a process, and logs its output.
"""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from livekit.agents.utils import http_context

from model_layer import Message, ModelError, Registry, Request
from model_layer.failover.health import ModelHealth
from model_layer.failover.limits import Limits, NoRoomError

from ..cluster import Cluster
from ..cluster.rechecks import is_due
from ..config import Config, Project, load_config
from ..conversation.single_model import SingleModel
from ..errors import SetupError
from ..speech_services.chain import Chain, Link
from ..speech_services.vendors import SpeechServices
from .speech_to_speech.model import added_to

log = logging.getLogger(__name__)

_QUESTION = Message.user("Reply with the one word OK.")
_SPEECH_SECONDS = 15


async def recheck(config: Config, cluster: Cluster) -> None:
    """A provider that several projects share is asked once, since it is then no longer due."""
    for project in config.projects.values():
        async with (
            aclosing(Registry(config.endpoints)) as registry,
            added_to(registry, project, config),
            aclosing(SpeechServices(project, config.endpoints, cluster)) as speech,
            asyncio.TaskGroup() as checks,
        ):
            call_health = cluster.call_health(project)
            for spec in project.call_policy.chain:
                health, model = call_health[spec], registry.resolve(spec)
                if is_due(health) and not (model.unusable or model.stateful):
                    limits = cluster.limits.get(spec.partition(":")[0])
                    request = partial(_ask, spec, registry, project)
                    checks.create_task(_check(spec, health, limits, request))
            chain: Chain[Any]
            for chain in (speech.recognisers, speech.voices):
                for link in chain.links:
                    if is_due(health := chain.health[link.spec]):
                        request = partial(_probe, chain, link)
                        checks.create_task(_check(link.spec, health, link.limits, request))


async def _check(
    spec: str, health: ModelHealth, limits: Limits | None, request: Callable[[], Awaitable[None]]
) -> None:
    try:
        async with health.probe_slot(), (limits or Limits()).slot():
            await request()
    except NoRoomError:  # another process is probing it, or calls need the provider
        return
    except Exception as error:
        if isinstance(error, ModelError) and error.retry_after:
            health.throttle(error.retry_after)
        health.note_failure(cause := str(error) or "no answer")
        log.info("probe of %s: %s", spec, cause)
    else:
        health.recover()
        log.info("%s is well again", spec)


async def _ask(spec: str, registry: Registry, project: Project) -> None:
    async with aclosing(SingleModel(spec, registry, project.policy.timeout)) as model:
        await model.ask(Request([_QUESTION], settings=project.settings))


async def _probe(chain: Chain[Any], link: Link[Any]) -> None:
    async with asyncio.timeout(_SPEECH_SECONDS), aclosing(chain.probe(link)) as items:
        async for _ in items:
            pass


async def _main() -> None:
    config = load_config()
    async with http_context.open(), aclosing(await Cluster.join(config)) as cluster:
        await recheck(config, cluster)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        asyncio.run(_main())
    except SetupError as problem:
        sys.exit(f"the failed providers cannot be checked again: {problem}")
