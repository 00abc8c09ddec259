"""Puts one call together."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing

from livekit.agents import (
    AgentSession,
    AgentStateChangedEvent,
    ConversationItemAddedEvent,
    JobContext,
    JobProcess,
    room_io,
    telemetry,
)

from bridge import GatewayLLM
from model_layer import Registry

from .. import logs, topics, tracing
from ..config import Config, Project
from ..config.environment import setting
from ..dialogue import Dialogue
from ..errors import SetupError
from ..fleet import Fleet
from ..mind import Mind
from ..rooms import bypass_proxy_if_exempt
from ..speech.activity import WINDOW_SECONDS, load_silero
from ..speech.interfaces import HEARING_RATE
from ..speech.phrasebook import Phrasebook
from ..speech.services import Services
from ..storage.call_log import CallLog
from ..storage.remote import RemoteStore
from ..storage.store import LocalStore, NoStore, Store
from ..ticket import Ticket
from ..turns.detector import TurnDetector
from ..turns.floor import Floor
from ..turns.silence import SilenceWatch
from .announcer import Announcer
from .avatar import start_avatar
from .host import Host
from .inbox import Inbox
from .inspector import Inspector, refuse_drill
from .journal import Journal
from .persona import Persona
from .session import is_replying, make_session

log = logging.getLogger(__name__)

# At the ears' own rate. Two windows a frame, since each frame costs more than what is in it.
# Browsers control their own gain.
_AUDIO_INPUT = room_io.AudioInputOptions(
    sample_rate=HEARING_RATE, frame_size_ms=round(2000 * WINDOW_SECONDS), auto_gain_control=False
)


def prepare(process: JobProcess) -> None:
    """Load what is slow before a visitor is waiting."""
    process.userdata["vad"] = load_silero()
    logs.attach_labels()


async def hold_call(current_config: Callable[[], Config], job: JobContext) -> None:
    config, ticket = current_config(), Ticket.model_validate_json(job.job.metadata)
    logs.label(call=job.job.room.name)
    if (project := config.projects.get(ticket.project)) is None:
        log.error("this worker's config has no project %s", ticket.project)
        await job.delete_room()
        return
    bypass_proxy_if_exempt(setting("LIVEKIT_URL"))
    await job.connect()
    resources = AsyncExitStack()
    job.add_shutdown_callback(lambda: resources.aclose())
    if provider := tracing.start_exporting():
        telemetry.set_tracer_provider(provider, allow_pii=config.keeps_transcripts)
        resources.push_async_callback(asyncio.to_thread, provider.shutdown)
    await _converse(job, config, project, ticket, resources)


async def _converse(
    job: JobContext, config: Config, project: Project, ticket: Ticket, resources: AsyncExitStack
) -> None:
    own = resources.enter_async_context
    store = await own(aclosing(await asyncio.to_thread(_open_store)))
    call_log = CallLog(store, job.room.name, ticket, config.keeps_transcripts)
    journal = Journal(project.policy.primary, call_log.keep)
    resources.callback(journal.close)
    fleet = await own(aclosing(await Fleet.join(config)))
    registry = await own(aclosing(Registry(config.endpoints, limits=fleet.limits)))
    mind = await own(aclosing(Mind(project, registry, fleet.health)))
    services = await own(aclosing(Services(project, config.endpoints, fleet)))
    floor = Floor()
    phrasebook = Phrasebook(project, services.voices, floor.is_lull)
    announcer = Announcer(job.room, ticket.visitor)
    mind.wake()

    history = await store.history(project.id, ticket.session) or []
    dialogue = Dialogue(mind, store, ticket.session, history)
    persona = Persona(project, job.room, dialogue, floor, journal, ticket.language)
    host = await own(aclosing(Host(job, project, persona, call_log)))
    session = make_session(
        project,
        persona,
        GatewayLLM(mind.gateway),
        services=services,
        phrasebook=phrasebook,
        floor=floor,
        journal=journal,
        turns=await own(aclosing(TurnDetector(floor))),
        likelihood=job.proc.userdata["vad"],
    )
    silence = SilenceWatch(
        lambda: is_replying(session) or floor.visitor_is_speaking, persona.remark
    )
    inbox = Inbox(persona, dialogue, journal, silence.note_visitor)
    _follow(session, persona, journal, announcer, silence)
    session.on("close", host.on_session_closed)

    offer = job.room.local_participant.register_rpc_method
    offer(topics.GREET_METHOD, persona.greet_again)
    offer(topics.DRILL_METHOD, refuse_drill)
    if ticket.operator:
        inspector = Inspector(
            mind.gateway,
            [spec for spec in project.policy.chain if not config.key_problem(spec)],
            services,
            announcer,
            language=lambda: persona.language,
            before_drilling=fleet.detach,
        )
        journal.watchers.append(inspector.watch)
        offer(topics.DRILL_METHOD, inspector.drill)
        host.spawn(inspector.run())
    job.room.register_byte_stream_handler(topics.PICTURE, inbox.receive_picture)

    # An avatar that leaves takes the voice with it, so make way for an agent that does without.
    if project.face.plugin and (
        ticket.seconds_used
        or not await start_avatar(
            project.face, session, job.room, lambda: job.shutdown("the avatar left")
        )
    ):
        announcer.send(topics.EVENT, type="no_avatar")
    await session.start(
        persona,
        room=job.room,
        room_options=room_io.RoomOptions(
            participant_identity=ticket.visitor,
            audio_input=_AUDIO_INPUT,
            text_input=room_io.TextInputOptions(inbox.answer_typed),
        ),
        record=False,
        session_host=False,  # or any visitor could read the prompt and drive the session
    )
    # LiveKit would hold up a shutdown for as long as this function waits.
    host.spawn(host.welcome(announcer, phrasebook, silence))
    host.spawn(mind.gateway.warm())
    if config.hosts_local_models and project.policy.primary.startswith("local:"):
        host.spawn(mind.prime(history))


def _follow(
    session: AgentSession[None],
    persona: Persona,
    journal: Journal,
    announcer: Announcer,
    silence: SilenceWatch,
) -> None:
    journal.watchers.append(announcer.watch_tools)

    @session.on("conversation_item_added")
    def on_item(event: ConversationItemAddedEvent) -> None:
        if event.item.type == "message":
            persona.remember(event.item)
            if event.item.role == "user":
                silence.note_visitor()
            elif event.item.interrupted:
                announcer.send(topics.EVENT, type="interrupted")

    @session.on("agent_state_changed")
    def on_state(event: AgentStateChangedEvent) -> None:
        if event.new_state == "speaking":
            journal.note_audible()


def _open_store() -> Store:
    if url := setting("NEVERMUTE_WEB_URL"):
        return RemoteStore(url, setting("NEVERMUTE_OPERATOR_TOKEN"))
    try:
        return LocalStore()
    except SetupError as error:  # such as a full disk
        log.error("going on without storing: %s", error)
        return NoStore()
