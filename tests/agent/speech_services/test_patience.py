"""What a hang costs, and what jitter does not, in virtual time."""

import asyncio
import math
from contextlib import aclosing, suppress

import pytest

from agent.cluster.shared_health import StoredHealth
from agent.speech_services.chain import SAMPLE_RATE, Chain, Link
from agent.speech_services.interfaces import (
    INPUT_SAMPLE_RATE,
    Recogniser,
    Synthesizer,
    Utterance,
    frame_of,
)
from agent.speech_services.recognition import Recognition
from agent.speech_services.synthesis import audio_of, synthesize
from benchmarks.speech_jitter import simulate
from model_layer import Fault, TransientError
from model_layer.failover.health import Health
from tests.support.fakes import FOREVER, now

pytestmark = pytest.mark.looptime


class Service(Recogniser, Synthesizer):
    """As a voice, it gives a second of audio and then follows `then`: a wait, or an error."""

    def __init__(self, name, delay=0.15, growth=0, streams=False):
        self.name, self.delay, self.growth, self.streams = name, delay, growth, streams
        self.then, self.error, self.requests, self.open = [], None, 0, 0

    async def transcribe(self, utterance):
        await utterance.whole()
        await self._wait(self.delay + self.growth * utterance.seconds)
        return self.name

    async def synthesize(self, text):
        for step in (self.delay, *self.then):
            if isinstance(step, Exception):
                raise step
            await self._wait(step)
            yield frame_of(bytes(2 * SAMPLE_RATE), SAMPLE_RATE)

    async def _wait(self, seconds):
        self.requests, self.open = self.requests + 1, self.open + 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self.open -= 1
        if self.error:
            raise self.error


def chain_of(*services, health=None):
    links = [Link(service.name, service) for service in services]
    return aclosing(Chain(links, lambda link: audio_of(link, "OK"), health=health))


async def hear(chain, seconds=2):
    started, utterance = now(), Utterance.of(bytes(2 * INPUT_SAMPLE_RATE * seconds))
    async with aclosing(Recognition(chain, utterance)) as recognition:
        return await recognition.transcript(), round(now() - started, 2)


async def speak(chain, slack=-math.inf):
    """Who gave each second of audio, and when. Earlier audio plays for `slack` more seconds."""
    started, pieces = now(), []
    due = started + slack
    audio = synthesize(chain, chain.links, "We open at nine.", due=lambda: due)
    async for link, _ in audio:
        pieces.append((link.spec, round(now() - started, 2)))
        due = max(due, now()) + 1
    return pieces


@pytest.fixture
async def timed():
    """A chain of two whose first is known to take 0.15 s, and its services."""
    async with chain_of(a := Service("a"), b := Service("b")) as chain:
        chain.health["a"].record_timing(1, 0.15)
        yield chain, a, b


async def test_a_recogniser_is_hedged_by_its_time_for_that_length():
    a, b = Service("a", 0.1, growth=0.05), Service("b", 0.1)
    async with chain_of(a, b) as chain:
        for seconds in (1, 2, 3) * 4:
            await hear(chain, seconds)
        assert (await hear(chain, 20), b.requests) == (("a", 1.1), 0)
        a.delay = FOREVER
        assert await hear(chain, 1) == ("b", 0.4)


@pytest.mark.parametrize("streams", [False, True])
async def test_a_long_utterance_gets_no_more_time_from_a_recogniser_that_needs_none(streams):
    async with chain_of(a := Service("a", streams=streams), Service("b")) as chain:
        for seconds in (1, 9) * 6:
            await hear(chain, seconds)
        a.delay = FOREVER
        assert await hear(chain, 20) == ("b", 0.45)


@pytest.mark.parametrize(
    ("delay", "error", "is_ill"),
    [(0.8, None, False), (0.8, TransientError("reset"), True), (FOREVER, None, True)],
)
async def test_a_loser_is_ill_only_if_it_then_fails_or_stays_silent(timed, delay, error, is_ill):
    chain, a, _ = timed
    a.delay, a.error = delay, error
    assert await hear(chain) == ("b", 0.45)
    await asyncio.sleep(1)
    assert (bool(chain.health["a"].illness), a.open) == (is_ill, 0)
    a.delay, a.error = 0.15, None
    await asyncio.sleep(2)
    assert chain.leader.spec == "a"


async def test_closing_a_chain_closes_a_loser():
    async with chain_of(a := Service("a", FOREVER), Service("b")) as chain:
        await hear(chain)
        assert a.open
    assert (a.open, chain.health["a"].illness) == (0, None)


async def test_a_slow_recogniser_is_learned_although_it_loses():
    async with chain_of(Service("a", 1.2), b := Service("b")) as chain:
        assert await hear(chain) == ("b", 0.45)
        await asyncio.sleep(3)
        assert (await hear(chain), b.requests) == (("a", 1.2), 1)


async def test_a_slow_service_is_well_again_at_its_usual_speed():
    async with chain_of(a := Service("a", 1.2), Service("b")) as chain:
        chain.health["a"].record_timing(1, 1.2)
        a.error = TransientError("reset")
        await speak(chain)
        a.error = None
        await asyncio.sleep(3)
        assert await speak(chain) == [("a", 1.2)]


@pytest.mark.parametrize(("delay", "heard"), [(0.8, ("a", 0.8)), (FOREVER, ("", 1.15))])
async def test_a_backup_that_hears_nothing_waits_for_the_late_recogniser(timed, delay, heard):
    chain, a, b = timed
    a.delay, b.name = delay, ""
    assert await hear(chain) == heard


@pytest.mark.parametrize(("name", "seconds"), [("a", 1.4), ("local:a", 17)])
async def test_a_hung_hosted_service_with_no_backup_is_asked_again_beside_itself(name, seconds):
    async with chain_of(ears := Service(name)) as chain, chain_of(Service(name)) as voices:
        await hear(chain), await speak(voices)
        ears.delay = 0.9
        assert (await hear(chain), ears.requests) == ((name, 0.9), 2)
        for _ in range(2):
            ears.delay = 0.15
            await hear(chain)
        for each in (chain, voices):
            each.drill(name, Fault("hang", every=2))
        for who, wait in (await hear(chain), *await speak(voices)):
            assert (who, seconds - 2 < wait < seconds) == (name, True)


async def test_cancelled_requests_use_up_the_credit_but_a_hang_is_still_hedged(timed):
    chain, a, b = timed
    a.delay = FOREVER
    for _ in range(39):
        with suppress(TimeoutError):
            await asyncio.wait_for(hear(chain), 0.4)
    assert (b.requests, chain.health["a"].illness) == (5 + 38 // 5, None)
    assert await hear(chain) == ("b", pytest.approx(1.35, abs=0.06))


async def test_a_local_recogniser_is_not_slowed_by_another_on_its_cores():
    async with chain_of(a := Service("local:a"), b := Service("local:b")) as chain:
        await hear(chain)
        a.delay = 0.9
        assert (await hear(chain), b.requests) == (("local:a", 0.9), 0)
        a.delay = FOREVER
        assert (await hear(chain))[0] == "local:b"


@pytest.mark.parametrize(
    ("delay", "slack", "spoken"),
    [
        (0.6, -math.inf, ("a", 0.6)),
        (FOREVER, -math.inf, ("b", 0.67)),
        (1.0, 0.6, ("a", 1.0)),
        (FOREVER, 0.6, ("b", 1.12)),
        (FOREVER, 8, ("b", 1.34)),
    ],
)
async def test_the_backup_voice_is_held_until_the_audio_is_overdue(timed, delay, slack, spoken):
    chain, a, b = timed
    a.delay = delay
    assert (await speak(chain, slack), b.requests, b.open) == ([spoken], 1, 0)


async def test_a_later_clause_with_slack_asks_no_backup(timed):
    chain, a, b = timed
    a.delay = 0.9
    assert (await speak(chain, slack=3), b.requests) == ([("a", 0.9)], 0)


@pytest.mark.parametrize(("gap", "second"), [(1.2, ("a", 1.35)), (FOREVER, ("b", 1.49))])
async def test_a_stall_is_covered_by_the_audio_that_is_playing(timed, gap, second):
    chain, a, _ = timed
    a.then = [gap]
    assert await speak(chain) == [("a", 0.15), second]


async def test_held_audio_plays_at_once_when_the_first_voice_fails(timed):
    chain, a, _ = timed
    a.delay, a.error = 0.5, TransientError("reset")
    assert await speak(chain) == [("b", 0.5)]


async def test_a_held_voice_starts_no_third_and_a_failed_one_does(timed):
    chain, a, b = timed
    a.delay, b.delay = FOREVER, 0.01
    async with chain_of(a, b, c := Service("c"), health=chain.health) as three:
        assert (await speak(three), c.requests) == ([("b", 0.67)], 0)
        await three.reset_health()
        b.error = TransientError("reset")
        assert await speak(three) == [("c", 0.67)]


async def test_a_fresh_call_goes_by_the_shared_health():
    async with chain_of(a := Service("a"), b := Service("b")) as chain:
        await speak(chain)
    stored = StoredHealth(snapshot=chain.health["a"].snapshot(), saved_at=0).model_dump_json()
    (health := Health(strikes=1))["a"].adopt(StoredHealth.model_validate_json(stored).snapshot)
    async with chain_of(a, b, health=health) as fresh:
        fresh.drill("a", Fault("hang"))
        assert await speak(fresh) == [("b", 0.67)]


@pytest.mark.parametrize("is_voice", [True, False])
async def test_jitter_seldom_changes_the_service_and_never_demotes_it(is_voice):
    result = await simulate(is_voice=is_voice, usual=0.15, sigma=0.5, turns=200, seed=0)
    assert result.changed < (0.01 if is_voice else 0.03)
    assert (result.demoted, result.extra_requests < 0.1) == (0, True)
