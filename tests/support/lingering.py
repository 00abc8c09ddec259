"""The real command line, with a command that ends while a LiveKit thread is still in Python."""

import asyncio
import atexit
import threading
import time

import typer

from agent.cli import app, main
from agent.client.process_exit import has_joined_a_room
from agent.errors import SetupError
from agent.launcher.processes import Stopped

ENDINGS = {
    "failed": typer.Exit(3),
    "refused": SetupError("no room"),
    "stopped": Stopped(),
    "crashed": KeyError("a bug"),
}


class SlowToTearDown:
    def __del__(self, sleep=time.sleep):
        sleep(1)


async def hold_a_native_thread():
    from livekit import rtc
    from livekit.rtc._ffi_client import FfiClient

    is_held = threading.Event()

    def deliver(_):
        is_held.set()
        while True:
            time.sleep(0.001)

    FfiClient.instance.queue.put = deliver
    frame = rtc.AudioFrame.create(16000, 1, 160)
    capture = asyncio.create_task(rtc.AudioSource(16000, 1).capture_frame(frame))
    await asyncio.to_thread(is_held.wait)
    capture.cancel()


@app.command()
def linger(ending: str):
    atexit.register(print, "tidied")
    threading.slow_to_tear_down = SlowToTearDown()
    has_joined_a_room.set()
    asyncio.run(hold_a_native_thread())
    print("done")
    if ending in ENDINGS:
        raise ENDINGS[ending]


if __name__ == "__main__":
    main()
