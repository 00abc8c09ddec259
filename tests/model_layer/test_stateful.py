"""A provider that keeps the conversation itself, and a provider's own headers."""

import asyncio

import pytest

from model_layer import Dialect, Endpoint, Finish, ModelError, TransientError
from tests.support.fakes import HELLO, FakeModel, gateway_over, outcomes, spoken, teach
from tests.support.stand_in import claude, fails, says


def stateful(*scripts):
    model = FakeModel(*scripts)
    model.stateful = True
    return model


@pytest.mark.looptime
async def test_it_is_not_hedged_continued_or_asked_in_the_background():
    primary, backup = stateful([5, "Late", Finish("length")]), FakeModel(["Aside."])
    async with gateway_over(primary, backup) as gateway:
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]
        assert await gateway.aside(HELLO) == "Aside."
    assert len(primary.requests) == 1


@pytest.mark.looptime
async def test_it_is_no_hedge_for_another_but_answers_when_that_one_fails():
    backup = stateful([1, "Hi."])
    primary = FakeModel([3, TransientError("503")])
    reply = await gateway_over(primary, backup, max_attempts=1).complete(HELLO)
    assert (reply.model, backup.started) == ("b:m", [pytest.approx(3)])


@pytest.mark.looptime
async def test_it_is_never_probed_and_a_later_turn_finds_it_well():
    primary = stateful([TransientError("503")])
    async with gateway_over(primary, FakeModel(spoken("Backup.", after=0.9))) as gateway:
        await teach(gateway, 5)
        await asyncio.sleep(60)
        assert len(primary.requests) == 2
        await teach(gateway, 5)
        assert len(primary.requests) == 3
        primary.scripts = [["Well."]]
        await asyncio.sleep(60)
        assert [(await gateway.complete(HELLO)).text for _ in range(2)] == ["Well."] * 2


async def test_only_a_stateful_provider_is_sent_the_session(lab, registry, ask):
    registry.register("own", Endpoint(base_url=lab.url, stateful=True))
    anthropic = Endpoint(base_url=lab.url, stateful=True, dialect=Dialect(wire="anthropic"))
    registry.register("claude", anthropic)
    lab.script("m", says("Hi"), says("Hi"), claude("Hi"))
    for spec in ("lab:m", "own:m", "claude:m"):
        await ask(spec, session="s-1")
    assert [seen.headers.get("X-Session-Id") for seen in lab.seen] == [None, "s-1", "s-1"]
    assert "s-1" not in str(lab.seen[0].body)
    assert (lab.seen[1].body["user"], lab.seen[2].body["metadata"]) == ("s-1", {"user_id": "s-1"})


async def test_headers_take_secrets_from_the_environment(lab, registry, ask, monkeypatch):
    headers = {"authorization": "Token ${GATE}", "X-Team": "desk"}
    registry.register("own", Endpoint(base_url=lab.url, headers=headers))
    assert registry.resolve("own:m").unusable == "GATE is not set"
    monkeypatch.setenv("GATE", " hush-hush ")
    lab.script("m", fails(401, message="hush-hush is wrong"))
    with pytest.raises(ModelError, match=r"\*\*\* is wrong"):
        await ask("own:m")
    sent = lab.seen[0].headers
    assert (sent.getall("Authorization"), sent["X-Team"]) == (["Token hush-hush"], "desk")
