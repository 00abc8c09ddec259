"""Delivers the queued webhooks, signed as https://www.standardwebhooks.com describes."""

import asyncio
import base64
import hashlib
import hmac
import logging
import random
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit

import standardwebhooks
from cryptography.fernet import Fernet, InvalidToken

from agent import logs
from agent.config import Project, Webhook, WebhookEvent, signing_key
from agent.conversation.call_summary import SUMMARY_SECONDS
from agent.errors import SetupError
from agent.storage.database import or_default
from agent.storage.webhook_queue import Delivery, Subscription
from model_layer.network import client_for
from model_layer.tasks import TaskSet

from .context import Context

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_ANSWER_SECONDS = 15
_CLAIM_SECONDS = 2 * _ANSWER_SECONDS  # after this, another server takes a claimed event
_RETRY_SECONDS = (2, 10, 60, 600, 1800, 3600, 7200, *[14400] * 18)  # about three days in all
_FIELD_RETRIES = 7  # about four hours
_UNCLAIMED_SECONDS = 10  # after this, no server has the event's project in its config
_FIRST_TRIES_SECONDS = 60  # a receiver that is removed still gets events that were this recent


class Webhooks:
    def __init__(self, context: Context) -> None:
        self._context, self._queue = context, context.store.records.webhooks
        self._wanted: dict[tuple[str, WebhookEvent, str], Webhook] = {}
        self._extracting: list[str] = []
        self._projects: set[str] = set()
        """Those that the config has had. Another config may use the same database."""
        self._has_receivers = asyncio.Event()
        self._must_subscribe = False

    async def subscribe(self) -> None:
        """Applies the current config to the calls that begin from now on."""
        self._projects |= self._context.config.projects.keys()
        self._wanted = {
            (project.id, event, _receiver(project, webhook)): webhook
            for project in self._context.config.projects.values()
            for webhook in project.webhooks
            for event in webhook.events
        }
        self._extracting = [x.id for x in self._context.config.projects.values() if x.extract]
        # Neither an outage nor a full disk may stop the server.
        await asyncio.wait([self._store_subscriptions()], timeout=_ANSWER_SECONDS / 3)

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

    def _store_subscriptions(self) -> asyncio.Future[bool]:
        def finish(stored: asyncio.Future[bool]) -> None:
            error = None if stored.cancelled() else stored.exception()
            if error and not self._must_subscribe:
                log.error("cannot store which webhooks to send: %r", error)
            self._must_subscribe = error is not None
            if error or (not stored.cancelled() and stored.result()):
                self._has_receivers.set()

        wanted = [
            Subscription(*key, _sealed_url(webhook), webhook.secret_env)
            for key, webhook in self._wanted.items()
        ]
        wanted += map(Subscription.of_record, self._extracting)
        (stored := self._queue.subscribe(wanted, self._projects)).add_done_callback(finish)
        return stored

    async def _due(self) -> list[Delivery]:
        try:
            # They are gone if a damaged file has been replaced.
            wants_any = self._wanted or self._extracting
            if self._must_subscribe or (wants_any and not await self._queue.has_subscriptions()):
                await asyncio.wait([self._store_subscriptions()])
            return list(filter(self._is_ours, await self._queue.due()))
        except Exception as error:
            log.error("cannot read the queue of webhooks: %r", error)
            await asyncio.sleep(_RETRY_SECONDS[0])
            return []

    def _is_ours(self, delivery: Delivery) -> bool:
        """A project may have left the config while this server was stopped."""
        waited = self._context.store.records.clock() - delivery.due
        return delivery.project in self._projects or (
            waited > _UNCLAIMED_SECONDS and _former_webhook(delivery) is not None
        )

    async def _handle(self, delivery: Delivery) -> None:
        logs.label_this_task(call=delivery.call)
        try:
            seconds = _CLAIM_SECONDS + (0 if delivery.is_ready else SUMMARY_SECONDS)
            if await self._queue.claim(delivery, seconds):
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
            steps, may_try_again = await chat.summarise(event.data)
            waits = _RETRY_SECONDS[delivery.tries : _FIELD_RETRIES] if may_try_again else ()
            await self._queue.make_ready(delivery, event, steps, next(iter(waits), None))

    async def _deliver(self, delivery: Delivery) -> None:
        has_words = self._context.config.keeps_transcripts
        if (body := await self._queue.body(delivery, has_words=has_words)) is None:
            return
        webhook = self._wanted.get((delivery.project, delivery.type, delivery.receiver))
        if webhook := webhook or _former_webhook(delivery):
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
            log.error(
                "giving up, since %s of %s did not reach %s (%s)",
                *(delivery.type, delivery.call, place, problem),
            )
            await self._queue.remove(delivery)


def _receiver(project: Project, webhook: Webhook) -> str:
    """The webhook's name in the queue. It is a hash, since a URL may hold a secret."""
    return hashlib.sha256(f"{project.id} {webhook.url}".encode()).hexdigest()[:32]


def _sealed_url(webhook: Webhook) -> str | None:
    """The URL, encrypted with the webhook's secret, so that the records hold no secret."""
    with suppress(SetupError):
        return _cipher(webhook).encrypt(webhook.url.encode()).decode()
    return None


def _former_webhook(delivery: Delivery) -> Webhook | None:
    """The receiver that a call had when it began. One that is removed gets no older backlog."""
    is_recent = delivery.removed is None or delivery.at > delivery.removed - _FIRST_TRIES_SECONDS
    if is_recent and delivery.sealed_url and delivery.secret_env:
        events = (delivery.type,)
        webhook = Webhook.model_construct(url="", secret_env=delivery.secret_env, events=events)
        with suppress(SetupError, InvalidToken):
            url = _cipher(webhook).decrypt(delivery.sealed_url).decode()
            return webhook.model_copy(update={"url": url})
    return None


def _cipher(webhook: Webhook) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(signing_key(webhook), b"url", "sha256")))


async def _post(webhook: Webhook, event_id: str, body: bytes) -> str | None:
    """What went wrong, or None if the receiver took the event. Its answer's body is not read."""
    signer, now = standardwebhooks.Webhook(signing_key(webhook)), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": "nevermute",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(event_id, now, body),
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
