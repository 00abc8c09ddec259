"""The player, with outputs that behave as avatars do."""

import asyncio

import pytest

from agent.call.player import Player, Speech
from agent.conversation import events
from agent.speaking.speaker import Words
from model_layer.tasks import within
from tests.support.fakes import now
from tests.support.roomless import Loudspeaker
from tests.support.stand_in import tone

pytestmark = pytest.mark.looptime


class Avatar(Loudspeaker):
    """It cannot pause. Like LiveKit's, it gives up on a segment that gets no audio for 10 s."""

    def __init__(self, lost_reports=0):
        super().__init__(can_pause=False)
        self.lost_reports, self.frames, self._last_at = lost_reports, [], None

    async def capture_frame(self, frame):
        if self._last_at is None or now() - self._last_at < 10:
            self._last_at = now()
            self.frames.append(frame.duration)
            await super().capture_frame(frame)

    def flush(self):
        super().flush()
        self._last_at = None

    def on_playback_finished(self, **report):
        self.lost_reports -= 1
        if self.lost_reports < 0:
            super().on_playback_finished(**report)


@pytest.fixture
async def player_on():
    def player_on(output):
        async def open_output():
            return output

        tasks.append(asyncio.create_task(output.play()))
        (player := Player(open_output, events.CallEvents())).resume()
        return player

    tasks = []
    yield player_on
    for task in tasks:
        task.cancel()


def play(player, *steps):
    """Each text takes 2 s to say, and a number is a wait."""

    async def sounds():
        for step in steps:
            if isinstance(step, str):
                yield tone(2)
                yield Words(step, 2)
            else:
                await asyncio.sleep(step)

    player.play(speech := Speech(sounds()))
    return speech


async def test_an_avatar_says_what_follows_a_long_tool(player_on):
    speech = play(player_on(avatar := Avatar()), "One moment. ", 25, "It is booked.")
    await within(speech.ended.wait(), 28)
    assert sum(avatar.frames) == pytest.approx(4)
    assert max(avatar.frames) <= 0.2  # an avatar can stop only between frames
    assert speech.heard == "One moment. It is booked."


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_a_lost_report_of_the_end_delays_only_one_speech(player_on, is_stopped):
    player = player_on(Avatar(lost_reports=1))
    first = play(player, "One.")
    await asyncio.sleep(1)
    if is_stopped:
        player.stop()
    await within(first.ended.wait(), 10)
    await within(play(player, "Two.").ended.wait(), 10)
    await within(play(player, "Three.").ended.wait(), 2.5)


async def test_short_pauses_between_two_words_delay_the_second(player_on):
    player = player_on(Loudspeaker())
    speech = play(player, "One. Two.")  # half of each word has played after 0.44 s and 1.44 s
    await asyncio.sleep(0.5)
    for _ in range(3):
        player.pause()
        await asyncio.sleep(0.2)
        player.resume()
        await asyncio.sleep(0.3)
    assert speech.heard == "One."
    await asyncio.sleep(0.15)
    assert speech.heard == "One. Two."


async def test_words_that_played_before_a_pause_are_kept_though_their_piece_ends_in_it(player_on):
    async def sounds():
        yield tone(2)
        await asyncio.sleep(1.2)
        yield tone(1)
        yield Words("One two six ten.", 3)

    (player := player_on(Loudspeaker())).play(speech := Speech(sounds()))
    await asyncio.sleep(1.1)
    player.pause()
    await asyncio.sleep(0.5)
    player.stop()
    assert speech.heard == "One two"


async def test_the_agent_is_still_speaking_when_only_a_waiting_speech_is_stopped(player_on):
    player = player_on(Loudspeaker())
    play(player, "This call is recorded.").is_protected = True
    waiting = play(player, "Hello.")
    await asyncio.sleep(1)
    player.stop()
    assert waiting.is_interrupted
    assert player._activity == "speaking"


async def test_a_long_pause_loses_nothing(player_on):
    player = player_on(loudspeaker := Loudspeaker())
    speech = play(player, "One.")
    await asyncio.sleep(1)
    player.pause()
    await asyncio.sleep(30)
    assert not speech.ended.is_set()
    player.resume()
    await within(speech.ended.wait(), 1.5)
    assert len(loudspeaker.sounded_at) == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    "text",
    [
        "The first hall has bronzes and maps.",
        "第一个展厅里有青铜器和地图。",
        "こちらのホールにはブロンズがあります。",
        "ห้องแรกมีเครื่องสัมฤทธิ์และแผนที่",
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.7])
async def test_a_stopped_speech_ends_near_the_last_sound_in_any_script(player_on, text, share):
    speech = play(player := player_on(Loudspeaker()), text)
    await asyncio.sleep(2 * share)
    player.stop()
    assert text.startswith(speech.heard)
    assert len(speech.heard) / len(text) == pytest.approx(share, abs=0.15)
