"""Checks each photo and 3D avatar with the web server's own code, in a process of its own."""

import asyncio
import subprocess
from collections.abc import Sequence

from ..config import Project
from ..launcher.processes import python_module
from .findings import CheckError, Finding, checking

_SECONDS = 90  # it may download an avatar
_FIX = "name another file in `face`; until then, visitors see a portrait"


async def check_faces(projects: Sequence[Project]) -> list[Finding]:
    return [await _check(each) for each in projects if each.face.photo or each.face.glb]


async def _check(project: Project) -> Finding:
    command = python_module("web.faces", project.id)
    async with checking(f"project {project.id} face", _SECONDS, _FIX) as found:
        output = await asyncio.to_thread(
            subprocess.check_output, command, stderr=subprocess.DEVNULL, text=True, timeout=_SECONDS
        )
        if output:
            raise CheckError(output, _FIX)
        found.detail = "can be shown"
    return found
