"""Times real calls: turn-taking, a hung recogniser or voice, and 200 turns on end.

Run `python -m benchmarks.conversation` after `make setup`, with nothing else running. The LiveKit
server, the worker, the turn detector and the audio are real. The services are the tests' stand-ins:
recognition and speech take 150 ms, and the model 200 ms and then 20 ms a token.
"""

import asyncio
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import psutil

from agent.caller import Caller, call
from agent.clips import trim_silence
from agent.stack.ports import free_port
from tests.support import stand_in
from tests.support.audio import CLIPS, clip, first_sound, seconds_of, silence
from tests.support.processes import python, running

_TRANSCRIPTS = json.loads((CLIPS / "transcripts.json").read_text("utf-8"))
_QUESTIONS = ("en_capital", "en_intro", "en_booking", "zh_weather", "zh_intro", "zh_booking")
_MARGIN_BYTES = 4800  # of silence, which trimming leaves at each end
_SERVICE_SECONDS = 0.15


def _after_a_moment(behaviour: Callable[..., Any]) -> Callable[..., Any]:
    async def behave(*request: object) -> Any:
        await asyncio.sleep(_SERVICE_SECONDS)
        return await behaviour(*request)

    return behave


def _speech(name: str) -> bytes:
    return trim_silence(clip(name))[_MARGIN_BYTES:-_MARGIN_BYTES]


class Scene:
    def __init__(self, lab: Any, caller: Caller) -> None:
        self.lab, self.caller = lab, caller

    async def wait_after(self, speech: bytes, *transcripts: str, deaf: bool = False) -> float:
        """Seconds from the caller's last sample to the agent's first sound."""
        for ears in ("ears", "backup-ears"):
            self.lab.script(ears, *(_after_a_moment(stand_in.hears(t)) for t in transcripts))
        if deaf:
            self.lab.script("ears", stand_in.hangs)
        exchange = await self.caller.say(speech)
        return float(first_sound(exchange.audio) - seconds_of(speech))

    async def ask(self, name: str, *, deaf: bool = False) -> float:
        return await self.wait_after(_speech(name), _TRANSCRIPTS[f"{name}.wav"], deaf=deaf)

    async def turn_taking(self) -> None:
        for name in _QUESTIONS:
            waits = [await self.ask(name) for _ in range(3)]
            print(f"| {_TRANSCRIPTS[f'{name}.wav']} | {statistics.median(waits):.2f} s |")
        halves, spoken_over = (
            (("I would like to book.", "A table."), ("帮我订下周三。", "的机票。")),
            0,
        )
        for name, transcripts in zip(("en_booking", "zh_booking"), halves, strict=True):
            for share in (0.4, 0.5, 0.6, 0.7):
                cut = int(len(whole := _speech(name)) * share) // 2 * 2
                paused = whole[:cut] + silence(1.3) + whole[cut:]
                spoken_over += await self.wait_after(paused, *transcripts) < 0
        print(f"| Spoke into a pause of 1.3 s in mid-sentence | {spoken_over} of 8 |")

    async def hangs(self) -> None:
        usual = statistics.median([await self.ask("en_capital") for _ in range(3)])
        added = [await self.ask("en_capital", deaf=True) - usual for _ in range(3)]
        print(f"| Added by a hung recogniser, turn by turn | {_listed(added)} |")
        self.lab.script("voice", stand_in.hangs)
        added = [await self.ask("en_capital", deaf=True) - usual for _ in range(3)]
        print(f"| Added by a hung voice, turn by turn | {_listed(added)} |")

    async def long_call(self, stack: psutil.Process) -> None:
        self.lab.script("big", stand_in.says("Yes, it is.", after=0.2, gap=0.02))
        waits, memory = [], []
        for turn in range(1, 201):
            waits.append(await self.wait_after(_speech("en_okay"), f"Is hall {turn} open today?"))
            if turn in (20, 100, 200):
                jobs = [each for each in stack.children(recursive=True) if _is_a_job(each)]
                memory.append(max(each.memory_full_info().uss for each in jobs) / 2**20)
        medians = [statistics.median(waits[end - 20 : end]) for end in (20, 100, 200)]
        print(f"| Median wait in the 20 turns up to turn 20, 100 and 200 | {_listed(medians)} |")
        print(f"| The call's own memory then | {', '.join(f'{mb:.0f}' for mb in memory)} MB |")


def _is_a_job(process: psutil.Process) -> bool:
    parent = process.parent()
    return parent is not None and "forkserver" in " ".join(parent.cmdline())


def _listed(seconds: list[float]) -> str:
    return ", ".join(f"{each:.2f}" for each in seconds) + " s"


async def main(lab: Any) -> None:
    project = {
        "greeting": "",
        "model": "lab:big",
        "stt": ["lab:ears", "lab:backup-ears"],
        "tts": ["lab:voice", "lab:backup-voice"],
    }
    config = {"providers": {"lab": {"base-url": lab.url}}, "digitalhuman": project}
    await asyncio.to_thread(Path("nevermute.yaml").write_text, json.dumps(config))
    port = free_port()
    with running(python("agent", "up", "--port", port), Path("up.log")) as stack:
        stack.wait_for("Open http")
        up = psutil.Process(stack.process.pid)
        scenes = (Scene.turn_taking, Scene.hangs, lambda scene: scene.long_call(up))
        for play in scenes:
            lab.script("big", stand_in.says("Of course, I can help.", after=0.2, gap=0.02))
            for voice in ("voice", "backup-voice"):
                lab.script(voice, _after_a_moment(stand_in.hums()))
            async with call(f"http://127.0.0.1:{port}", "1") as caller:
                await asyncio.sleep(1.5)  # the stock phrases are being recorded
                await play(Scene(lab, caller))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder), stand_in.StandIn() as stand_ins:
        for name in ("NEVERMUTE_CONFIG", "LIVEKIT_URL"):
            os.environ.pop(name, None)
        os.environ["NEVERMUTE_DATA_DIR"] = folder
        asyncio.run(main(stand_ins))
