"""Debian's Firefox, with a PulseAudio server of its own. With no sound device, it has no audio."""

import asyncio
import os
import subprocess
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from model_layer.tasks import TaskSet
from tests.support.processes import eventually, running

_PREFERENCES = {
    "fission.webContentIsolationStrategy": 0,  # or the driver's input misses a cross-site frame
    "media.navigator.permission.disabled": True,
    "network.dns.localDomains": "shop.test",
}
_DEVICES = """
load-module module-native-protocol-unix auth-anonymous=1 socket={socket}
load-module module-null-sink sink_name=loudspeaker norewinds=1
load-module module-null-sink sink_name=visitor norewinds=1
load-module module-remap-source source_name=microphone master=visitor.monitor
set-default-sink loudspeaker
set-default-source microphone
"""


@asynccontextmanager
async def firefox(playwright, program, microphone):
    """As in Chromium, the file `microphone` plays from its start whenever a page opens one."""
    with TemporaryDirectory() as name:  # a socket's path must be short
        socket, script = Path(name, "socket"), Path(name, "devices.pa")
        script.write_text(_DEVICES.format(socket=socket))
        env = os.environ | {"PULSE_SERVER": f"unix:{socket}", "HOME": name, "XDG_RUNTIME_DIR": name}
        command = ["pulseaudio", "-n", f"--file={script}", "--exit-idle-time=-1"]
        with running(command, Path(name, "log"), env=env) as server:
            assert eventually(socket.exists), server.log
            # This channel speaks WebDriver BiDi, and so needs no patched build of Firefox.
            browser = await playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program,
                env=env,
                firefox_user_prefs=_PREFERENCES,
            )
            async with browser, aclosing(TaskSet()) as tasks:
                tasks.start(_play_when_recorded(microphone, env))
                yield browser


async def _play_when_recorded(file, env):
    def is_recorded():
        command = ["pactl", "list", "source-outputs"]
        return b"firefox" in subprocess.run(command, env=env, capture_output=True).stdout.lower()

    async def until(state):
        while await asyncio.to_thread(is_recorded) != state:  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    while True:
        await until(True)
        with running(["paplay", "--device=visitor", file], file.with_suffix(".log"), env=env):
            await until(False)
