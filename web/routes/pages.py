"""The routes for the HTML pages, their files, the widget and the health check."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import Environment, PackageLoader
from pydantic import BaseModel

from agent.config import Project, origin_of, setting
from agent.conversation import MAX_TEXT_CHARACTERS
from agent.errors import RefusedError
from agent.launcher import MEDIA_PORTS

from ..access import TOKEN, bearer_token
from ..context import Context, NamedProject, Running
from . import face

STATIC = Path(__file__).parents[1] / "static"

router = APIRouter(tags=["pages"])
router.include_router(face.router)

_TEMPLATES = Environment(loader=PackageLoader("web"), autoescape=True)
_POLICY = {
    "default-src": ["'self'"],
    "img-src": ["'self'", "data:", "blob:"],
    "object-src": ["'none'"],
    "base-uri": ["'none'"],
    "form-action": ["'none'"],
    "frame-ancestors": ["'self'"],
}


class Appearance(BaseModel):
    name: str
    language: str | None
    accent: str | None


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readyz(context: Running) -> dict[str, str]:
    """503 while the database cannot be read. `/healthz` only says that the process runs."""
    await context.store.check()
    return {"status": "ok"}


@router.get("/", response_class=HTMLResponse)
async def home(request: Request, context: Running) -> HTMLResponse:
    is_operator = context.access.is_operator(request)
    projects = [
        {"id": project.id, "name": project.name}
        for project in context.config.projects.values()
        if is_operator or not project.access_key_env
    ]
    return _page("home", {}, projects=projects, is_operator=is_operator)


@router.get("/console", response_class=HTMLResponse)
async def console(request: Request, context: Running) -> HTMLResponse:
    """The page holds no data. After a 401, it asks for the token and fetches the data with it."""
    page = _page("console", {"connect-src": _peers(request, context), "media-src": ["blob:"]})
    if not context.access.is_operator(request):
        page.status_code = 401
        page.headers["WWW-Authenticate"] = "Bearer"
    return page


@router.get("/run/{project_id}", response_class=HTMLResponse)
async def run(request: Request, project_id: str, context: Running) -> HTMLResponse:
    if (project := context.config.projects.get(project_id)) is None:
        page = _page("missing", {})
        page.status_code = 404
        return page
    files = await face.prepared(project)
    settings = {
        "project": project.id,
        "language": project.language,
        "face": face.face_settings(project, files),
        "accent": project.theme.accent,
        "notice": project.notice,
        "inspects": context.access.may_inspect(request),
        "kiosk": project.kiosk,
        "hasKey": project.access_key_env is not None,
        "pushToTalk": project.turn_taking == "manual",
        "records_audio": context.config.records_audio,
        "mediaPorts": setting(MEDIA_PORTS) or "UDP 7882, 50000–60000; TCP 7881",
        "limits": {"text": MAX_TEXT_CHARACTERS},
    }
    policy = _extra_policy(project, _peers(request, context), face.remote_avatar(project, files))
    logo = project.theme.logo
    if isinstance(logo, Path):
        logo = f"/run/{project.id}/logo" if logo.is_file() else None
    return _page("run", policy, name=project.name, logo=logo, settings=settings)


@router.get("/run/{project_id}/logo")
async def logo(project: NamedProject) -> FileResponse:
    if not (isinstance(file := project.theme.logo, Path) and file.is_file()):
        raise HTTPException(404, "the project's logo names no file that exists")
    # An SVG file may hold a script, which would run if its address were opened.
    return FileResponse(file, headers={"Content-Security-Policy": "sandbox"})


@router.get("/run/{project_id}/session", status_code=204)
async def check_session(request: Request, project: NamedProject, context: Running) -> None:
    """Succeeds if the bearer token is an issued session that still opens its conversation."""
    if not await context.is_issued(project, bearer_token(request)):
        raise RefusedError("unknown_session", "the session has ended, or was never issued")


@router.get("/widget.js")
async def widget() -> FileResponse:
    """The script that adds a floating call button to another site."""
    return FileResponse(STATIC / "widget.js", media_type="text/javascript")


@router.get("/api/run/{project_id}/widget")
async def widget_appearance(project: NamedProject) -> Appearance:
    """What the widget needs to draw its button."""
    return Appearance(name=project.name, language=project.language, accent=project.theme.accent)


@router.get("/api/inspector", status_code=204)
async def may_inspect(request: Request, context: Running) -> None:
    """Succeeds if a call that is started with the same credentials may run drills."""
    if not context.access.may_inspect(request):
        raise RefusedError("unauthorized", f"the inspector needs {TOKEN}, as a bearer token")


def _peers(request: Request, context: Context) -> list[str]:
    """The origins that a page in a call connects to."""
    if not context.livekit:
        return ["'self'"]
    url = urlsplit(context.signalling_url(request))
    # LiveKit Cloud moves a client to a regional host.
    host = "*.livekit.cloud" if url.netloc.endswith(".livekit.cloud") else url.netloc
    return ["'self'", f"{url.scheme}://{host}", f"{url.scheme.replace('ws', 'http')}://{host}"]


def _extra_policy(project: Project, peers: list[str], avatar: str | None) -> dict[str, list[str]]:
    """The Content-Security-Policy entries that a project's page needs beyond `_POLICY`."""
    extra = {
        "connect-src": peers,
        "img-src": [*_POLICY["img-src"], "https:", "http:"],  # a card's picture may be anywhere
        "frame-ancestors": ["'self'", *project.allowed_origins],
    }
    if project.face.glb:
        peers += ["blob:", "data:", *([origin_of(avatar)] if avatar else [])]
        extra["script-src"] = ["'self'", "'wasm-unsafe-eval'"]  # for compressed meshes
    return extra


def _page(template: str, extra: dict[str, list[str]], **values: Any) -> HTMLResponse:
    policy = "; ".join(f"{name} {' '.join(each)}" for name, each in (_POLICY | extra).items())
    page = _TEMPLATES.get_template(f"{template}.html").render(values, page=template)
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})
