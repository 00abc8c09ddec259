"""Delivers the queued webhooks, signed as https://www.standardwebhooks.com describes."""

import asyncio
import base64
import hashlib
import hmac
import logging
import random
import time
from urllib.parse import urlsplit

from agent import logs
from agent.config import Project, Webhook, WebhookEvent, signing_key
from agent.storage import Delivery, StoreError, or_default
from model_layer.network import client_for
from model_layer.tasks import TaskSet

from .context import Context

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_ANSWER_SECONDS = 15
_CLAIM_SECONDS = (
    2 * _ANSWER_SECONDS
)  # after this, another server takes an event that one has claimed
_RETRY_SECONDS = (2, 10, 60, 600, 1800, 3600, 7200, 14400, 28800, 28800)  # about a day in all


class Webhooks:
    def __init__(self, context: Context) -> None:
        self._context, self._queue = context, context.store.records.webhooks
        self._wanted: dict[tuple[str, WebhookEvent, str], Webhook] = {}
        self._has_receivers = asyncio.Event()

    async def subscribe(self) -> None:
        """Applies the current config to the events that happen from now on."""
        self._wanted = {
            (project.id, event, _receiver(project, webhook)): webhook
            for project in self._context.config.projects.values()
            for webhook in project.webhooks
            for event in webhook.events
        }
        if self._wanted:
            self._has_receivers.set()
        try:
            await self._queue.subscribe(self._wanted)
        except StoreError as error:  # a full disk must not stop the server
            log.error("cannot store which webhooks to send: %r", error)

    async def run(self) -> None:
        """Sends each receiver one event of a call at a time, and several calls at once."""
        tasks = TaskSet()
        busy: dict[tuple[str | None, str], asyncio.Task[None]] = {}
        await self._has_receivers.wait()
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                busy = {key: task for key, task in busy.items() if not task.done()}
                for delivery in await self._due():
                    key = delivery.receiver if delivery.is_ready else None, delivery.call
                    if key not in busy:
                        busy[key] = tasks.start(self._handle(delivery))
        finally:
            await tasks.aclose()

    async def _due(self) -> list[Delivery]:
        try:
            if self._wanted and not await self._queue.has_subscriptions():
                await self._queue.subscribe(self._wanted)  # a damaged file has been replaced
            return await self._queue.due()
        except Exception as error:
            log.error("cannot read the queue of webhooks: %r", error)
            await asyncio.sleep(_RETRY_SECONDS[0])
            return []

    async def _handle(self, delivery: Delivery) -> None:
        logs.label_this_task(call=delivery.call)
        try:
            if await self._queue.claim(delivery, _CLAIM_SECONDS):
                await (self._deliver if delivery.is_ready else self._prepare)(delivery)
        except asyncio.CancelledError:
            await or_default(self._queue.release(delivery), None)
            raise
        except Exception as error:  # its message may quote the record
            log.error("cannot update the queue of webhooks (%s)", type(error).__name__)
            await asyncio.sleep(_CLAIM_SECONDS)

    async def _prepare(self, delivery: Delivery) -> None:
        chat = self._context.chat
        if event := await self._queue.draft(delivery, has_words=chat.config.keeps_transcripts):
            facts = event.data
            facts.summary, steps = await chat.summarise(facts.project, facts.transcript or ())
            await self._queue.make_ready(event, steps)

    async def _deliver(self, delivery: Delivery) -> None:
        if (body := await self._queue.body(delivery)) is None:
            return
        if webhook := self._wanted.get((delivery.project, delivery.type, delivery.receiver)):
            problem = await _post(webhook, delivery.id, body.encode())
            place = urlsplit(webhook.url).hostname  # the rest may hold a secret
        else:
            problem, place = "it is no longer in the config", "its receiver"
        if problem is None:
            await self._queue.remove(delivery)
        elif delivery.tries < len(_RETRY_SECONDS):
            wait = _RETRY_SECONDS[delivery.tries] * random.uniform(0.9, 1.1)
            log.warning(
                "%s did not reach %s (%s); trying again in %.0fs",
                *(delivery.type, place, problem, wait),
            )
            await self._queue.postpone(delivery, wait)
        else:
            log.error("giving up, since %s did not reach %s (%s)", delivery.type, place, problem)
            await self._queue.remove(delivery)


def _receiver(project: Project, webhook: Webhook) -> str:
    """The webhook's name in the queue. It is a hash, since a URL may hold a secret."""
    return hashlib.sha256(f"{project.id} {webhook.url}".encode()).hexdigest()[:32]


async def _post(webhook: Webhook, event_id: str, body: bytes) -> str | None:
    """What went wrong, or None if the receiver took the event. Its answer's body is not read."""
    timestamp = str(int(time.time()))
    signed = f"{event_id}.{timestamp}.".encode() + body
    signature = base64.b64encode(hmac.digest(signing_key(webhook), signed, "sha256")).decode()
    headers = {
        "content-type": "application/json",
        "user-agent": "nevermute",
        "webhook-id": event_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{signature}",
    }
    try:
        async with (
            asyncio.timeout(_ANSWER_SECONDS),
            client_for(webhook.url) as http,
            http.stream("POST", webhook.url, content=body, headers=headers) as response,
        ):
            return None if response.is_success else f"HTTP {response.status_code}"
    except Exception as error:  # a bad proxy setting raises other types than httpx's own
        return type(error).__name__
