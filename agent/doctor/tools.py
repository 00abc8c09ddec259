"""Checks the projects' tools, MCP servers and knowledge folders. No tool is run."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from model_layer import SpecError

from ..config import Project
from ..config.settings import McpServer, ToolRules
from ..errors import SetupError
from ..knowledge import Knowledge
from ..text.formatting import counted
from ..tools import mcp_client
from ..tools.definitions import portable, with_rules
from ..tools.toolbox import unmatched_rules
from .findings import CheckError, Finding, checked


async def check_tools(projects: Sequence[Project], seconds: float) -> list[Finding]:
    functions = dict.fromkeys(tool.function for project in projects for tool in project.tools)
    servers = {x.model_dump_json(): x for project in projects for x in project.mcp}.values()
    folders = dict.fromkeys((x.knowledge, tuple(x.languages)) for x in projects if x.knowledge)
    # Loading the config has already checked each function.
    loaded = [Finding(f"tool {path}", "ok", "loads") for path in functions]
    reached = await asyncio.gather(*(_check_server(server, seconds) for server in servers))
    return loaded + reached + [each for x in folders for each in await _check_knowledge(*x)]


async def _check_server(server: McpServer, seconds: float) -> Finding:
    if server.url:
        fix = f"check that it is running, its url, and {server.api_key_env or 'api-key-env'}"
    else:
        fix = f"run its command in {server.cwd} to see why; it gets only the variables under `env`"
    return await checked(f"MCP server {server.label}", seconds, fix, _try_mcp(server))


async def _try_mcp(server: McpServer) -> str:
    try:
        async with mcp_client.connect(server) as session:
            tools = await session.tools()
    except Exception as error:
        raise SetupError(mcp_client.cause_of(error)) from None
    if problem := unmatched_rules(server, tools):
        raise CheckError(problem, "correct the name; until then none of its tools is offered")
    for tool in tools:
        try:
            with_rules(portable(tool, tool.name), server.tools.get(tool.name, ToolRules()))
        except (ValueError, SpecError) as error:
            cause = f"{tool.name} is left out: {error}"
            raise CheckError(cause, "correct its schema or its `confirm`", "warn") from None
    return f"offers {counted(len(tools), 'tool')}"


async def _check_knowledge(folder: Path, languages: Sequence[str]) -> list[Finding]:
    """It has no time limit, since the first indexing of a large folder takes minutes."""
    try:
        problems = (await asyncio.to_thread(Knowledge, folder, languages)).index.problems()
    except SetupError as error:
        return [Finding("knowledge", "FAIL", str(error), "correct that, or change `knowledge`")]
    fix = "correct the file, or remove it"
    left_out = [Finding(f"knowledge {name}", "warn", why, fix) for name, why in problems.items()]
    return [Finding("knowledge", "ok", f"{folder} can be searched"), *left_out]
