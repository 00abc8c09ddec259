"""A project's tools: its Python functions, and the tools of its MCP servers."""

from .definitions import load_tool as load_tool
from .toolbox import RESERVED_NAMES as RESERVED_NAMES
from .toolbox import Toolbox as Toolbox
