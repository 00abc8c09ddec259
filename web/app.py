"""Puts the web application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from agent.config import Config
from agent.conversation import TypedChat
from agent.rooms import LiveKit
from agent.storage import LocalStore
from agent.storage.reports import Reports
from agent.storage.waiting_writes import keep_delivering
from model_layer.tasks import TaskSet

from . import errors, maintenance
from .access import Access
from .context import Context
from .metrics import Metrics
from .middleware import OriginMiddleware
from .openapi import describe_api
from .rate_limit import RateLimit
from .routes import (
    calls,
    connect,
    dial,
    handover,
    pages,
    recordings,
    say,
    sessions,
    signalling,
    store,
    twilio,
    visitors,
)
from .takeover import watch_calls
from .webhooks import Webhooks

_CATCHING_UP_SECONDS = 2  # for the writes that waited while this server was down


def create_app(config: Config, livekit: LiveKit | None, access: Access) -> FastAPI:
    stored = LocalStore()
    stored.records.database.open()
    rate_limit = RateLimit.from_environment(stored)
    chat, metrics = TypedChat(config, stored), Metrics(Reports(stored.records))
    context = Context(chat, livekit, stored, access, rate_limit, metrics)
    stored.keeps_transcripts = lambda: context.config.keeps_transcripts
    # FastAPI's own documentation pages would load from a CDN.
    app = FastAPI(
        lifespan=_lifespan,
        openapi_url=None,
        exception_handlers=errors.HANDLERS,
        responses={"default": {"model": errors.Refusal, "description": "An error."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    app.add_middleware(OriginMiddleware, context)
    for_visitors = (pages, sessions, connect, say, twilio, dial)
    for_operators = (calls, recordings, handover, visitors)
    for routes in (*for_visitors, *for_operators, store, signalling):
        app.include_router(routes.router)
    app.add_route("/openapi.json", lambda _: JSONResponse(describe_api(app)))
    app.mount("/static", GZipMiddleware(StaticFiles(directory=pages.STATIC, check_dir=False)))
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    context: Context = app.state.context
    async with aclosing(context.store):
        await context.metrics.start()
        await context.chat.start()
        await (webhooks := Webhooks(context)).subscribe()
        jobs = TaskSet()
        jobs.start(keep_delivering(context.store.send))
        jobs.start(webhooks.run())
        jobs.start(maintenance.follow_config(context, webhooks))
        jobs.start(maintenance.delete_old_data(context))
        jobs.start(_watch_calls(context))
        try:
            yield
        finally:
            await jobs.aclose()
            await context.chat.aclose()


async def _watch_calls(context: Context) -> None:
    if context.livekit:
        await asyncio.sleep(_CATCHING_UP_SECONDS)
        await watch_calls(context.store, context.livekit, lambda: context.config)
