"""A project's tools: its Python functions and those of its MCP servers."""

from .server import McpServer
from .toolbox import Toolbox

__all__ = ["McpServer", "Toolbox"]
