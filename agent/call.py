"""One call, from dispatch to hang-up. It runs in a job process of its own."""

import asyncio
import functools
import logging
import sys

from livekit.agents import (
    AgentSession,
    ConversationItemAddedEvent,
    JobContext,
    JobProcess,
    inference,
    room_io,
    utils,
)
from livekit.agents.voice.agent_session import SessionConnectOptions
from livekit.plugins import silero

from bridge import GatewayLLM
from bridge.history import to_messages
from model_layer import Gateway, Registry
from model_layer.network import tls_context

from . import phrases
from .config import Config
from .config.environment import setting
from .conversations import Conversations
from .persona import Persona, drop_apology
from .prompt import MAX_TEXT_CHARACTERS, build_request
from .rooms import READY_ATTRIBUTE, Ticket, bypass_proxy_if_exempt
from .speech.ears import Ears
from .speech.services import Services
from .speech.voice import Voice

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 0.3  # ends an utterance; the turn detector then decides if the turn is over
_ECHO_WARM_UP_SECONDS = 1.0  # no barge-in while the browser's echo canceller learns the room
_JOIN_SECONDS = 120


def prepare(process: JobProcess) -> None:
    """Load what is slow before a visitor is waiting."""
    process.userdata["vad"] = silero.VAD.load(min_silence_duration=_SILENCE_SECONDS)
    tls_context()


async def hold_call(config: Config, job: JobContext) -> None:
    ticket = Ticket.model_validate_json(job.job.metadata)
    if (project := config.projects.get(ticket.project)) is None:
        log.error("this worker's config has no project %s; restart it", ticket.project)
        await job.delete_room()
        return
    bypass_proxy_if_exempt(setting("LIVEKIT_URL"))
    await job.connect()
    registry, services = Registry(config.endpoints), Services(config.endpoints)
    conversations = Conversations()
    gateway = Gateway(project.policy, registry)
    for resource in (gateway, registry, services, conversations):
        job.add_shutdown_callback(resource.aclose)

    history = await conversations.history(project.id, ticket.session) or []
    persona = Persona(project, job.room, history, ticket.language)
    detector = job.proc.userdata["vad"]
    session = AgentSession[None](
        vad=detector,
        stt=Ears(
            services.recognisers(project.stt, project.language),
            detector,
            on_unheard=lambda: persona.excuse(phrases.NOT_HEARD),
        ),
        llm=GatewayLLM(
            gateway,
            build_request=functools.partial(build_request, project),
        ),
        tts=Voice(services.voices(project.tts), lambda: persona.language),
        # Left unsaid, both of these would use LiveKit's cloud.
        turn_handling={
            "turn_detection": inference.TurnDetector(version="v1-mini"),
            "interruption": {"mode": "vad"},
        },
        aec_warmup_duration=_ECHO_WARM_UP_SECONDS,
        conn_options=SessionConnectOptions(max_unrecoverable_errors=sys.maxsize),
    )

    @session.on("conversation_item_added")
    def remember(event: ConversationItemAddedEvent) -> None:
        if event.item.type == "message":
            drop_apology(event.item)
            conversations.append(project.id, ticket.session, to_messages([event.item]))

    session.on("close", lambda _: job.shutdown("the call ended"))
    await session.start(
        persona,
        room=job.room,
        room_options=room_io.RoomOptions(
            participant_identity=ticket.visitor,
            text_input=room_io.TextInputOptions(functools.partial(_answer_typed, persona)),
            delete_room_on_close=True,
        ),
        record=False,
        session_host=False,  # or any visitor could read the prompt and drive the session
    )
    # LiveKit would hold up a shutdown for as long as this function waits.
    welcoming = asyncio.create_task(_welcome(job, persona, ticket.visitor, greet=not history))
    warming = asyncio.create_task(gateway.warm())
    job.add_shutdown_callback(lambda: utils.aio.cancel_and_wait(welcoming, warming))


async def _welcome(job: JobContext, persona: Persona, visitor: str, *, greet: bool) -> None:
    try:
        await asyncio.wait_for(job.wait_for_participant(identity=visitor), _JOIN_SECONDS)
    except (TimeoutError, RuntimeError):  # the latter if the room closes first
        job.shutdown("the visitor never came")
        return
    log.info("call began in %s", job.room.name)
    if greet:
        await persona.greet()
    if job.room.isconnected():
        await job.room.local_participant.set_attributes({READY_ATTRIBUTE: "true"})


async def _answer_typed(
    persona: Persona, session: AgentSession[None], typed: room_io.TextInputEvent
) -> None:
    if not (text := typed.text.strip()):
        return
    await session.interrupt()
    if len(text) > MAX_TEXT_CHARACTERS:
        persona.excuse(phrases.TOO_LONG)
    else:
        session.generate_reply(user_input=text)
