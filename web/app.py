"""Puts the web application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles

from agent.config import Config
from agent.rooms import LiveKit
from agent.storage.reports import Reports
from agent.storage.store import LocalStore
from agent.typed_chat import TypedChat

from . import errors, upkeep
from .access import Access
from .context import Context
from .gate import Gate
from .metrics import Metrics
from .rate_limit import RateLimit
from .routes import calls, connect, pages, say, signalling, store
from .watch import watch_calls


def create_app(config: Config, livekit: LiveKit | None, access: Access) -> FastAPI:
    rate_limit, stored, reports = RateLimit.from_environment(), LocalStore(), Reports()
    chat = TypedChat(config, stored)
    context = Context(chat, livekit, stored, reports, access, rate_limit, Metrics(reports))
    # FastAPI's own documentation pages would load from a CDN.
    app = FastAPI(lifespan=_lifespan, openapi_url=None, exception_handlers=errors.HANDLERS)
    app.state.context = context
    app.add_middleware(Gate, context)
    for routes in (pages, connect, say, calls, store, signalling):
        app.include_router(routes.router)
    app.mount("/static", GZipMiddleware(StaticFiles(directory=pages.STATIC, check_dir=False)))
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    context: Context = app.state.context
    async with aclosing(context.store), aclosing(context.reports):
        await context.metrics.start()
        await context.chat.wake()
        chores = [upkeep.follow_edits(context), upkeep.tidy(context)]
        if context.livekit:
            chores.append(watch_calls(context.store, context.livekit))
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await context.chat.aclose()
