"""Names the store's entries, so that only processes that ask the same thing share one."""

import hashlib
import socket
from urllib.parse import urlsplit

from model_layer import Endpoint

_FORMAT = "v1"
_THIS_MACHINE = ("localhost", "127.", "::1")


def name_of(subject: str, endpoint: Endpoint | None, *details: object) -> str:
    """A mended key or another base URL gives another name, and so a clean slate."""
    if endpoint:
        details += (endpoint.base_url, endpoint.key)
        if (urlsplit(endpoint.base_url).hostname or "").startswith(_THIS_MACHINE):
            details += (socket.gethostname(),)  # each machine has its own
    return f"{_FORMAT}:{subject}:{hashlib.sha256(ascii(details).encode()).hexdigest()[:12]}"
