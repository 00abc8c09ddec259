"""The routes for the HTML pages and the health check."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from agent.config import Project, origin_of, setting
from agent.conversation import MAX_TEXT_CHARACTERS
from agent.launcher import MEDIA_PORTS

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


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/", response_class=HTMLResponse)
async def home(request: Request, context: Running) -> HTMLResponse:
    is_operator = context.access.is_operator(request)
    projects = [
        {"id": project.id, "name": project.name, "look": project.face.look}
        for project in context.config.projects.values()
        if is_operator or not project.access_key_env
    ]
    return _page("home", {}, projects=projects, is_operator=is_operator)


@router.get("/console", response_class=HTMLResponse)
async def console(request: Request, context: Running) -> HTMLResponse:
    """The page holds no data. After a 401, it asks for the token and fetches the data with it."""
    page = _page("console", {"connect-src": _peers(request, context)})
    if not context.access.is_operator(request):
        page.status_code = 401
        page.headers["WWW-Authenticate"] = "Bearer"
    return page


@router.get("/run/{project_id}", response_class=HTMLResponse)
async def run(
    request: Request, project: NamedProject, context: Running, files: face.PreparedFace
) -> HTMLResponse:
    settings = {
        "project": project.id,
        "language": project.language,
        "face": face.face_settings(project, files),
        "inspects": context.access.may_inspect(request),
        "kiosk": project.kiosk,
        "hasKey": project.access_key_env is not None,
        "pushToTalk": project.turn_taking == "manual",
        "mediaPorts": setting(MEDIA_PORTS) or "UDP 7882, 50000–60000; TCP 7881",
        "limits": {"text": MAX_TEXT_CHARACTERS},
    }
    policy = _extra_policy(project, _peers(request, context))
    return _page("run", policy, name=project.name, settings=settings)


def _peers(request: Request, context: Context) -> list[str]:
    """The origins that a page in a call connects to."""
    if not context.livekit:
        return ["'self'"]
    url = urlsplit(context.signalling_url(request))
    # LiveKit Cloud moves a client to a regional host.
    host = "*.livekit.cloud" if url.netloc.endswith(".livekit.cloud") else url.netloc
    return ["'self'", f"{url.scheme}://{host}", f"{url.scheme.replace('ws', 'http')}://{host}"]


def _extra_policy(project: Project, peers: list[str]) -> dict[str, list[str]]:
    """The Content-Security-Policy entries that a project's page needs beyond `_POLICY`."""
    extra = {
        "connect-src": peers,
        "img-src": [*_POLICY["img-src"], "https:", "http:"],  # a card's picture may be anywhere
        "frame-ancestors": ["'self'", *project.allowed_origins],
    }
    if glb := project.face.glb:
        peers += ["blob:", "data:", *([origin_of(glb)] if isinstance(glb, str) else [])]
        extra["script-src"] = ["'self'", "'wasm-unsafe-eval'"]  # for compressed meshes
    return extra


def _page(template: str, extra: dict[str, list[str]], **values: Any) -> HTMLResponse:
    policy = "; ".join(f"{name} {' '.join(each)}" for name, each in (_POLICY | extra).items())
    page = _TEMPLATES.get_template(f"{template}.html").render(values, page=template)
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})
