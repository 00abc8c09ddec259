"""Measures in headless Chromium how far the drawn mouth is behind the audio that is played.

Run `python -m benchmarks.lips`, with nothing else running, after `npm ci` in web/frontend.
Add a photo's path to measure that face instead of the portrait.

Each clip crosses a WebRTC connection to an <audio> element, once whole and once cut off at its
loudest. An AudioWorklet that shares nothing with the face notes when the received sound is above
-40 dBFS. The mouth counts as open in any frame where the jaw is not 0.00. Left out: the speaker's
own latency, which makes the sound later, and the screen's, which makes the mouth later.
"""

import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import TypedDict

import numpy as np
from playwright.sync_api import Page, sync_playwright

from agent.client.audio import SAMPLE_RATE, read_clip
from tests.support.face_harness import face_site, launch
from web.faces.photo import prepare_photo

_CLIPS = Path(__file__).parents[1] / "agent" / "loadtest" / "clips"
_LANGUAGES = {"en": "English", "zh": "Chinese"}
_PAUSE_MS = 500

_SOUND_DETECTOR = """registerProcessor("ear", class extends AudioWorkletProcessor {
    process([[samples]]) {
        const level = samples ? Math.hypot(...samples) / Math.sqrt(samples.length) : 0;
        if (level > 0.01) this.port.postMessage(Date.now());
        return true;
    }
});"""

_WATCH = """async (photo) => {
    await call();
    start({look: "mei", photo});
    face.mood = "speaking";
    face.follow(track);
    window.seen = {sound: [], jaw: [], frames: []};

    const context = new AudioContext();
    await context.audioWorklet.addModule("ear.js");
    const ear = new AudioWorkletNode(context, "ear");
    window.heard = context.createMediaStreamSource(speaker.srcObject);
    heard.connect(ear).connect(context.destination);
    ear.port.onmessage = ({data}) => seen.sound.push(data);

    new MutationObserver(() => seen.jaw.push(Date.now()))
        .observe(stage, {attributeFilter: ["data-mouth"]});
    requestAnimationFrame(function count(time) {
        seen.frames.push(time);
        requestAnimationFrame(count);
    });
}"""


class Seen(TypedDict):
    """The times, in milliseconds, of each audible block, change of the jaw, and frame."""

    sound: list[float]
    jaw: list[float]
    frames: list[float]


def play(page: Page, clip: Path, seconds: float = np.inf) -> Seen:
    page.evaluate("seen = {sound: [], jaw: [], frames: []}")
    page.evaluate("([clip, seconds]) => say(clip, {seconds})", [clip.stem, seconds])
    page.wait_for_timeout(_PAUSE_MS)
    assert page.evaluate("stage.dataset.mouth") == "0.00", "the mouth is open in silence"
    seen: Seen = page.evaluate("seen")
    return seen


def loudest_moment(clip: Path) -> float:
    samples = np.frombuffer(read_clip(clip), np.int16).astype(float)
    return float(np.convolve(samples**2, np.ones(SAMPLE_RATE // 50), "same").argmax() / SAMPLE_RATE)


def measure(page: Page, photo: dict[str, str] | None) -> None:
    lags: dict[tuple[str, str], list[float]] = defaultdict(list)
    gaps: list[float] = []
    page.evaluate(_WATCH, photo)
    page.wait_for_timeout(3000)  # a photo loads, and its shaders compile
    for clip in sorted(_CLIPS.glob("*.wav")):
        language = _LANGUAGES[clip.stem[:2]]
        whole, cut = play(page, clip), play(page, clip, loudest_moment(clip))
        for seen, ending in (whole, "closes at the end"), (cut, "closes on an interruption"):
            lags[language, "opens"].append(seen["jaw"][0] - seen["sound"][0])
            lags[language, ending].append(seen["jaw"][-1] - seen["sound"][-1])
            gaps.extend(np.diff(seen["frames"]))

    shown = page.evaluate("stage.dataset.face")
    assert shown == ("photo" if photo else "portrait"), page.evaluate("troubles")
    print("| Language | The mouth | Times | Median, after the sound | Worst |")
    print("|---|---|---|---|---|")
    for (language, event), values in lags.items():
        median, worst = statistics.median(values), max(values, key=abs)
        print(f"| {language} | {event} | {len(values)} | {median:+.0f} ms | {worst:+.0f} ms |")
    print(
        f"\nThe {shown}, 600 pixels square: {1000 / statistics.mean(gaps):.0f} frames a second;",
        f"99 frames in 100 take {np.percentile(gaps, 99):.0f} ms or less.",
    )


def add_photo(photo: Path, folder: str) -> dict[str, str]:
    picture, landmarks = (Path(shutil.copy(file, folder)).name for file in prepare_photo(photo))
    return {"picture": picture, "landmarks": landmarks}


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        face_site(Path(folder)) as url,
        sync_playwright() as playwright,
    ):
        Path(folder, "ear.js").write_text(_SOUND_DETECTOR)
        tab = launch(playwright).new_page(viewport={"width": 600, "height": 600})
        tab.goto(url)
        measure(tab, add_photo(Path(sys.argv[1]), folder) if sys.argv[1:] else None)
