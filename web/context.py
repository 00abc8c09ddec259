"""What the routes are given: the running application's parts, the project, and the body."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from agent.config import Config, Project
from agent.errors import RefusedError
from agent.pictures import too_large
from agent.prompt import MAX_TEXT_CHARACTERS
from agent.rooms import LiveKit
from agent.storage.conversations import Conversations
from agent.typed_chat import TypedChat

Body = TypeVar("Body", bound=BaseModel)


@dataclass(frozen=True)
class Context:
    config: Config
    livekit: LiveKit | None
    conversations: Conversations
    chat: TypedChat


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Running = Annotated[Context, Depends(_context)]


async def _project(project_id: str, context: Running) -> Project:
    if project_id not in context.config.projects:
        raise RefusedError("unknown_project", f"there is no project {project_id!r}")
    return context.config.projects[project_id]


NamedProject = Annotated[Project, Depends(_project)]


async def read_body(request: Request, shape: type[Body], limit: int = 64 * 1024) -> Body:
    """Stops reading at the limit. No body is an empty object."""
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
