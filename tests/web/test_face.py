"""The face alone in headless Chromium: its lips, photo and 3D avatar, and what it falls back to."""

import base64
import io
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import pytest_asyncio
from PIL import Image, ImageChops
from playwright.async_api import async_playwright

from tests.support.face_harness import ESBUILD, face_site, launch
from tests.support.needs import need
from tests.support.photos import astronaut
from tests.support.tiny_glb import tiny_glb
from web.faces.photo import prepare_photo

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

VALID_AVATAR = Path(__file__).parents[3] / "shared" / "avatars" / "Asian_F_2_Busi.glb"
CLOSED = {"open": 0, "wide": 0, "round": 0, "teeth": 0}
PHOTO = {"picture": "face.webp", "landmarks": "face.json"}

KEEP_CONTEXTS = """() => {
    window.contexts = [];
    window.AudioContext = class extends AudioContext {
        constructor() { super(); contexts.push(this); }
    };
}"""
BLOCK_AUDIO_UNTIL_A_CLICK = """() => {
    let clicked = false;
    addEventListener("click", () => (clicked = true), true);
    window.AudioContext = class extends AudioContext {
        constructor() { super(); window.suspended = this.suspend(); }
        async resume() { if (clicked) await super.resume(); }
    };
}"""
A_SPEAKER_300_MS_LATE = """() => {
    window.AudioContext = class extends AudioContext {
        get outputLatency() { return 0.3; }
        createDelay(longest) { return (window.delay = super.createDelay(longest)); }
    };
}"""
FIREFOX_THAT_COUNTS_LATENCY_READS = """
    Object.defineProperty(navigator, "userAgent", { value: "Gecko/20100101 Firefox/153.0" });
    window.latencyReads = 0;
    window.AudioContext = class extends AudioContext {
        get outputLatency() { return ++latencyReads; }
    };
"""
# Frames come when the test says, and are as far apart as it says, however busy the machine is.
FRAMES_BY_HAND = """() => {
    let waiting = [], now = 0;
    window.requestAnimationFrame = (callback) => waiting.push(callback);
    window.drawFrames = (count, milliseconds) => {
        while (count--) {
            now += milliseconds;
            waiting.splice(0).forEach((callback) => callback(now));
        }
    };
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need(shutil.which("chromium"), "Chromium is not installed")
    need(ESBUILD.exists(), "run npm ci in web/frontend")
    with face_site(tmp_path_factory.mktemp("face")) as url:
        yield url


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tab(site):
    async with async_playwright() as playwright:
        browser = await launch(playwright)
        yield await browser.new_page(viewport={"width": 160, "height": 160})
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def page(tab, site):
    errors = []

    def keep(error):
        errors.append(error)

    tab.on("pageerror", keep)
    await tab.goto(site)
    yield tab
    tab.remove_listener("pageerror", keep)
    await tab.unroute_all(behavior="ignoreErrors")
    assert errors == []


async def in_a_call(page, *preparations):
    await page.evaluate("call()")
    for preparation in preparations:
        await page.evaluate(preparation)
    await page.evaluate("start({look: 'mei'}); face.follow(track)")


async def speak(page):
    await page.evaluate("say('zh_booking', {loop: true})")


async def until(page, condition):
    """Playwright's own waiting needs eval, which the page's policy forbids."""
    deadline = time.monotonic() + 20
    while not await page.evaluate(condition):
        assert time.monotonic() < deadline, f"still waiting for {condition}"
        await page.wait_for_timeout(10)


async def opens(page):
    await until(page, "stage.dataset.mouth > 0.2")


async def closes(page):
    await until(page, "stage.dataset.mouth === '0.00'")


async def stays_closed(page):
    await closes(page)
    for _ in range(10):
        await page.wait_for_timeout(20)
        assert await page.evaluate("stage.dataset.mouth") == "0.00"


async def showing(page):
    return await page.evaluate("[stage.dataset.face, ...[...stage.children].map(c => c.localName)]")


async def serve_avatar(page, body):
    await page.route("**/avatar.glb", lambda route: route.fulfill(body=body))


async def show_avatar(page):
    await serve_avatar(page, tiny_glb("jawOpen"))
    await page.evaluate(FRAMES_BY_HAND)
    await page.evaluate("start({look: 'leo', glb: 'avatar.glb'})")
    await until(page, "stage.dataset.face === 'avatar'")


async def fallback_reason(page):
    await until(page, "troubles.length")
    assert await showing(page) == ["portrait", "svg"]
    [reason] = await page.evaluate("troubles")
    return reason


async def photographs(page, body, *poses):
    await serve_avatar(page, body)
    return await drawn(page, "avatar.glb", poses)


async def serve_photo(page, picture):
    """Returns the landmarks, and the size of the picture that they are in."""
    picture.save("lily.png")
    picture_file, landmarks_file = prepare_photo(Path("lily.png"))
    await page.route("**/face.webp", lambda route: route.fulfill(path=picture_file))
    await page.route("**/face.json", lambda route: route.fulfill(path=landmarks_file))
    return json.loads(landmarks_file.read_text()), Image.open(picture_file).size


async def drawn(page, source, poses):
    urls = await page.evaluate("([source, poses]) => photograph(source, poses)", [source, [*poses]])
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


@pytest.mark.parametrize(
    ("clip", "sounds"),
    [
        # The s and o of "stop", and the w and ai of "wait".
        ("en_stop", {0.08: "teeth", 0.28: "open", 0.54: "round", 0.66: "wide"}),
        # "Please", "for", "seven" and "tonight".
        ("en_booking", {0.16: "wide", 0.92: "round", 1.74: "teeth", 2.28: "open"}),
        # 帮, 我, 订 and the sh of 深.
        ("zh_booking", {0.08: "open", 0.22: "round", 0.46: "wide", 1.9: "teeth"}),
    ],
)
async def test_each_sound_has_its_own_shape(page, clip, sounds):
    mouths = await page.evaluate("clip => mouthsFor(clip, 1)", clip)
    for seconds, shape in sounds.items():
        mouth = mouths[round(seconds * 50) - 1]
        assert max(mouth, key=mouth.get) == shape, seconds
        assert mouth[shape] > 0.5
    assert mouths[-5:] == [CLOSED] * 5


async def test_a_quiet_voice_opens_the_mouth_as_far_as_a_loud_one_and_a_murmur_does_not(page):
    async def widest(gain):
        mouths = await page.evaluate("gain => mouthsFor('zh_booking', gain)", gain)
        return max(mouth["open"] for mouth in mouths)

    assert await widest(0.1) == pytest.approx(await widest(1.5), abs=0.1)
    assert await widest(0.003) == 0


async def test_the_mouth_closes_on_each_of_ten_interruptions_and_moves_with_the_next_answer(page):
    await in_a_call(page)
    await stays_closed(page)
    for _ in range(10):
        await speak(page)
        await opens(page)
        await page.evaluate("interrupt()")
        await closes(page)
    await stays_closed(page)


async def test_the_lips_are_still_for_audio_that_is_blocked_or_no_longer_followed(page):
    await in_a_call(page)
    await speak(page)
    for stop, resume in [("mute(true)", "mute(false)"), ("follow(undefined)", "follow(track)")]:
        await page.evaluate(f"face.{stop}")
        await stays_closed(page)
        await page.evaluate(f"face.{resume}")
        await opens(page)


async def test_the_first_frame_after_a_hidden_tab_shows_what_is_playing_now(page):
    await in_a_call(page, FRAMES_BY_HAND)
    await speak(page)
    await until(page, "drawFrames(1, 16), stage.dataset.mouth > 0.5")
    await page.evaluate("track.enabled = false")
    await page.wait_for_timeout(500)
    assert await page.evaluate("drawFrames(1, 60_000), stage.dataset.mouth") == "0.00"
    await page.evaluate("track.enabled = true")
    await until(page, "drawFrames(1, 16), stage.dataset.mouth > 0.5")


async def test_a_context_that_starts_suspended_is_woken_by_a_click(page):
    await in_a_call(page, BLOCK_AUDIO_UNTIL_A_CLICK)
    await page.evaluate("suspended")
    await speak(page)
    await stays_closed(page)
    await page.mouse.click(10, 10)
    await opens(page)


async def test_the_lips_wait_for_a_slow_speaker(page):
    await in_a_call(page, A_SPEAKER_300_MS_LATE)
    await until(page, "delay.delayTime.value > 0.2")
    await speak(page)
    await opens(page)


async def test_firefox_is_never_asked_for_its_output_latency(tab, site):
    page = await tab.context.browser.new_page(viewport=tab.viewport_size)
    async with page:
        await page.add_init_script(FIREFOX_THAT_COUNTS_LATENCY_READS)
        await page.goto(site)
        await in_a_call(page)
        await speak(page)
        await opens(page)
        assert await page.evaluate("latencyReads") == 0


async def test_following_many_tracks_leaves_nothing_running(page):
    await in_a_call(page, KEEP_CONTEXTS)
    await page.evaluate("for (let i = 0; i < 20; i++) face.follow(track.clone())")
    await speak(page)
    await opens(page)
    await page.evaluate("face.follow(undefined)")
    await until(page, "contexts.every(context => context.state === 'closed')")


async def test_a_portrait_fetches_no_code_for_other_faces(page):
    await page.evaluate("start({look: 'amara'})")
    await closes(page)
    assert await showing(page) == ["portrait", "svg"]
    assert await page.evaluate("window.__THREE__") is None
    fetched = await page.evaluate("performance.getEntriesByType('resource').map(it => it.name)")
    assert not [url for url in fetched if "/photo-" in url]


async def test_a_photo_moves_only_the_part_that_a_pose_names(page):
    landmarks, size = await serve_photo(page, astronaut())
    mouths = [{"mouth": {shape: 1}} for shape in CLOSED]
    eyes = [{"blink": 1}, {"gaze": {"x": 1, "y": 0}}]
    turn = {"head": {"turn": 1, "nod": 0, "tilt": 0}}
    pictures = await drawn(page, PHOTO, [{}, *mouths, *eyes, turn])
    rest, *moved = (picture.convert("L").resize(size) for picture in pictures)

    def change(one, other, outline):
        points = np.array(outline["upper"] + outline["lower"])
        box = (*points.min(axis=0), *points.max(axis=0))
        return np.mean(ImageChops.difference(one, other).crop(box))

    for index, picture in enumerate(moved[:4]):
        for other in (rest, *moved[:index]):
            assert change(picture, other, landmarks["mouth"]) > 4
        assert all(change(picture, rest, eye) < 1 for eye in landmarks["eyes"])
    for picture in moved[4:6]:
        assert change(picture, rest, landmarks["mouth"]) == 0
        assert all(change(picture, rest, eye) > 4 for eye in landmarks["eyes"])
    assert change(moved[6], rest, landmarks["mouth"]) > 4
    assert all(picture.getchannel("A").getextrema() == (255, 255) for picture in pictures)


async def test_drawn_teeth_take_the_light_of_the_photo(page):
    async def teeth(tint):
        photo = ImageChops.multiply(astronaut(), Image.new("RGB", astronaut().size, tint))
        landmarks, (width, _) = await serve_photo(page, photo)
        x, y = landmarks["mouth"]["upper"][5]
        landmarks["mouth"]["lower"] = landmarks["mouth"]["upper"]  # so it has no teeth of its own
        await page.route("**/face.json", lambda route: route.fulfill(json=landmarks))
        [picture] = await drawn(page, PHOTO, [{"mouth": {"teeth": 1}, "smile": 0.6}])
        scale = picture.width / width
        return picture.getpixel(((x + 2) * scale, (y + 0.5) * scale))

    plain, dim, blue = [await teeth(tint) for tint in ("#ffffff", "#808080", "#a0c0ff")]
    assert plain[1] > 150
    assert dim[1] == pytest.approx(plain[1] / 2, abs=25)
    assert blue[2] - blue[0] > plain[2] - plain[0] + 10


async def test_a_photo_that_cannot_move_stays_the_same_person_and_moves_again(page):
    async def stops_and_moves_again(reason):
        await until(page, "stage.dataset.face === 'still'")
        assert await page.evaluate("troubles.pop()[0]") == reason
        await page.evaluate("rests.pop()()")
        await until(page, "stage.dataset.face === 'photo'")

    await serve_photo(page, astronaut())
    await page.evaluate(FRAMES_BY_HAND)
    await page.evaluate("""() => {
        const wait = setTimeout;
        window.rests = [];
        window.setTimeout = (then, ms) =>
            ([20e3, 40e3].includes(ms) ? rests.push(then) : wait(then, ms));
    }""")
    start = "photo => (start({look: 'leo', photo}), stage.dataset.face)"
    assert await page.evaluate(start, PHOTO) == "silhouette"
    await until(page, "stage.dataset.face === 'photo'")
    await page.evaluate("drawFrames(20, 250)")
    assert await showing(page) == ["photo", "canvas"]
    assert await page.evaluate("window.__THREE__") is None
    await page.evaluate(
        "stage.firstChild.getContext('webgl2').getExtension('WEBGL_lose_context').loseContext()"
    )
    await stops_and_moves_again("noWebGL")
    await page.evaluate("drawFrames(20, 1000)")
    await stops_and_moves_again("slowWebGL")


async def test_a_photo_that_cannot_be_fetched_is_not_replaced_by_a_portrait(page):
    await page.evaluate("photo => start({look: 'leo', photo})", PHOTO)
    await until(page, "troubles.length")
    assert await showing(page) == ["silhouette", "svg"]


async def test_a_video_takes_the_place_of_the_face_and_gives_it_back(page):
    await show_avatar(page)
    await page.evaluate("face.showVideo(document.createElement('video'))")
    assert await showing(page) == ["video", "video"]
    await page.evaluate("face.showVideo(undefined)")
    assert await showing(page) == ["avatar", "canvas"]


@pytest.mark.parametrize(
    ("morphs", "scale"),
    [
        (["jawOpen", "mouthStretchLeft", "mouthPucker", "mouthUpperUp_L"], 0.1),
        (["viseme_aa", "viseme_I", "viseme_U", "viseme_SS"], 100),
        (["h_expressions.AE_AA_h", "t_TD_I_h", "h_expressions.UW_U_h", "t_S_h"], 1),
    ],
    ids=["ARKit", "Oculus", "VALID"],
)
async def test_an_avatar_of_any_family_and_size_is_framed_and_shows_each_shape(page, morphs, scale):
    poses = [{"mouth": {shape: 1}} for shape in CLOSED]
    rest, *shapes = await photographs(page, tiny_glb(*morphs, scale=scale), {}, *poses)
    left, top, right, chin = rest.getbbox()
    assert (left + right) / 2 == pytest.approx(rest.width / 2, abs=2)
    assert 0 < top < rest.height / 4 < chin - top < rest.height / 2
    assert all(shape.getbbox()[3] > chin for shape in shapes)


async def test_a_compressed_and_rigged_avatar_is_a_bust_that_talks_and_blinks(page):
    if not VALID_AVATAR.exists():
        pytest.skip(f"{VALID_AVATAR.name}, of the VALID library, is not beside the repository")
    poses = [{}, {"mouth": {"open": 1}}, {"blink": 1}]
    rest, talking, blinking = map(
        np.asarray, await photographs(page, VALID_AVATAR.read_bytes(), *poses)
    )

    def height_of_change(picture):
        return np.nonzero(np.abs(picture.astype(int) - rest) > 30)[0].mean() / len(rest)

    assert 0.3 < height_of_change(blinking) < height_of_change(talking) < 0.7
    red, _, blue, alpha = rest[80, 80].astype(int)
    assert alpha == 255
    assert red > blue + 30, "the skin's texture did not load"
    assert not rest[:110, :10].any(), "an arm is raised, or the background is not clear"


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        (None, "HTTP 404"),
        (b"<html>Sign in</html>", "not a GLB"),
        (tiny_glb("jawOpen")[:100], "damaged"),
        (tiny_glb("jawOpen")[:-8], "cut short"),
        (tiny_glb("wagTail"), "mouth morphs"),
        (tiny_glb("jawOpen", needs="KHR_draco_mesh_compression"), "Draco"),
        (tiny_glb("jawOpen", needs="KHR_texture_basisu"), "KTX2"),
    ],
    ids=["missing", "html", "cut early", "cut late", "no mouth", "draco", "ktx2"],
)
async def test_a_bad_file_leaves_the_portrait_and_says_why(page, body, detail):
    if body:
        await serve_avatar(page, body)
    await page.evaluate("start({look: 'mei', glb: 'avatar.glb'})")
    trouble, said = await fallback_reason(page)
    assert trouble == "badFile"
    assert detail in said


async def test_a_silhouette_shows_during_a_download_and_the_portrait_if_it_stalls(page):
    await page.route("**/avatar.glb", lambda route: None)
    await page.evaluate("""() => {
        const wait = setTimeout;
        window.setTimeout = (callback, milliseconds) => wait(callback, milliseconds / 50);
    }""")
    first = await page.evaluate("start({look: 'mei', glb: 'avatar.glb'}), stage.dataset.face")
    assert first == "silhouette"
    assert await fallback_reason(page) == ["badFile", "the download is too slow"]


async def test_a_browser_with_no_webgl_shows_the_portrait(page):
    await page.evaluate("() => { HTMLCanvasElement.prototype.getContext = () => null }")
    await page.evaluate("start({look: 'mei', glb: 'avatar.glb'})")
    assert (await fallback_reason(page))[0] == "noWebGL"


async def test_a_lost_context_brings_the_portrait_back(page):
    await show_avatar(page)
    await page.evaluate(
        "stage.firstChild.getContext('webgl2').getExtension('WEBGL_lose_context').loseContext()"
    )
    assert (await fallback_reason(page))[0] == "noWebGL"


async def test_slow_frames_bring_the_portrait_back_but_a_hidden_tab_does_not(page):
    await show_avatar(page)
    await page.evaluate("drawFrames(10, 33), drawFrames(1, 60_000), drawFrames(50, 33)")
    assert await showing(page) == ["avatar", "canvas"]
    await page.evaluate("drawFrames(20, 250)")
    assert (await fallback_reason(page))[0] == "slowWebGL"
