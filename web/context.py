"""What the routes are given: the running application's parts, the project, and the body."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from agent.config import Config, Project, setting
from agent.conversation import MAX_TEXT_CHARACTERS, TypedChat, too_large
from agent.errors import RefusedError
from agent.rooms import LiveKit
from agent.storage import LocalStore, Reports

from .access import TOKEN, Access
from .metrics import Metrics
from .rate_limit import RateLimit

Body = TypeVar("Body", bound=BaseModel)


@dataclass
class Context:
    chat: TypedChat
    """Replaced when the config is edited."""
    livekit: LiveKit | None
    store: LocalStore
    reports: Reports
    access: Access
    rate_limit: RateLimit
    metrics: Metrics

    @property
    def config(self) -> Config:
        return self.chat.config

    def rooms(self) -> LiveKit:
        if self.livekit is None:
            raise RefusedError(
                "livekit_unavailable",
                "there is no LiveKit server (LIVEKIT_URL); typed chat still works",
            )
        return self.livekit

    def signalling_url(self, request: Request) -> str:
        """The LiveKit URL for a browser. Behind a proxy, it differs from this server's."""
        if public := setting("NEVERMUTE_LIVEKIT_PUBLIC_URL"):
            return public
        needs_proxy = request.url.scheme == "https" and self.rooms().url.startswith("ws://")
        return f"wss://{request.url.netloc}" if needs_proxy else self.rooms().url


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Running = Annotated[Context, Depends(_context)]


async def _project(project_id: str, context: Running) -> Project:
    if project_id not in context.config.projects:
        raise RefusedError("unknown_project", f"there is no project {project_id!r}")
    return context.config.projects[project_id]


NamedProject = Annotated[Project, Depends(_project)]


async def _visited_project(request: Request, project: NamedProject, context: Running) -> Project:
    limit, access = context.rate_limit, context.access
    if not (limit.spares_operator and access.is_operator(request)):
        limit.count(request.client.host if request.client else "")
    if not access.may_visit(request, project):
        raise RefusedError("key_required", "this project needs its key, as a bearer token")
    return project


VisitedProject = Annotated[Project, Depends(_visited_project)]


async def _operator(request: Request, context: Running) -> None:
    if not context.access.is_operator(request):
        raise RefusedError("unauthorized", f"this route needs {TOKEN}, as a bearer token")


OPERATOR_ONLY = [Depends(_operator)]


async def read_body(request: Request, shape: type[Body], limit: int = 64 * 1024) -> Body:
    """Read and validate a JSON body of at most `limit` bytes. An empty body counts as `{}`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            text = f"text is limited to {MAX_TEXT_CHARACTERS} characters"
            raise RefusedError("too_large", f"the request is too large: {text}, and {too_large()}")
    try:
        return shape.model_validate_json(body.decode("utf-8-sig").strip() or "{}")
    except UnicodeDecodeError:
        raise RefusedError("bad_request", "the body is not UTF-8") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the body"
        raise RefusedError("bad_request", f"{where}: {first['msg']}") from None
