"""Old public names, kept for compatibility. The code is in `tools/`."""

from .config.settings import McpServer
from .tools import RESERVED_NAMES, Toolbox

__all__ = ["RESERVED_NAMES", "McpServer", "Toolbox"]
