"""Checks LiveKit, a worker and the ports between them, by placing one short call."""

import secrets
from collections.abc import Awaitable
from contextlib import suppress

from ..config.environment import setting
from ..errors import RefusedError
from ..rooms import LiveKit
from ..ticket import Ticket
from .findings import AilmentError, Finding, examine
from .own_livekit import check_own_livekit
from .site import Admission, Site
from .visit import check_visit
from .web import find_web_server

_ADMISSION_SECONDS = 30  # more than opening a room allows itself, so that it can tidy up
_CORRECT_LIVEKIT = "start LiveKit, or correct LIVEKIT_URL, LIVEKIT_API_KEY and LIVEKIT_API_SECRET"
_FIX_BY_CODE = {
    "busy": "start a worker with this config (`nevermute start` or `nevermute up`); "
    "if one is running, it is full or overloaded, and its log says which",
    "livekit_unavailable": f"{_CORRECT_LIVEKIT}; with none set, run `nevermute download`. "
    "Then restart the web server",
    "unknown_project": "restart the web server with this config, or choose with --project",
}


async def check_calls(site: Site, project_id: str, seconds: float) -> list[Finding]:
    web, is_running = await find_web_server(site, seconds)
    calls = _Calls(seconds)
    if setting("LIVEKIT_URL"):
        await calls.reach_livekit()
    elif not is_running and site.is_on_this_machine:
        return [web, *await check_own_livekit(seconds)]
    if is_running:  # which is the only way in to a server whose keys `nevermute up` made
        await calls.place("LiveKit and worker", site.connect(project_id))
    if calls.livekit and calls.livekit.url not in calls.servers_called:
        await calls.place("worker", _open_room(calls.livekit, project_id))
    elif not calls.livekit and not is_running:
        calls.findings.append(Finding("worker", "skip", "not tried: there is no way to reach one"))
    return [web, *calls.findings]


class _Calls:
    def __init__(self, seconds: float) -> None:
        self.findings: list[Finding] = []
        self.livekit: LiveKit | None = None
        """The server in LIVEKIT_URL, once it has accepted the keys."""
        self.servers_called: set[str] = set()
        self._seconds = seconds

    async def reach_livekit(self) -> None:
        async def accepts_keys() -> str:
            await (livekit := LiveKit.from_environment()).check()
            self.livekit = livekit
            return f"{livekit.url} accepts the keys"

        self.findings.append(
            await examine("LiveKit", accepts_keys(), seconds=self._seconds, fix=_CORRECT_LIVEKIT)
        )

    async def place(self, subject: str, opening: Awaitable[Admission]) -> None:
        admission = None

        async def taken() -> str:
            nonlocal admission
            try:
                admission = await opening
            except RefusedError as refusal:
                raise AilmentError(str(refusal), _FIX_BY_CODE.get(refusal.code, fix)) from None
            return f"a worker took a call at {admission.url}"

        fix = "look in the logs of the web server and the worker"
        self.findings.append(await examine(subject, taken(), seconds=_ADMISSION_SECONDS, fix=fix))
        if admission:
            self.servers_called.add(admission.url)
            try:
                self.findings.append(await check_visit(admission, self._seconds))
            finally:
                if self.livekit:
                    with suppress(RefusedError):
                        await self.livekit.close_room(admission.room)


async def _open_room(livekit: LiveKit, project_id: str) -> Admission:
    ticket = Ticket(project=project_id, session=secrets.token_urlsafe(), visitor="doctor")
    return Admission(livekit.url, *await livekit.open_room(ticket))
