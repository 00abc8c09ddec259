import pytest

from model_layer import Fault, SpecError
from tests.support.fakes import HELLO, FakeModel, gateway_over, outcomes, spoken

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize("text", ["Hi.", "The museum opens at nine and closes at five."])
@pytest.mark.parametrize(
    ("fault", "outcome", "spoke"),
    [
        ("hang", "lost", False),
        ("slow", "lost", False),
        ("stall", "lost", True),
        ("break", "error", True),
        ("429", "error", False),
    ],
)
async def test_each_fault_is_survived_and_can_be_healed(text, fault, outcome, spoke):
    primary = FakeModel(spoken(text))
    async with gateway_over(primary, FakeModel(spoken(text))) as gateway:
        gateway.drill("a:m", Fault.parse(fault))
        reply = await gateway.complete(HELLO)
        assert (reply.text, reply.model, outcomes(reply)[0]) == (text, "b:m", f"a {outcome}")
        assert (not reply.attempts[0].wasted, primary.open) == (spoke, 0)
        gateway.drill("a:m", None)
        assert outcomes(await gateway.complete(HELLO)) == ["a ok"]


async def test_a_drill_that_makes_no_sense_is_refused():
    with pytest.raises(ValueError, match="use hang"):
        Fault.parse("200")
    with pytest.raises(SpecError, match="not in the chain"):
        gateway_over(FakeModel([])).drill("openai:gpt", Fault("hang"))


async def test_a_fault_strikes_an_answer_under_way():
    text = "The museum opens at nine and closes at five."
    async with gateway_over(FakeModel(spoken(text)), FakeModel(spoken(text))) as gateway:
        gateway.drill("a:m", None)
        async for event in gateway.stream(HELLO):
            gateway.drill("a:m", Fault("break"))
            reply = event
    assert (reply.text, outcomes(reply)) == (text, ["a error", "b ok"])


async def test_a_lone_model_can_take_over_from_itself():
    text = "The museum opens at nine and closes at five."
    async with gateway_over(FakeModel(spoken(text))) as gateway:
        gateway.drill("a:m", Fault("break", every=2))
        for _ in range(3):
            reply = await gateway.complete(HELLO)
            assert (reply.text, outcomes(reply)) == (text, ["a error", "a ok"])
