"""The strict chain, in virtual time: every attempt on a model, then the next model."""

import asyncio
import logging
from dataclasses import replace
from itertools import pairwise

import pytest

from model_layer import AllModelsFailedError
from model_layer.errors import AuthError, BadRequestError, ModelNotFoundError, TransientError
from tests.support.fakes import FOREVER, HELLO, FakeModel, gateway_over, now, outcomes

pytestmark = pytest.mark.looptime


def strict(*models, **settings):
    return gateway_over(*models, hedge_after="off", **settings)


async def test_a_healthy_primary_is_the_only_one_asked():
    primary, backup = FakeModel([0.2, "Hi", " there."]), FakeModel(["unused"])
    reply = await strict(primary, backup).complete(HELLO)
    assert (reply.text, reply.model, reply.fallback) == ("Hi there.", "a:m", False)
    assert reply.timings.first_text == pytest.approx(0.2)
    assert backup.requests == []


async def test_the_log_tells_the_story_of_a_fallback(caplog):
    caplog.set_level(logging.INFO)
    reply = await strict(FakeModel([TransientError("HTTP 503")]), FakeModel(["Hi"])).complete(HELLO)
    assert outcomes(reply) == ["a error", "a error", "b ok"]
    assert caplog.messages == [
        "attempt 1/2 failed on a:m: retryable failure: HTTP 503",
        "attempt 2/2 failed on a:m: retryable failure: HTTP 503",
        "primary exhausted, falling back to b:m",
        "served by b:m, fallback=true",
    ]


@pytest.mark.parametrize("kind", [AuthError, ModelNotFoundError, BadRequestError])
async def test_what_cannot_succeed_is_not_retried(kind, caplog):
    reply = await strict(FakeModel([kind("no")]), FakeModel(["Hi"])).complete(HELLO)
    assert outcomes(reply) == ["a error", "b ok"]
    assert reply.timings.total == 0
    assert "attempt 1/2 failed on a:m: non-retryable failure: no" in caplog.messages


async def test_gaps_grow_with_jitter_and_none_follows_the_last_attempt():
    first_gaps = set()
    for _ in range(10):
        primary, backup = FakeModel([TransientError("down")]), FakeModel(["Hi"])
        await strict(primary, backup, max_attempts=4, backoff=1).complete(HELLO)
        gaps = [later - earlier for earlier, later in pairwise(primary.started)]
        assert [int(gap) for gap in gaps] == [1, 2, 3]
        assert backup.started == primary.started[-1:]
        first_gaps.add(round(gaps[0], 4))
    assert len(first_gaps) > 5


async def test_a_timed_out_request_is_closed_and_blank_text_is_no_progress():
    primary = FakeModel([1, " ", 1, "\n", FOREVER])
    reply = await strict(primary, FakeModel(["Hi"]), timeout=3, max_attempts=1).complete(HELLO)
    assert (reply.text, outcomes(reply)) == ("Hi", ["a timeout", "b ok"])
    assert reply.timings.first_text == pytest.approx(3)
    assert primary.open == 0


async def test_the_timeout_is_for_a_gap_and_not_the_whole_reply():
    reply = await strict(FakeModel([2, "a", 2, "b", 2, "c"]), timeout=3).complete(HELLO)
    assert outcomes(reply) == ["a ok"]


async def test_when_all_fail_the_error_keeps_every_cause():
    causes = [AuthError("bad key"), TransientError("down")]
    gateway = strict(FakeModel(causes[:1]), FakeModel(causes[1:]), max_attempts=1)
    with pytest.raises(AllModelsFailedError, match=r"a:m: bad key; b:m: down") as raised:
        await gateway.complete(HELLO)
    assert list(raised.value.causes) == causes


async def test_a_cancelled_turn_closes_its_request_and_tries_nothing_else():
    primary, backup = FakeModel([FOREVER]), FakeModel(["Hi"])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(strict(primary, backup).complete(HELLO), 1)
    assert (primary.open, backup.requests, now()) == (0, [], 1)


async def test_a_chinese_turn_never_goes_to_an_english_only_model():
    english, bilingual = FakeModel(["Hi"]), FakeModel(["你好"])
    english.english_only = True
    reply = await strict(english, bilingual).complete(replace(HELLO, language="zh"))
    assert outcomes(reply) == ["a skipped", "b ok"]
    assert english.requests == []
