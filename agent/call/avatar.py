"""A LiveKit avatar plugin, which takes the agent's audio and publishes it with a video."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from livekit import rtc
from livekit.agents import AgentSession, utils
from livekit.agents.voice.avatar import AvatarSession

from model_layer.tasks import TaskSet

from ..config.settings import Face
from ..imports import import_object

log = logging.getLogger(__name__)

_START_SECONDS = 15


async def start_avatar(
    face: Face,
    session: AgentSession[None],
    room: rtc.Room,
    tasks: TaskSet,
    *,
    on_loss: Callable[[], None],
) -> bool:
    """Returns whether the avatar started. Call it before the session starts."""
    assert face.plugin
    avatar = None
    try:
        async with asyncio.timeout(_START_SECONDS):
            avatar = import_object(face.plugin)(**face.options)
            await avatar.start(session, room=room)
            await avatar.wait_for_join()
    except Exception as error:  # a plugin checks its own key and options
        log.error("showing the portrait, since the avatar plugin failed: %r", error)
        session.output.audio = None
        if avatar:
            tasks.start(_close_if_it_joins(avatar, room))
        return False

    @room.on("participant_disconnected")
    def notice(participant: rtc.RemoteParticipant) -> None:
        if participant.identity == avatar.avatar_identity:
            on_loss()

    return True


async def _close_if_it_joins(avatar: AvatarSession[Any], room: rtc.Room) -> None:
    """Closes an avatar that joins late. It gets no audio, and would cover the portrait."""
    try:
        await utils.wait_for_participant(room, identity=avatar.avatar_identity)
        await avatar.aclose()
    except Exception as error:  # the call ended first, or the plugin failed again
        log.debug("could not dismiss the avatar: %r", error)
