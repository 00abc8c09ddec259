"""Where an MCP server is. It holds the names of secrets, and never their values."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class McpServer:
    command: tuple[str, ...] = ()
    cwd: Path | None = None
    env: tuple[str, ...] = ()
    """The variables that the child inherits, besides basic ones such as PATH and HOME."""
    url: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    """The variable that holds a bearer token for `url`."""
    timeout: float = 15
    """For each call of a tool."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")

    @property
    def label(self) -> str:
        """Safe to log, which arguments and the rest of a URL may not be."""
        if self.url:
            return urlsplit(self.url).netloc.rpartition("@")[2]
        return Path(self.command[0]).name
