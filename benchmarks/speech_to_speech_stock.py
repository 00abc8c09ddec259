"""A stock LiveKit agent with a `RealtimeModel`, for `benchmarks.speech_to_speech` to call.

The service decides the turns with its server VAD. Arguments: a port, the service's address, and
the milliseconds of silence that end a turn.
"""

import asyncio
import functools
import math
import signal
import sys

from livekit.agents import Agent, AgentServer, AgentSession, JobContext
from livekit.plugins import openai
from openai.types.realtime.realtime_audio_input_turn_detection import ServerVad

from .voice_stock import _AGENT_ATTRIBUTE, _AGENT_NAME, _KEY, _READY_ATTRIBUTE


async def hold_call(url: str, silence_ms: int, job: JobContext) -> None:
    detection = ServerVad(
        type="server_vad",
        silence_duration_ms=silence_ms,
        create_response=True,
        interrupt_response=True,
    )
    model = openai.realtime.RealtimeModel(base_url=url, api_key=_KEY, turn_detection=detection)
    session = AgentSession[None](
        llm=model, vad=None, turn_handling={"turn_detection": "realtime_llm"}
    )
    await session.start(Agent(instructions="You are a guide."), room=job.room, record=False)
    await job.connect()
    await job.room.local_participant.set_attributes({_READY_ATTRIBUTE: "true"})


async def serve(port: str, url: str, silence_ms: str) -> None:
    server = AgentServer(
        host="127.0.0.1",
        port=int(port),
        load_fnc=lambda: 0.0,
        load_threshold=math.inf,
        num_idle_processes=2,
        initialize_process_timeout=60,
    )
    server.rtc_session(
        functools.partial(hold_call, url, int(silence_ms)),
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
