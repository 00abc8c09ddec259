"""Opens listening sockets and finds free ports."""

import errno
import os
import socket

from ..errors import SetupError

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"port {port} is already in use; stop what holds it, or choose another with --port"
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SetupError(f"cannot listen on {host}:{port}: {cause}") from None
    # Connections inherit this. Without it, a streamed word can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def free_port(preferred: int = 0, kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        try:
            probe.bind(("", preferred))
        except OSError:
            probe.bind(("", 0))
        return int(probe.getsockname()[1])
