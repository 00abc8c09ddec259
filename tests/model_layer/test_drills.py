import pytest

from model_layer import Fault, SpecError, TextDelta, TransientError
from model_layer.drills import DrilledModel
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


@pytest.mark.parametrize(("chunk_bytes", "passed_bytes"), [(750, 48_000), (96_000, 384_000)])
async def test_a_model_that_speaks_is_heard_for_a_while_before_it_breaks(chunk_bytes, passed_bytes):
    class Speaker(FakeModel):
        spec = "a:m"

        async def stream(self, request):
            while True:
                yield TextDelta("", self.spec)
                yield TextDelta("", self.spec, audio=bytes(chunk_bytes))

    model, heard = DrilledModel(Speaker([])), []

    async def listen():
        async for delta in model.stream(HELLO):
            heard.append(len(delta.audio or b""))

    model.fault = Fault("break")
    with pytest.raises(TransientError):
        await listen()
    assert sum(heard) == passed_bytes
