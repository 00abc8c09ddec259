"""What a browser or a probe gets."""

import html
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, RedirectResponse

from ..context import NamedProject, Running

STATIC = Path(__file__).parents[1] / "static"

router = APIRouter()

_RUN_PAGE = Template(Path(__file__).with_name("run.html").read_text("utf-8"))


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/")
async def home(context: Running) -> RedirectResponse:
    return RedirectResponse(f"/run/{context.config.project().id}")


@router.get("/run/{project_id}")
async def run(project: NamedProject, context: Running) -> HTMLResponse:
    values = {"id": project.id, "name": project.name, "language": project.language or ""}
    page = _RUN_PAGE.substitute({key: html.escape(value) for key, value in values.items()})
    return HTMLResponse(page, headers={"Content-Security-Policy": _content_policy(context)})


def _content_policy(context: Running) -> str:
    sources = ["'self'"]
    if context.livekit:
        url = urlsplit(context.livekit.url)
        # LiveKit Cloud moves a client to a regional host.
        host = "*.livekit.cloud" if url.netloc.endswith(".livekit.cloud") else url.netloc
        sources += [f"{url.scheme}://{host}", f"{url.scheme.replace('ws', 'http')}://{host}"]
    return f"default-src 'self'; img-src 'self' data:; connect-src {' '.join(sources)}"
