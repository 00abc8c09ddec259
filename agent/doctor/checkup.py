"""Runs all the checks concurrently, and returns the findings in a fixed order."""

import asyncio
from collections.abc import Awaitable
from contextlib import ExitStack

from ..config import Config, load_config, local_models
from ..errors import SetupError
from ..launcher.local_server import Scope, local_server, needs_local_server
from ..launcher.validation import check_imports
from ..paths import config_path
from .calls import check_calls
from .faces import check_faces
from .findings import Finding
from .models import check_chains, check_local_server
from .phone import check_phones
from .settings import check_settings
from .storage import check_stores
from .tools import check_tools
from .web_server import WebServer, check_worker_web_url


def checkup(project_id: str | None, site: WebServer, seconds: float) -> list[Finding]:
    """Check one project, or all if `project_id` is None. `seconds` is each request's timeout."""
    try:
        check_imports(config := load_config())
    except SetupError as error:
        return asyncio.run(_without_config(error, project_id or "1", site, seconds))
    scope = Scope(speech=True, project_id=config.project(project_id).id if project_id else None)
    names = scope.names(config) if needs_local_server(config, scope) else []
    with ExitStack() as stack:
        health_url = None
        if cached := list(filter(local_models.is_cached, names)):
            health_url = stack.enter_context(local_server(cached)).health_url
            config = load_config()  # now with the local server's address
        return asyncio.run(_with_config(config, scope, health_url, site, seconds))


async def _with_config(
    config: Config, scope: Scope, health_url: str | None, site: WebServer, seconds: float
) -> list[Finding]:
    projects = scope.projects(config)
    local = asyncio.create_task(check_local_server(health_url)) if health_url else None
    findings = await _run_concurrently(
        check_chains(config, projects, local, seconds),
        check_tools(projects, seconds),
        check_phones(projects, seconds),
        check_faces(projects),
        _check_system(projects[0].id, site, seconds),
    )
    return [*check_settings(config, projects), *([await local] if local else []), *findings]


async def _without_config(
    error: SetupError, project_id: str, site: WebServer, seconds: float
) -> list[Finding]:
    fix = f"correct that in {config_path()} or .env; docs/configuration.md lists every key"
    return [
        Finding("config", "FAIL", str(error), fix),
        Finding("models and tools", "skip", "not tried: only the config says which they are"),
        *await _check_system(project_id, site, seconds),
    ]


async def _check_system(project_id: str, site: WebServer, seconds: float) -> list[Finding]:
    return await _run_concurrently(
        check_calls(site, project_id, seconds), check_worker_web_url(seconds), check_stores(seconds)
    )


async def _run_concurrently(*checks: Awaitable[list[Finding]]) -> list[Finding]:
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]
