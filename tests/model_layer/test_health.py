"""The circuit breaker, rests and limits, in virtual time."""

import asyncio
import contextlib

import pytest

from model_layer import AllModelsFailedError, Finish, TransientError
from model_layer.errors import AuthError, BadRequestError, ContextOverflowError, RateLimitError
from model_layer.failover.limits import Limits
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


@pytest.mark.parametrize("outage", [5, 45, 200])
async def test_a_hung_primary_is_skipped_from_the_third_turn_and_soon_comes_back(outage):
    primary = FakeModel(HEALTHY)
    async with gateway_over(primary, FakeModel(HEALTHY)) as gateway:
        await teach(gateway)
        primary.scripts, healed_at = [[FOREVER]], now() + outage
        await teach(gateway, 2)
        ill_at = now()
        while now() < healed_at:
            reply = await gateway.complete(HELLO)
            assert outcomes(reply) == ["a skipped", "b ok"]
            assert reply.timings.first_text == pytest.approx(0.2)
        assert primary.started[22] - ill_at > 0.9
        primary.scripts = [HEALTHY]
        await asyncio.sleep(21)
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]


async def test_a_primary_that_is_slower_for_good_is_let_back():
    async with gateway_over(FakeModel(spoken("Hi", after=2)), FakeModel(HEALTHY)) as gateway:
        await teach(gateway, 2)
        await asyncio.sleep(30)
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]


async def test_probes_stop_when_nobody_calls_and_when_the_gateway_closes():
    primary = FakeModel([TransientError("down")])
    async with gateway_over(primary, FakeModel(HEALTHY)) as gateway:
        await teach(gateway, 2)
        await asyncio.sleep(3600)
        assert primary.started[-1] < 320
        await teach(gateway, 1)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_when_all_are_ill_the_turn_tries_them_anyway():
    models = FakeModel([TransientError("down")]), FakeModel([TransientError("down")])
    async with gateway_over(*models) as gateway:
        for _ in range(6):
            with pytest.raises(AllModelsFailedError):
                await gateway.complete(HELLO)
        models[1].scripts = [HEALTHY]
        assert (await gateway.complete(HELLO)).model == "b:m"


@pytest.mark.parametrize(
    "script",
    [
        [0.9, "Hi"],
        [ContextOverflowError("long")],
        [Finish("content_filter")],
        [BadRequestError("no")],
    ],
)
async def test_interruptions_overflows_and_filters_are_not_ill_health(script):
    primary = FakeModel(script)
    async with gateway_over(primary, FakeModel(HEALTHY)) as gateway:
        for _ in range(5):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(gateway.complete(HELLO), 0.5)
        primary.scripts = [HEALTHY]
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]


async def test_a_bad_key_rests_the_provider_at_once(caplog):
    primary = FakeModel([AuthError("bad key")])
    async with gateway_over(primary, FakeModel(HEALTHY)) as gateway:
        await teach(gateway, 30)
        assert len(primary.requests) == 1
        assert "resting provider a, which needs your attention: bad key" in caplog.messages
        primary.scripts = [HEALTHY]
        await asyncio.sleep(20)
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]


async def test_a_rate_limit_backs_off_longer_but_no_more_often():
    limited, broken = FakeModel([RateLimitError("429")]), FakeModel([TransientError("503")])
    await gateway_over(limited, broken, FakeModel(HEALTHY), hedge_after="off").complete(HELLO)
    assert len(limited.started) == len(broken.started) == 2
    assert limited.started[1] - limited.started[0] >= 2 * (broken.started[1] - broken.started[0])


async def test_retry_after_is_waited_for_when_nobody_else_can_answer():
    model = FakeModel([RateLimitError("429", retry_after=12)], HEALTHY)
    await gateway_over(model).complete(HELLO)
    assert 12 <= model.started[1] < 12.3


@pytest.mark.parametrize("hedge_after", ["auto", "off"])
async def test_a_long_retry_after_goes_to_the_next_model_and_holds_for_later_turns(hedge_after):
    primary = FakeModel([RateLimitError("429", retry_after=30)], HEALTHY)
    async with gateway_over(primary, FakeModel(HEALTHY), hedge_after=hedge_after) as gateway:
        while now() < 29:
            assert (await gateway.complete(HELLO)).timings.first_text == pytest.approx(0.2)
        assert len(primary.requests) == 1
        await asyncio.sleep(1)
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]


async def test_a_retry_after_beyond_the_deadline_fails_at_once():
    with pytest.raises(AllModelsFailedError):
        await gateway_over(FakeModel([RateLimitError("429", retry_after=600)])).complete(HELLO)
    assert now() == 0


@pytest.mark.parametrize("limits", [{"concurrency": 2}, {"per_minute": 2}])
async def test_a_full_provider_spills_to_the_next(limits):
    primary = FakeModel(HEALTHY)
    primary.limits = Limits(**limits)
    gateway = gateway_over(primary, FakeModel(HEALTHY))
    replies = await asyncio.gather(*(gateway.complete(HELLO) for _ in range(5)))
    assert [reply.model for reply in replies] == ["a:m"] * 2 + ["b:m"] * 3
    assert all(reply.timings.first_text == pytest.approx(0.2) for reply in replies)
    assert "full" in replies[-1].attempts[0].error
    await asyncio.sleep(60)
    assert (await gateway.complete(HELLO)).model == "a:m"


async def test_with_nowhere_to_spill_a_turn_waits_but_no_longer_than_the_timeout():
    model = FakeModel(spoken("a b c", gap=0.4))
    model.limits = Limits(concurrency=1)
    gateway = gateway_over(model, timeout=2)
    *served, refused = await asyncio.gather(
        *(gateway.complete(HELLO) for _ in range(3)), return_exceptions=True
    )
    texts = sorted(str(getattr(each, "text", each)) for each in (*served, refused))
    assert texts[:2] == ["a b c"] * 2
    assert "max-concurrency 1" in texts[2]
