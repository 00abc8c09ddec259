"""Under any schedule of faults and cancellation, the text is whole or the error is explicit."""

import asyncio
import contextlib
import random

import looptime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model_layer import AllModelsFailedError, Gateway, Policy, Reply, TransientError
from model_layer.errors import AuthError, BadRequestError, ContextOverflowError, RateLimitError
from model_layer.failover.limits import Limits
from tests.support import stand_in
from tests.support.fakes import FOREVER, HELLO, FakeModel, gateway_over, said_in
from tests.support.processes import eventually
from tests.support.stand_in import HANG, RESET, fails, hangs, says, streams, tokens, words

WHOLE = "The museum opens at nine. 欢迎参观，再见。"
WORDS = tokens(WHOLE)
FAULTS = [
    FOREVER,
    TransientError("reset"),
    RateLimitError("429", retry_after=2),
    AuthError("401"),
    BadRequestError("400"),
    ContextOverflowError("long"),
    ValueError("a bug"),
]


@st.composite
def scripts(draw):
    """Repeats some of what was said, goes on for a while, and then may fail."""
    delay, gap = draw(st.sampled_from([0, 0.2, 1, 1.2, 9])), draw(st.sampled_from([0, 0.02, 1]))
    repeats, lasts = draw(st.sampled_from([0, 2, 99])), draw(st.integers(0, len(WORDS)))
    fault = draw(st.none() | st.sampled_from(FAULTS))

    def script(request):
        rest = WORDS[max(0, len(tokens(said_in(request))) - repeats) :]
        steps = [step for word in (rest[:lasts] if fault else rest) for step in (word, gap)]
        return [delay, *steps, *([fault] if fault else [])]

    return script


async def take_turn(gateway, patience):
    said = ""
    with contextlib.suppress(TimeoutError, AllModelsFailedError):
        async with asyncio.timeout(patience), contextlib.aclosing(gateway.stream(HELLO)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    assert event.text == said == WHOLE
                    return True
                said += event.text
    assert WHOLE.startswith(said)
    return False


@settings(max_examples=300)
@given(
    chain=st.lists(st.lists(scripts(), min_size=1, max_size=4), min_size=1, max_size=3),
    hedge_after=st.sampled_from(["auto", "off", 0, 0.2]),
    max_attempts=st.integers(1, 3),
    patiences=st.lists(st.sampled_from([None, 0, 0.2, 1, 1.25, 8]), min_size=1, max_size=3),
)
def test_in_virtual_time(chain, hedge_after, max_attempts, patiences):
    async def main():
        models = [FakeModel(*each) for each in chain]
        models[0].limits = limits = Limits(concurrency=1)
        async with gateway_over(*models, hedge_after=hedge_after, max_attempts=max_attempts) as g:
            for _ in range(2):
                await asyncio.gather(*(take_turn(g, patience) for patience in patiences))
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert [model.open for model in models] == [0] * len(models)
        assert not limits.full

    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=1)) as runner:
        runner.run(main())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
async def test_over_real_sockets(lab, registry, seed):
    dice = random.Random(seed)

    def behaviour():
        part = words("".join(WORDS[: dice.randrange(len(WORDS))]), gap=0.002)
        endings = (HANG, RESET, "data: {oops\n\n", stand_in.event({"error": {"message": "no"}}), 0)
        broken = [streams(*part, ending) for ending in endings]
        return dice.choice([*broken, hangs, fails(503), *[says(WHOLE, gap=0.002)] * 4])

    for model in "ab":
        lab.script(model, *(behaviour() for _ in range(400)))
    policy = Policy(primary="lab:a", fallback="lab:b", timeout=0.3, hedge_after=0.02, backoff=0.01)
    async with Gateway(policy, registry) as gateway:
        answered = []
        for _ in range(8):  # few at once, or on a busy machine every one would time out
            patiences = [dice.choice([None, dice.random() / 10]) for _ in range(5)]
            answered += await asyncio.gather(*(take_turn(gateway, each) for each in patiences))
    assert any(answered)
    assert await asyncio.to_thread(eventually, lambda: not any(seen.open for seen in lab.seen))
    await asyncio.sleep(0.01)  # httpx leaves its inner generators for the event loop to close
    assert asyncio.all_tasks() == {asyncio.current_task()}
