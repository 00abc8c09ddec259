"""A project's tools: its Python functions and those of its MCP servers."""

from .server import McpServer
from .toolbox import RESERVED_NAMES, Toolbox

__all__ = ["RESERVED_NAMES", "McpServer", "Toolbox"]
