"""Times the local recognisers and voices in each language, and counts the recognisers' errors.

Run `python -m benchmarks.local_speech`, with nothing else running. It downloads what it lacks.
"""

import difflib
import json
import statistics
import time
from pathlib import Path

import httpx
import opencc

from agent import local
from agent.stack.local_host import local_host
from model_layer.language import words_of

_CLIPS = Path(__file__).parents[1] / "agent" / "loadtest" / "clips"
_RECOGNISERS = ("whisper-base", "whisper-small")
_CLAUSES = (("piper", "Of course,"), ("kokoro", "Of course,"), ("kokoro", "欢迎来到博物馆，"))


def recognition(host: httpx.Client, model: str, language: str) -> str:
    transcripts = json.loads((_CLIPS / "transcripts.json").read_text("utf-8"))
    seconds, wrong, total = [], 0, 0
    for path in sorted(_CLIPS.glob(f"{language}_*.wav")):
        started = time.monotonic()
        files = {"file": path.read_bytes()}
        text = host.post("audio/transcriptions", data={"model": model}, files=files).json()["text"]
        seconds.append(time.monotonic() - started)
        said, heard = words_of(transcripts[path.name]), words_of(opencc.OpenCC("t2s").convert(text))
        edits = difflib.SequenceMatcher(None, said, heard).get_opcodes()
        wrong += sum(max(a2 - a1, b2 - b1) for kind, a1, a2, b1, b2 in edits if kind != "equal")
        total += len(said)
    return f"| {model} | {language} | {statistics.median(seconds):.2f} s | {wrong} of {total} |"


def synthesis(host: httpx.Client, model: str, clause: str) -> str:
    seconds = []
    for _ in range(5):
        started = time.monotonic()
        body = {"model": model, "input": clause, "response_format": "pcm"}
        host.post("audio/speech", json=body).raise_for_status()
        seconds.append(time.monotonic() - started)
    return f"| {model} | {clause} | {statistics.median(seconds):.2f} s | |"


if __name__ == "__main__":
    names = [*_RECOGNISERS, "piper", "kokoro"]
    assert all(map(local.obtain, names))
    with local_host(names) as (health, child):
        child.wait_until_healthy(health)
        url = health.replace("healthz", "v1")
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            for name in _RECOGNISERS:
                print(recognition(client, name, "en"), recognition(client, name, "zh"), sep="\n")
            for name, text in _CLAUSES:
                print(synthesis(client, name, text))
