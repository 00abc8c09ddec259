"""One call, from dispatch to hang-up. It runs in a job process of its own."""

import asyncio
import logging
from contextlib import AsyncExitStack, aclosing, suppress

from livekit.agents import ConversationItemAddedEvent, JobContext, JobProcess, room_io, utils
from livekit.plugins import silero

from bridge import GatewayLLM
from model_layer import Registry
from model_layer.network import tls_context

from ..config import Config, Project
from ..config.environment import setting
from ..dialogue import Dialogue
from ..mind import Mind
from ..rooms import PICTURE_TOPIC, READY_ATTRIBUTE, Ticket, bypass_proxy_if_exempt
from ..speech.phrasebook import Phrasebook
from ..speech.services import Services
from ..storage.conversations import Conversations
from ..turns.detector import TurnDetector
from ..turns.floor import Floor
from ..turns.silence import SilenceWatch
from .inbox import Inbox
from .persona import Persona
from .session import SILENCE_SECONDS, is_replying, make_session

log = logging.getLogger(__name__)

_JOIN_SECONDS = 120


def prepare(process: JobProcess) -> None:
    """Load what is slow before a visitor is waiting."""
    process.userdata["vad"] = silero.VAD.load(min_silence_duration=SILENCE_SECONDS)
    tls_context()


async def hold_call(config: Config, job: JobContext) -> None:
    ticket = Ticket.model_validate_json(job.job.metadata)
    if (project := config.projects.get(ticket.project)) is None:
        log.error("this worker's config has no project %s; restart it", ticket.project)
        await job.delete_room()
        return
    bypass_proxy_if_exempt(setting("LIVEKIT_URL"))
    await job.connect()
    resources = AsyncExitStack()
    job.add_shutdown_callback(lambda: resources.aclose())
    own = resources.enter_async_context
    conversations = await own(aclosing(Conversations()))
    mind = await own(aclosing(Mind(project, await own(aclosing(Registry(config.endpoints))))))
    services = await own(aclosing(Services(project, config.endpoints)))
    floor, phrasebook = Floor(), Phrasebook(project, services.voices)
    mind.wake()

    history = await conversations.history(project.id, ticket.session) or []
    dialogue = Dialogue(mind, conversations, ticket.session, history)
    persona = Persona(project, job.room, dialogue, floor, ticket.language)
    session = make_session(
        project,
        persona,
        GatewayLLM(mind.gateway),
        services=services,
        phrasebook=phrasebook,
        floor=floor,
        turns=await own(aclosing(TurnDetector(floor))),
        activity=job.proc.userdata["vad"],
    )
    silence = SilenceWatch(
        lambda: is_replying(session) or floor.visitor_is_speaking, persona.remark
    )
    inbox = Inbox(persona, dialogue, silence.note_visitor)

    @session.on("conversation_item_added")
    def remember(event: ConversationItemAddedEvent) -> None:
        if event.item.type == "message":
            persona.remember(event.item)
            if event.item.role == "user":
                silence.note_visitor()

    session.on("close", lambda _: job.shutdown("the call ended"))
    job.room.register_byte_stream_handler(PICTURE_TOPIC, inbox.receive_picture)
    await session.start(
        persona,
        room=job.room,
        room_options=room_io.RoomOptions(
            participant_identity=ticket.visitor,
            text_input=room_io.TextInputOptions(inbox.answer_typed),
            delete_room_on_close=True,
        ),
        record=False,
        session_host=False,  # or any visitor could read the prompt and drive the session
    )
    # LiveKit would hold up a shutdown for as long as this function waits.
    hosting = _host(job, project, persona, phrasebook, silence, ticket.visitor, greet=not history)
    tasks = [asyncio.create_task(work) for work in (hosting, mind.gateway.warm())]
    resources.push_async_callback(utils.aio.cancel_and_wait, *tasks)


@utils.log_exceptions(logger=log)
async def _host(
    job: JobContext,
    project: Project,
    persona: Persona,
    phrasebook: Phrasebook,
    silence: SilenceWatch,
    visitor: str,
    *,
    greet: bool,
) -> None:
    """Welcome the visitor, and end the call if they never come or fall silent."""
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
    await phrasebook.prepare(persona.language)
    if project.check_in_after:
        with suppress(RuntimeError):  # the session is closing already
            await silence.until_abandoned(project.check_in_after)
            log.info("ending the call in %s, since the visitor has gone silent", job.room.name)
            persona.session.shutdown()
