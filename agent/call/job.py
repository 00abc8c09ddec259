"""Holds one call, in a job process of its own."""

import asyncio
import logging
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

from livekit import rtc
from livekit.agents import JobContext, JobProcess, telemetry

from model_layer import Registry
from model_layer.tasks import TaskSet, within

from .. import logs
from ..cluster import Cluster
from ..config import Config, Project, Ticket, last_good, load_config, load_dotenv, setting
from ..conversation.assistant import Assistant, for_telephone
from ..errors import RefusedError, SetupError
from ..rooms import topics
from ..rooms.server_api import JOIN_SECONDS, bypass_proxy_if_exempt
from ..speech_services.vendors import SpeechServices
from ..storage import tracing
from ..storage.opening import open_store
from ..storage.store import CallLog, Store
from .call import open_call
from .dispatch import is_duplicate, ticket_for
from .inspector import Inspector, refuse_drill
from .lifecycle import CallLifecycle
from .livekit_compat import load_silero, start_native_runtime
from .phone_channel import PhoneChannel, note_telephone
from .room_channel import RoomChannel
from .speech_to_speech.model import added_to

log = logging.getLogger(__name__)


def prepare(process: JobProcess) -> None:
    """Does the slow loading before a visitor is waiting."""
    process.userdata["vad"] = load_silero()
    logs.attach_labels()


async def run(job: JobContext) -> None:
    """Returns once the call has started. LiveKit cannot shut a job down while this waits."""
    # Otherwise LiveKit Cloud gets the job's logs.
    job.init_recording({"audio": False, "traces": False, "logs": False, "transcript": False})
    config = current_config()
    try:
        ticket = ticket_for(job.job.metadata, job.job.room.name, config)
    except RefusedError as refusal:  # the room stays open, since it may be someone else's
        log.error("refusing the dispatch to %s: %s", job.job.room.name, refusal)
        job.shutdown("the dispatch was refused")
        return
    project = config.projects[ticket.project]
    logs.label(call=ticket.call or job.job.room.name)
    bypass_proxy_if_exempt(setting("LIVEKIT_URL"))
    start_native_runtime()
    await job.connect()
    if is_duplicate(job.room):
        log.info("leaving %s: another agent came first", job.room.name)
        job.shutdown("another agent came first")
        return
    resources = AsyncExitStack()
    job.add_shutdown_callback(lambda: resources.aclose())
    if provider := tracing.start_exporting():
        telemetry.set_tracer_provider(provider, allow_pii=False)
        resources.push_async_callback(asyncio.to_thread, provider.shutdown)
    if ticket.visitor:
        await _start_call(job, config, project, ticket, resources)
    else:
        waiting = await resources.enter_async_context(aclosing(TaskSet()))
        waiting.start(_start_for_first_visitor(job, config, project, ticket, resources))


def current_config() -> Config:
    """The config as it is now. A job process starts long before its call arrives."""
    with suppress(SetupError):
        load_dotenv()
    logs.hide_environment()
    return last_good.load() or load_config()


async def _start_for_first_visitor(
    job: JobContext, config: Config, project: Project, ticket: Ticket, resources: AsyncExitStack
) -> None:
    try:
        visitor = await within(job.wait_for_participant(), JOIN_SECONDS)
    except (TimeoutError, RuntimeError):  # a RuntimeError if the room closes first
        job.shutdown("the visitor never came")
        return
    if (
        not project.takes_foreign_dispatch
        and visitor.kind != rtc.ParticipantKind.PARTICIPANT_KIND_SIP
    ):
        log.error("refusing the dispatch to %s: its visitor is no telephone", job.room.name)
        job.shutdown("the dispatch was refused")
        return
    ticket.visitor = visitor.identity
    try:
        await _start_call(job, config, project, ticket, resources)
    except Exception:
        job.shutdown("the call could not start")
        raise


async def _start_call(
    job: JobContext, config: Config, project: Project, ticket: Ticket, resources: AsyncExitStack
) -> None:
    own = resources.enter_async_context
    store = await own(aclosing(await open_store(keeps_transcripts=config.keeps_transcripts)))
    if ticket.is_in_token:
        ticket.context = await _stored_context(store, ticket)
    note_telephone(ticket, job.room.remote_participants.get(ticket.visitor))
    project = for_telephone(project) if ticket.phone else project
    call_log = CallLog(store, ticket.call or job.room.name, ticket)
    resources.callback(call_log.close)

    cluster = await own(aclosing(await Cluster.join(config)))
    registry = await own(aclosing(Registry(config.endpoints, limits=cluster.limits)))
    speakers = await own(added_to(registry, project, config))
    health = cluster.call_health(project)
    assistant = await own(aclosing(Assistant(project.in_a_call(), registry, health)))
    speech = await own(aclosing(SpeechServices(project, config.endpoints, cluster)))
    assistant.start()
    speech.warm()

    outbox = None
    if config.records_audio:
        from ..storage.recordings.sending import open_outbox

        outbox = await own(open_outbox(store, call_log.call))

    kind = PhoneChannel if ticket.phone else RoomChannel
    channel = kind(job.room, ticket, on_avatar_loss=lambda: job.shutdown("the avatar left"))
    await own(aclosing(channel))
    vad = job.proc.userdata["vad"]
    chains = speech.recognisers, speech.voices
    call = await own(open_call(channel, call_log, assistant, *chains, vad, speakers, outbox))
    if ticket.operator:
        inspector = Inspector(config, call.conversation, speech, cluster, channel.page)
        call.tasks.start(inspector.run(job.room))
    else:
        job.room.local_participant.register_rpc_method(topics.DRILL_METHOD, refuse_drill)
    await CallLifecycle(job, call, channel).start()
    history, is_local = call.conversation.history, config.hosts_local_models
    call.tasks.start(assistant.warm(history, ticket.context, ticket.timezone, is_local=is_local))


async def _stored_context(store: Store, ticket: Ticket) -> dict[str, Any]:
    try:
        return await store.context(ticket.project, ticket.session) or {}
    except SetupError as error:
        log.error("going on without the visitor's context: %s", error)
        return {}
