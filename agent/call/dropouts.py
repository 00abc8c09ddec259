"""Asks the visitor to repeat what a network or LiveKit outage kept from the agent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from livekit import rtc

from .voice_agent import VoiceAgent

_POLL_SECONDS = 1.0
_PACKETS_A_SECOND = 55  # sound takes 50, and silence takes 5 or fewer
_LATE_AUDIO_SECONDS = 3.0  # packets that were only delayed are played in this time


async def ask_after_dropouts(
    agent: VoiceAgent, count_packets: Callable[[], Awaitable[int | None]]
) -> None:
    """A dropout is a second with no packets, followed by more than a second can hold.

    A microphone that was muted, or that sends nothing in silence, shows no such excess.
    """
    clock = asyncio.get_running_loop().time
    count, counted_at, had_stopped = None, clock(), False
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        earlier, count = count, await count_packets()
        seconds, counted_at = clock() - counted_at, clock()
        added = None if count is None or earlier is None else count - earlier
        if had_stopped and added and added > seconds * _PACKETS_A_SECOND:
            turns = agent.spoken_turns
            await asyncio.sleep(_LATE_AUDIO_SECONDS)
            with suppress(RuntimeError):  # the session is closing
                await agent.ask_to_repeat(turns_before=turns)
        had_stopped = added == 0


async def microphone_packets(room: rtc.Room, identity: str) -> int | None:
    """How many packets the microphone has sent, lost ones included. None if that is not known."""
    person = room.remote_participants.get(identity)
    for each in [*person.track_publications.values()] if person else ():
        if each.track and each.source == rtc.TrackSource.SOURCE_MICROPHONE:
            with suppress(Exception):  # LiveKit raises a plain Exception if the track has ended
                for stats in await each.track.get_stats():
                    if stats.HasField("inbound_rtp"):
                        counts = stats.inbound_rtp.received
                        return counts.packets_received + counts.packets_lost
    return None
