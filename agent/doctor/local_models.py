"""Serves the local models that are already here. Nothing is downloaded."""

from collections.abc import Iterator
from contextlib import contextmanager

from model_layer.network import client_for

from .. import local
from ..config import Config
from ..stack.local_host import Need, local_host, wants_host
from .findings import Finding, examine
from .remedies import is_hosted_here

_LOADING_SECONDS = 120


def is_missing(config: Config, spec: str) -> bool:
    return is_hosted_here(config, spec) and not local.is_cached(spec.removeprefix("local:"))


def is_spare_substitute(config: Config, spec: str) -> bool:
    """It is in a chain only in case the model that it stands in for cannot be downloaded."""
    chains = [project.policy.chain for project in config.projects.values()]
    originals = [name for name, m in local.CATALOG.items() if spec == f"local:{m.substitute}"]
    return is_missing(config, spec) and any(
        f"local:{name}" in chain and not local.is_cached(name)
        for name in originals
        for chain in chains
    )


@contextmanager
def cached_models_served(config: Config, need: Need) -> Iterator[str | None]:
    """Yields the host's health URL at once, or None if there is nothing to serve."""
    cached = list(filter(local.is_cached, need.names(config))) if wants_host(config, need) else []
    if not cached:
        yield None
        return
    with local_host(cached) as (health_url, _):
        yield health_url


async def check_host(health_url: str) -> Finding:
    async def loaded() -> str:
        async with client_for(health_url) as http:
            (await http.get(health_url)).raise_for_status()  # it answers once all are loaded
        return "their host starts"

    fix = "free some memory, and run `nevermute local` to see why they do not load"
    return await examine("local models", loaded(), seconds=_LOADING_SECONDS, fix=fix)
