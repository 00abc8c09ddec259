"""Checks that `nevermute up` could start a LiveKit server of its own."""

import socket

import anyio

from ..errors import SetupError
from ..stack import livekit_binary
from ..stack.livekit_server import USUAL_MEDIA_PORT, USUAL_PORT
from ..stack.ports import free_port
from .findings import AilmentError, Finding, examine


async def check_own_livekit(seconds: float) -> list[Finding]:
    program = livekit_binary.find()

    async def runs() -> str:
        if program is None:
            fix = "run `nevermute download`, or set LIVEKIT_URL to a server of your own"
            raise AilmentError("its program is not downloaded yet", fix)
        if status := (await anyio.run_process([program, "--version"], check=False)).returncode:
            raise SetupError(f"{program} stops with status {status}")
        return "not running; `nevermute up` will start it"

    fix = f"delete {program}, and run `nevermute download`"
    return [
        await examine("LiveKit", runs(), seconds=seconds, fix=fix),
        _port("signalling port", USUAL_PORT, socket.SOCK_STREAM),
        _port("media port", USUAL_MEDIA_PORT, socket.SOCK_DGRAM),
        Finding("worker", "skip", "`nevermute up` will start one; run this again then to try it"),
    ]


def _port(subject: str, usual: int, kind: socket.SocketKind) -> Finding:
    is_free = free_port(usual, kind) == usual
    detail = "free" if is_free else "in use, so `nevermute up` will pick another"
    return Finding(f"{subject} {usual}", "ok", detail)
