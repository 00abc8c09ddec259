"""Runs every check side by side, and gives the findings in a fixed order."""

import asyncio
from collections.abc import Awaitable

from ..config import Config, load_config
from ..config.file import config_path
from ..errors import SetupError
from ..stack.local_host import Need
from .calls import check_calls
from .chains import check_chains
from .findings import Finding
from .local_models import cached_models_served, check_host
from .settings import check_settings
from .site import Site
from .stores import check_stores
from .tools import check_tools
from .web import check_home


def checkup(project_id: str | None, site: Site, seconds: float) -> list[Finding]:
    """Of one project, or of all. `seconds` is the patience with each request."""
    try:
        config = load_config()
    except SetupError as error:
        return asyncio.run(_without_config(error, project_id or "1", site, seconds))
    need = Need(speech=True, project_id=config.project(project_id).id if project_id else None)
    with cached_models_served(config, need) as health_url:
        config = load_config() if health_url else config  # which now knows the host's address
        return asyncio.run(_with_config(config, need, health_url, site, seconds))


async def _with_config(
    config: Config, need: Need, health_url: str | None, site: Site, seconds: float
) -> list[Finding]:
    projects = need.projects(config)
    host = asyncio.create_task(check_host(health_url)) if health_url else None
    findings = await _side_by_side(
        check_chains(config, projects, host, seconds),
        check_tools(projects, seconds),
        _surroundings(projects[0].id, site, seconds),
    )
    return [*check_settings(config, projects), *([await host] if host else []), *findings]


async def _without_config(
    error: SetupError, project_id: str, site: Site, seconds: float
) -> list[Finding]:
    fix = f"correct that in {config_path()} or .env; docs/configuration.md lists every key"
    return [
        Finding("config", "FAIL", str(error), fix),
        Finding("models and tools", "skip", "not tried: only the config says which they are"),
        *await _surroundings(project_id, site, seconds),
    ]


async def _surroundings(project_id: str, site: Site, seconds: float) -> list[Finding]:
    return await _side_by_side(
        check_calls(site, project_id, seconds), check_home(seconds), check_stores(seconds)
    )


async def _side_by_side(*checks: Awaitable[list[Finding]]) -> list[Finding]:
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]
