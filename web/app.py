"""Puts the web application together."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles

from agent.config import Config
from agent.rooms import LiveKit
from agent.storage.conversations import Conversations
from agent.typed_chat import TypedChat

from . import errors
from .context import Context
from .routes import connect, pages, say


def create_app(config: Config, livekit: LiveKit | None, conversations: Conversations) -> FastAPI:
    chat = TypedChat(config, conversations)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with aclosing(conversations), aclosing(chat):
            chat.wake()
            yield

    # FastAPI's own documentation pages would load from a CDN.
    app = FastAPI(lifespan=lifespan, openapi_url=None, exception_handlers=errors.HANDLERS)
    app.state.context = Context(config, livekit, conversations, chat)
    for routes in (pages, connect, say):
        app.include_router(routes.router)
    app.mount("/static", GZipMiddleware(StaticFiles(directory=pages.STATIC, check_dir=False)))
    return app
