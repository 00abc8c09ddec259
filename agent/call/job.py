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
from ..listening.listener import Listener
from ..listening.silence import SilenceWatch
from ..listening.voice_activity import load_silero
from ..mind import Mind
from ..rooms import bypass_proxy_if_exempt
from ..speech.interfaces import HEARING_RATE
from ..speech.phrasebook import Phrasebook
from ..speech.services import Services
from ..speech.voice import Voice
from ..storage.call_log import CallLog
from ..storage.remote import RemoteStore
from ..storage.store import LocalStore, NoStore, Store
from ..ticket import Ticket
from .announcer import Announcer
from .avatar import start_avatar
from .host import Host
from .inbox import Inbox
from .inspector import Inspector, refuse_drill
from .journal import Journal
from .persona import Persona
from .playback import FRAME_MS, PausableOutput, follow_playback
from .session import is_replying, make_session
from .turn_taking import ListenerSTT, TurnTaking

log = logging.getLogger(__name__)

# Browsers control their own gain.
_AUDIO_INPUT = room_io.AudioInputOptions(
    sample_rate=HEARING_RATE, frame_size_ms=FRAME_MS, auto_gain_control=False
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
    services.recognisers.report = journal.note_recognition
    services.voices.report = journal.note_synthesis
    listener = Listener(project, services.recognisers, job.proc.userdata["vad"])
    resources.callback(listener.close)

    def is_idle() -> bool:
        return listener.is_idle and not is_replying(session)

    phrasebook = Phrasebook(project, services.voices, is_idle)
    announcer = Announcer(job.room, ticket.visitor)
    mind.wake()

    history = await store.history(project.id, ticket.session) or []
    dialogue = Dialogue(mind, store, ticket.session, history)
    persona = Persona(project, job.room, dialogue, listener, journal, ticket.language)
    host = await own(aclosing(Host(job, project, persona, call_log)))
    (may_speak := asyncio.Event()).set()
    voice = Voice(services.voices, phrasebook, may_speak, lambda: persona.language)
    session = make_session(transcripts := ListenerSTT(listener), GatewayLLM(mind.gateway), voice)
    silence = SilenceWatch(lambda: not is_idle(), persona.remark)
    inbox = Inbox(persona, dialogue, journal, listener, silence.note_visitor)
    _follow(session, persona, journal, announcer, listener, silence)
    session.on("close", host.on_session_closed)

    offer = job.room.local_participant.register_rpc_method
    offer(topics.GREET_METHOD, persona.greet_again)
    offer(topics.TALK_METHOD, inbox.receive_button)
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
    assert session.output.audio
    session.output.audio = PausableOutput(session.output.audio, may_speak)
    host.spawn(TurnTaking(session, transcripts, may_speak, persona, journal, announcer).run())
    host.spawn(follow_playback(job.room, ticket.visitor, listener.note_playback))
    host.spawn(listener.fill_gaps())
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
    listener: Listener,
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
        is_audible = event.new_state == "speaking"
        is_thinking = event.new_state == "thinking"
        listener.note_agent(is_replying=is_audible or is_thinking, is_audible=is_audible)
        if is_audible:
            journal.note_audible()


def _open_store() -> Store:
    if url := setting("NEVERMUTE_WEB_URL"):
        return RemoteStore(url, setting("NEVERMUTE_OPERATOR_TOKEN"))
    try:
        return LocalStore()
    except SetupError as error:  # such as a full disk
        log.error("going on without storing: %s", error)
        return NoStore()
