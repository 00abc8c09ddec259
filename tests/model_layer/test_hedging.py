"""Hedging, in virtual time. Both models take 200 ms to the first token unless a test says so."""

import asyncio
import itertools
import logging
import random

import pytest

from model_layer import AllModelsFailedError, TransientError
from model_layer.errors import RateLimitError
from model_layer.events import Progress
from tests.support.fakes import (
    FOREVER,
    HELLO,
    FakeModel,
    gateway_over,
    now,
    outcomes,
    spoken,
    teach,
)

pytestmark = pytest.mark.looptime

HEALTHY = spoken("All is well.")


@pytest.fixture
async def chain():
    primary, backup = FakeModel(HEALTHY), FakeModel(HEALTHY)
    async with gateway_over(primary, backup) as gateway:
        yield gateway, primary, backup


@pytest.mark.parametrize(
    "fault",
    [
        [FOREVER],
        [Progress.FIRST_BYTE, FOREVER],
        [0.05, ""] * 999,
        [0.05, "\n"] * 999,
        [0.05, Progress.REASONING] * 999,
        ["<think>", *[0.05, "hmm "] * 999],
    ],
)
async def test_whatever_is_not_speakable_text_is_overtaken(chain, fault, caplog):
    gateway, primary, _ = chain
    await teach(gateway)
    caplog.set_level(logging.INFO)
    primary.scripts = [fault]
    reply = await gateway.complete(HELLO)
    assert (reply.text, outcomes(reply)) == ("All is well.", ["a lost", "b ok"])
    assert reply.timings.first_text == pytest.approx(0.58)
    assert primary.open == 0
    assert caplog.messages[-3:] == [
        "hedge: a:m has said nothing for 0.38s, falling back to b:m",
        "attempt 1/2 failed on a:m: retryable failure: lost the race to b:m after 0.58s",
        "served by b:m, fallback=true",
    ]


@pytest.mark.parametrize(("healthy_turns", "first_text"), [(0, 1.2), (2, 1.2), (3, 0.58)])
async def test_it_waits_a_second_until_three_replies_have_taught_it(
    chain, healthy_turns, first_text
):
    gateway, primary, _ = chain
    await teach(gateway, healthy_turns)
    primary.scripts = [[FOREVER]]
    assert (await gateway.complete(HELLO)).timings.first_text == pytest.approx(first_text)


async def test_a_late_primary_that_still_speaks_first_wins_and_the_backup_is_closed():
    backup = FakeModel(HEALTHY)
    gateway = gateway_over(FakeModel(spoken("Late.", after=0.6)), backup, hedge_after=0.5)
    reply = await gateway.complete(HELLO)
    assert (reply.text, reply.fallback, outcomes(reply)) == ("Late.", False, ["a ok", "b lost"])
    assert (backup.open, reply.attempts[1].wasted) == (0, True)


async def test_after_a_failure_the_next_starts_at_once_and_the_retry_joins_the_race():
    primary, backup = FakeModel([TransientError("503")], HEALTHY), FakeModel([FOREVER])
    reply = await gateway_over(primary, backup).complete(HELLO)
    assert backup.started == [0]
    assert 0.3 <= primary.started[1] < 0.6
    assert outcomes(reply) == ["a error", "b lost", "a ok"]


async def test_one_slow_turn_in_ten_is_hidden_cheaply(chain):
    gateway, primary, backup = chain
    await teach(gateway)
    dice = random.Random(4)
    primary.scripts = [lambda _: spoken("All is well.", after=3 if dice.random() < 0.1 else 0.2)]
    replies = [await gateway.complete(HELLO) for _ in range(500)]
    assert sorted(reply.timings.first_text for reply in replies)[494] < 0.6
    assert len(primary.requests) - 20 + len(backup.requests) <= 1.15 * 500
    assert sum(not reply.fallback for reply in replies) >= 0.85 * 500


async def test_ordinary_jitter_is_seldom_hedged(chain):
    gateway, primary, backup = chain
    dice = random.Random(4)
    primary.scripts = [lambda _: spoken("Hi", after=0.2 * dice.lognormvariate(0, 0.3))]
    await teach(gateway, 500)
    assert len(backup.requests) <= 0.04 * 500


async def test_the_extra_load_is_a_burst_of_five_and_then_one_turn_in_five():
    backup = FakeModel([FOREVER])
    gateway = gateway_over(FakeModel([0.3, "Hi"]), backup, hedge_after=0.2)
    await teach(gateway, 5)
    assert len(backup.requests) == 5
    await teach(gateway, 100)
    assert len(backup.requests) == 25


async def test_a_crowd_beyond_the_burst_leaves_as_soon_as_the_primary_is_known_ill(chain):
    gateway, primary, _ = chain
    await teach(gateway)
    primary.scripts = [[FOREVER]]
    replies = await asyncio.gather(*(gateway.complete(HELLO) for _ in range(50)))
    assert max(reply.timings.first_text for reply in replies) < 0.9


async def test_a_lone_model_is_hedged_with_itself():
    reply = await gateway_over(FakeModel([FOREVER], HEALTHY)).complete(HELLO)
    assert (outcomes(reply), reply.fallback) == (["a lost", "a ok"], False)


async def test_a_third_model_joins_when_the_second_is_late_too():
    gateway = gateway_over(FakeModel([FOREVER]), FakeModel([FOREVER]), FakeModel(HEALTHY))
    assert outcomes(await gateway.complete(HELLO)) == ["a lost", "b lost", "c ok"]


async def test_a_backup_that_lost_a_race_can_still_take_over():
    primary = FakeModel([1.1, "One", TransientError("reset")])
    gateway = gateway_over(primary, FakeModel(spoken("One two.")), max_attempts=1)
    assert (await gateway.complete(HELLO)).text == "One two."


async def test_two_turns_overlap_and_one_times_out():
    model = FakeModel([FOREVER], spoken("One two three.", gap=0.9))
    gateway = gateway_over(model, timeout=1, max_attempts=1)
    stuck, fine = await asyncio.gather(
        gateway.complete(HELLO), gateway.complete(HELLO), return_exceptions=True
    )
    assert isinstance(stuck, AllModelsFailedError)
    assert fine.text == "One two three."


@pytest.mark.parametrize(
    "fault", [[FOREVER], [TransientError("503")], ["Hi", FOREVER], [RateLimitError("429")], []]
)
async def test_no_fallback_and_one_attempt_is_exactly_one_request(fault):
    model = FakeModel(fault)
    gateway = gateway_over(model, max_attempts=1)
    for turn in range(1, 5):
        with pytest.raises(AllModelsFailedError):
            await gateway.complete(HELLO)
        await asyncio.sleep(60)
        assert len(model.requests) == turn


async def test_a_trickle_that_never_ends_meets_the_deadline():
    model = FakeModel(lambda _: (step for n in itertools.count() for step in (0.1, f" {n}")))
    with pytest.raises(AllModelsFailedError, match="deadline of 5s"):
        await gateway_over(model, FakeModel(HEALTHY), deadline=5).complete(HELLO)
    assert (now(), model.open) == (pytest.approx(5), 0)


async def test_a_slow_reader_is_not_held_against_the_model():
    backup = FakeModel(HEALTHY)
    async for _ in gateway_over(FakeModel(HEALTHY), backup, timeout=1).stream(HELLO):
        await asyncio.sleep(5)
    assert backup.requests == []


async def test_a_bug_in_a_users_model_is_one_more_failure():
    reply = await gateway_over(FakeModel([KeyError("oops")]), FakeModel(HEALTHY)).complete(HELLO)
    assert outcomes(reply) == ["a error", "b ok"]


async def test_no_retry_joins_a_backup_that_is_busy_catching_up():
    told = " ".join(f"word{number}" for number in range(50))
    primary = FakeModel([told, TransientError("reset")])
    reply = await gateway_over(primary, FakeModel(spoken(f"{told} end"))).complete(HELLO)
    assert outcomes(reply) == ["a error", "b ok"]


async def test_a_crowd_that_starts_slowly_is_still_rescued_from_a_stall():
    primary, backup = FakeModel([1.1, "All", FOREVER]), FakeModel(HEALTHY)
    async with gateway_over(primary, backup) as gateway:
        replies = await asyncio.gather(*(gateway.complete(HELLO) for _ in range(50)))
    assert max(reply.timings.longest_gap for reply in replies) < 2


@pytest.mark.parametrize("pause", [0, 5])
@pytest.mark.parametrize(("least", "most"), [(1.6, 1.6), (1, 2), (2.5, 2.5)])
async def test_a_slow_but_healthy_primary_keeps_its_turns(least, most, pause):
    dice = random.Random(4)
    primary = FakeModel(lambda _: spoken("Hi.", after=dice.uniform(least, most)))
    kept = 0
    async with gateway_over(primary, FakeModel(HEALTHY)) as gateway:
        for _ in range(20):
            kept += not (await gateway.complete(HELLO)).fallback
            await asyncio.sleep(pause)
    assert kept >= 17


async def test_a_loser_of_unknown_latency_delays_nobody_and_is_closed_within_three_seconds():
    primary = FakeModel([FOREVER])
    async with gateway_over(primary, FakeModel(HEALTHY)) as gateway:
        assert (await gateway.complete(HELLO)).timings.total < 1.3
        await asyncio.sleep(3.01 - now())
        assert primary.open == 0
        assert (await gateway.complete(HELLO)).timings.first_text == pytest.approx(1.2)
    assert primary.open == 0
