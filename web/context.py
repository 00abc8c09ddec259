"""What the routes are given: the running application's parts, the project, and the body."""

import functools
import zoneinfo
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Request
from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator

from agent.config import Config, Project, setting
from agent.conversation import MAX_TEXT_CHARACTERS, TypedChat, too_large
from agent.errors import RefusedError
from agent.launcher import needs_budget
from agent.rooms import LiveKit
from agent.storage import LocalStore
from agent.storage.recordings.archive import Archive

from .access import Access, bearer_token, key_required
from .metrics import Metrics
from .rate_limit import RateLimit

_MAX_BODY_BYTES = 64 * 1024
_MAX_CONTEXT_BYTES = 8 * 1024  # the context travels with each heartbeat
_DEFAULT_DOLLARS_A_DAY = 5
_LIMITS = f"text is limited to {MAX_TEXT_CHARACTERS} characters, and {too_large()}"

_time_zones = functools.cache(zoneinfo.available_timezones)


class Visit(BaseModel):
    session: str | None = None
    timezone: str | None = Field(None, description="The visitor's, such as `Asia/Shanghai`.")

    @field_validator("timezone", mode="before")
    @classmethod
    def _known_zone(cls, name: object) -> str | None:
        """An unknown zone is ignored, since browsers differ in the names that they use."""
        return name if isinstance(name, str) and name in _time_zones() else None


Body = TypeVar("Body", bound=BaseModel)
VisitBody = TypeVar("VisitBody", bound=Visit)


@dataclass
class Context:
    chat: TypedChat
    """Replaced when the config is edited."""
    livekit: LiveKit | None
    store: LocalStore
    access: Access
    rate_limit: RateLimit
    metrics: Metrics

    @property
    def config(self) -> Config:
        return self.chat.config

    @functools.cached_property
    def recordings(self) -> Archive:
        return Archive(self.store.records.database)

    def rooms(self) -> LiveKit:
        if self.livekit is None:
            raise RefusedError(
                "livekit_unavailable",
                "there is no LiveKit server (LIVEKIT_URL); typed chat still works",
            )
        return self.livekit

    async def is_issued(self, project: Project, session: str | None) -> bool:
        """Whether it is an issued session that still opens its conversation."""
        if not session:
            return False
        return await self.store.context(project.id, session) is not None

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

IdempotencyKey = Annotated[
    str,
    Header(max_length=255, description="A repeat gets the first answer, and does nothing again."),
    AfterValidator(lambda key: key.strip('" ')),
]


async def count_request(request: Request, context: Context) -> None:
    """Refuses a visitor who is over the rate limit."""
    if not (context.rate_limit.spares_operator and context.access.is_operator(request)):
        await context.rate_limit.count(request.client.host if request.client else "")


async def check_default_budget(request: Request, project: Project, context: Context) -> None:
    """Limits strangers who reach a loopback server through a proxy that it was not told of."""
    access = context.access
    is_known = access.is_local(request) or access.is_operator(request)
    if not is_known and needs_budget(context.config, project):
        budget = project.budget.model_copy(update={"per_day": _DEFAULT_DOLLARS_A_DAY})
        await context.chat.check_budget(project.model_copy(update={"budget": budget}))


async def read_visit(
    request: Request,
    project: Project,
    context: Context,
    shape: type[VisitBody],
    limit: int = _MAX_BODY_BYTES,
) -> VisitBody:
    """The body of a visitor's request, if they have the project's key or an issued session."""
    await count_request(request, context)
    token = bearer_token(request)
    if not context.access.has_secret(request, project) and await context.is_issued(project, token):
        return (await read_body(request, shape, limit)).model_copy(update={"session": token})
    if context.access.may_visit(request, project):
        return await read_body(request, shape, limit)
    try:
        session = _parsed(body := await read_bytes(request, limit, _LIMITS), Visit).session
    except RefusedError:
        session = None
    if not await context.is_issued(project, session):
        raise key_required()
    return _parsed(body, shape)


async def read_body(
    request: Request, shape: type[Body], limit: int = _MAX_BODY_BYTES, limits: str = _LIMITS
) -> Body:
    """Read and validate a JSON body of at most `limit` bytes. An empty body counts as `{}`."""
    return _parsed(await read_bytes(request, limit, limits), shape)


async def read_body_with_context(request: Request, model: type[Body]) -> Body:
    limit = f"a context is limited to {_MAX_CONTEXT_BYTES} bytes"
    return await read_body(request, model, _MAX_CONTEXT_BYTES, limit)


async def read_bytes(request: Request, limit: int, limits: str) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise RefusedError("too_large", f"the request is too large: {limits}")
    return body


def _parsed(body: bytearray, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(body.decode("utf-8-sig").strip() or "{}")
    except UnicodeDecodeError:
        raise RefusedError("bad_request", "the body is not UTF-8") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the body"
        raise RefusedError("bad_request", f"{where}: {first['msg']}") from None


def takes(shape: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body, so as to limit its size."""
    return {"requestBody": {"content": {"application/json": {"schema": shape.model_json_schema()}}}}
