"""Keys, cards, transfers and answering machines, with no room and in virtual time."""

import asyncio

import pytest

from agent import Call, Card
from agent.call.telephone import Keys, greet_whoever_answered
from agent.config import load_config
from agent.errors import SetupError
from agent.text import phrases
from model_layer import TransientError
from tests.support.fakes import FakeModel, calls, spoken
from tests.support.roomless import roomless_call

pytestmark = pytest.mark.looptime

DESK, NURSE = "+14155550100", "+14155550177"
LONG = "The first hall has bronzes. The second has maps. The third has coins from the south."
BOOKED = []


async def book(call: Call) -> str:
    """Book a visit."""
    BOOKED.append(1)
    return "booked"


async def show_way(call: Call) -> str:
    """Show the way."""
    call.show(Card(title="Mill Lane", text="Take bus 12, and get off at the bridge."))
    return "shown"


async def put_through(call: Call, number: str) -> str:
    """Transfer the call."""
    call.transfer(number, say="Connecting you.")
    return "transferring"


@pytest.fixture(autouse=True)
def configure(configure):
    def write(**project):
        tools = [f"{__name__}:show_way", f"{__name__}:put_through"]
        tools.append({"function": f"{__name__}:book", "confirm": "Shall I book it for you now?"})
        phone = {"allow": ["+1 (415) 555-017"], "voicemail": "Please ring us, {{name}}."}
        chain = {"primary": "a:m", "fallback": [], "max-attempts": 1}
        project = {"tools": tools, "phone": phone, "greeting": "This is the clinic."} | project
        configure(chain, {"a": {"base-url": "http://127.0.0.1:1/v1"}}, **project)

    BOOKED.clear()
    write()
    return write


async def press(call, pressed, then):
    keys = Keys(call.live)
    for key in pressed:
        keys.press(key)
        await asyncio.sleep(0.4)
    await asyncio.sleep(then)


@pytest.mark.parametrize(("pressed", "seconds"), [("412#", 0.2), ("412", 2.5)])
async def test_keys_stop_a_reply_and_become_one_turn(pressed, seconds):
    async with roomless_call(FakeModel(spoken(LONG), spoken("Noted.")), phone="sip") as call:
        await call.say("What is there to see?", then=2)
        await press(call, pressed, then=seconds)
        assert (call.records[0].interrupted, call.history[2]) == (True, ("user", "412"))
        await asyncio.sleep(3)
    assert call.history[3:] == [("assistant", "Noted.")]


@pytest.mark.parametrize(
    ("pressed", "waits", "bookings"),
    [("1", 5, 1), ("1  #", 5, 1), ("2", 5, 0), ("12", 5, 0), ("1", 1, 0)],
)
async def test_one_agrees_to_a_proposal_that_was_heard(pressed, waits, bookings):
    async with roomless_call(FakeModel([calls("book")], spoken("Fine.")), phone="sip") as call:
        call.input.add_text("Book a visit")
        await asyncio.sleep(waits)
        await press(call, pressed, then=8)
    assert len(BOOKED) == bookings


@pytest.mark.parametrize("phone", ["sip", None])
async def test_a_card_is_read_once_and_only_on_the_telephone(phone):
    async with roomless_call(FakeModel([calls("show_way")], spoken("Done.")), phone=phone) as call:
        await call.say("How do I get there?", then=9)
        await call.say("What is there to see?", then=5)
    card = "Mill Lane Take bus 12, and get off at the bridge. " if phone else ""
    assert call.spoken == f"{card}Done. Done."


@pytest.mark.parametrize(
    ("outcome", "ending", "handovers"),
    [
        ("answered", "it was transferred", ["waiting", "joined"]),
        ("hung_up", "the visitor hung up", ["waiting"]),
        ("failed", None, ["waiting", "unanswered"]),
    ],
)
async def test_a_transfer_follows_its_words_and_may_come_back(outcome, ending, handovers):
    model = FakeModel([calls("put_through", '{"number": "+1 415 555 0177"}')], spoken("Noted."))
    async with roomless_call(model, phone="bridge") as call:
        call.transfer_outcome = outcome
        await call.say("I would like to speak to a nurse.", then=25)
        assert (call.ending.result() if call.ending.done() else None) == ending
    back = "" if ending else f" {phrases.NOBODY_CAME['en']}"
    assert (call.transfers, call.spoken) == ([NURSE], f"Connecting you.{back}")
    assert [each.handover for each in call.store.updates if each.handover] == handovers


@pytest.mark.parametrize("number", ["+19005550177", "5550177", "+14155550177,,9", "sip:a@b"])
async def test_a_model_cannot_choose_a_number_that_the_config_does_not_allow(number):
    model = FakeModel([calls("put_through", f'{{"number": "{number}"}}')], spoken("I cannot."))
    async with roomless_call(model, phone="sip") as call:
        await call.say("Please put me through.", then=20)
    assert (call.transfers, call.spoken) == ([], "I cannot.")


@pytest.mark.parametrize(("phone", "transfers"), [("sip", [DESK]), (None, [])])
async def test_an_outage_puts_a_telephone_through_to_the_handovers_number(
    configure, phone, transfers
):
    configure(handover={"on-outage": True, "number": DESK})
    async with roomless_call(FakeModel([TransientError("down")]), phone=phone) as call:
        for _ in range(2):
            await call.say("What is there to see?", then=12)
    assert call.transfers == transfers


ANNOUNCEMENT = [("Hi, this is Sam.", 1.5, 1.3), ("Please leave a message after the tone.", 3, 0)]


@pytest.mark.parametrize(
    ("answered_by", "said", "is_machine"),
    [
        (None, [], False),
        (None, [("Hello?", 0.5, 0)], False),
        (None, [("Hi, I got your voicemail.", 1.5, 0)], False),
        (None, [("We are closed, and will open on Monday at nine, so do ring then.", 8, 0)], True),
        (None, ANNOUNCEMENT, True),
        ("person", [], False),
        ("machine", [], True),
    ],
    ids=[
        "silence",
        "hello",
        "rings back",
        "a long speech",
        "a pause first",
        "told: person",
        "told: machine",
    ],
)
async def test_a_person_is_greeted_and_a_machine_gets_the_message(answered_by, said, is_machine):
    ticket = {"is_outbound": True, "answered_by": answered_by, "context": {"name": "Sam"}}
    async with roomless_call(FakeModel(spoken("Noted.")), phone="sip", **ticket) as call:
        call.live.tasks.start(greet_whoever_answered(call.live))
        ended = 0
        for words, seconds, pause in said:
            ended = await call.say(words, seconds, then=pause)
        await asyncio.sleep(12)
        assert call.ending.done() == is_machine
    last = "Please ring us, Sam." if is_machine else "This is the clinic."
    assert call.history[-1] == ("assistant", last)
    assert call.voice.asked[-1][0] >= ended
    assert "Noted." not in [text for _, text in call.history]


@pytest.mark.parametrize(
    "project",
    [{"phone": {"allow": "415"}}, {"phone": {"allow": "+"}}, {"handover": {"number": "1"}}],
)
async def test_a_number_without_its_country_code_is_refused(configure, project):
    configure(**project)
    with pytest.raises(SetupError, match="country code"):
        load_config()


async def test_a_call_may_not_be_forwarded_to_the_projects_own_number(configure):
    configure(phone={"number": DESK, "forward": "tel:+1 (415) 555-0100"})
    with pytest.raises(SetupError, match="would loop"):
        load_config()
