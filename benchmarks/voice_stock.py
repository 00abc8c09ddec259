"""A stock LiveKit agent, written as LiveKit's documentation shows, for `benchmarks.voice` to call.

It differs from the defaults only to avoid LiveKit's cloud, to take raw PCM as we do, and to
accept every call. `tuned` adds preemptive speech, and gives up on a model after one second.
`floor` is the same worker with no agent: it only sends the visitor's audio back.
A number chooses a `RealtimeModel`, and is the milliseconds of silence that end a turn.
"""

import asyncio
import functools
import math
import signal
import sys
from typing import Never

from livekit import rtc
from livekit.agents import (
    Agent,
    AgentServer,
    AgentSession,
    JobContext,
    JobProcess,
    TurnHandlingOptions,
    inference,
    llm,
)
from livekit.plugins import openai
from openai.types.realtime.realtime_audio_input_turn_detection import ServerVad

# These are copied, because importing our code would add to this agent's memory.
_AGENT_NAME = "nevermute"
_AGENT_ATTRIBUTE = "nevermute.agent"
_READY_ATTRIBUTE = "nevermute.ready"
_KEY = "stand-in"
_SAMPLE_RATE, _FRAME_MS = 24_000, 50  # the defaults of an `AgentSession`


def prepare(process: JobProcess) -> None:
    process.userdata["vad"] = inference.VAD()


async def hold_call(url: str, tuned: bool, job: JobContext) -> None:
    primary, backup = f"{url}/primary/v1", f"{url}/backup/v1"
    models: list[llm.LLM[Never]] = [
        openai.LLM(model="stand-in", base_url=each, api_key=_KEY) for each in (primary, backup)
    ]
    session = AgentSession[None](
        vad=job.proc.userdata["vad"],
        stt=openai.STT(
            model="stand-in",
            base_url=primary,
            api_key=_KEY,
            detect_language=True,
            use_realtime=False,
        ),
        llm=llm.FallbackAdapter(models, attempt_timeout=1)
        if tuned
        else llm.FallbackAdapter(models),
        tts=openai.TTS(model="stand-in", base_url=primary, api_key=_KEY, response_format="pcm"),
        turn_handling={
            "turn_detection": inference.TurnDetector(version="v1-mini"),
            "interruption": {"mode": "vad"},
            "preemptive_generation": {"preemptive_tts": tuned},
        },
    )
    await _start(session, job)


async def hold_realtime_call(url: str, silence_ms: int, job: JobContext) -> None:
    """The service decides the turns, with its server VAD."""
    detection = ServerVad(
        type="server_vad",
        silence_duration_ms=silence_ms,
        create_response=True,
        interrupt_response=True,
    )
    model = openai.realtime.RealtimeModel(base_url=url, api_key=_KEY, turn_detection=detection)
    turns: TurnHandlingOptions = {"turn_detection": "realtime_llm"}
    await _start(AgentSession[None](llm=model, vad=None, turn_handling=turns), job)


async def _start(session: AgentSession[None], job: JobContext) -> None:
    await session.start(Agent(instructions="You are a guide."), room=job.room, record=False)
    await job.connect()
    await job.room.local_participant.set_attributes({_READY_ATTRIBUTE: "true"})


async def echo(job: JobContext) -> None:
    await job.connect()
    agent, source = job.room.local_participant, rtc.AudioSource(_SAMPLE_RATE, 1)
    microphone = rtc.TrackSource.SOURCE_MICROPHONE
    frames = rtc.AudioStream.from_participant(
        participant=await job.wait_for_participant(),
        track_source=microphone,
        sample_rate=_SAMPLE_RATE,
        frame_size_ms=_FRAME_MS,
    )
    track = rtc.LocalAudioTrack.create_audio_track("echo", source)
    await agent.publish_track(track, rtc.TrackPublishOptions(source=microphone))
    await agent.set_attributes({_READY_ATTRIBUTE: "true", "lk.agent.state": "listening"})
    job.add_shutdown_callback(lambda: frames.aclose())
    async for event in frames:
        await source.capture_frame(event.frame)


async def serve(port: str, url: str, settings: str) -> None:
    server = AgentServer(
        host="127.0.0.1",
        port=int(port),
        setup_fnc=prepare,
        load_fnc=lambda: 0.0,
        load_threshold=math.inf,
        num_idle_processes=2,
        initialize_process_timeout=60,
    )
    entry = functools.partial(hold_call, url, settings == "tuned")
    if settings.isdecimal():
        entry = functools.partial(hold_realtime_call, url, int(settings))
    server.rtc_session(
        echo if settings == "floor" else entry,
        agent_name=_AGENT_NAME,
        on_request=lambda request: request.accept(attributes={_AGENT_ATTRIBUTE: "true"}),
    )
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    running = asyncio.create_task(server.run())
    running.add_done_callback(lambda _: stopped.set())
    await stopped.wait()
    await server.aclose()
    await running


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
