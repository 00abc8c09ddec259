"""`nevermute test --from-call`: a call is held, written as a scenario, and run again."""

import asyncio
import json
import stat
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from agent import Call
from agent.cli import app
from agent.config import Ticket, load_config
from agent.conversation.pictures import checked_picture
from agent.conversation.typed_chat import TypedChat
from agent.errors import SetupError
from agent.evaluation.from_call import scenario_text
from agent.evaluation.scenarios import read_suite
from agent.evaluation.stored_call import StoredCall
from agent.storage import LocalStore
from agent.storage.reports import Reports
from agent.storage.schema import CallUpdate, Step, TurnRecord
from agent.storage.staff import Staff
from model_layer import AllModelsFailedError
from tests.support.fakes import FakeModel
from tests.support.pictures import PNG
from tests.support.roomless import roomless_call
from tests.support.stand_in import calling, fails, says

ran = []
MODEL = Step(stage="model", name="lab:big", outcome="ok", started=0, duration=1)


def verify(code: str, call: Call) -> str:
    """Check a code."""
    ran.append("verify")
    call.state["verified"] = code == "007"
    return "Right." if code == "007" else "Wrong."


def queue() -> str:
    """Tell the place in the queue."""
    ran.append("queue")
    if ran.count("queue") == 3:
        raise ConnectionError("the desk is down")
    return f"{ran.count('queue')}.50"


def cancel(booking: int, call: Call) -> dict:
    """Cancel a booking."""
    ran.append("cancel")
    call.say("It is cancelled.")
    return {"refund": 12, "terms": "No. " * 300}


@pytest.fixture(autouse=True)
def _hotel(configure):
    ran.clear()
    tools = [
        f"{__name__}:verify",
        {"function": f"{__name__}:queue", "repeatable": True},
        {"function": f"{__name__}:cancel", "when": "verified", "confirm": "Cancel {{booking}}?"},
    ]
    configure(
        model={"fallback": "off"},
        tools=tools,
        instructions="Serve {{name}} of {{zip}}.",
        greeting="Welcome.",
    )


def command(*arguments):
    return CliRunner().invoke(app, ["test", *map(str, arguments)], catch_exceptions=False)


def exported(call):
    command("--from-call", call, "call.yaml")
    return Path("call.yaml").read_text("utf-8")


def run_again():
    result = command("call.yaml", "--repeats", 1, "--json")
    assert result.exit_code == 0, result.stdout
    return json.loads(result.stdout)["outcomes"][0]["runs"][0]["turns"]


def with_store(work):
    async def run():
        async with aclosing(LocalStore()) as store:
            return await work(store)

    return asyncio.run(run())


def typed_call(*texts, images=()):
    async def talk(store):
        async with aclosing(TypedChat(config := load_config(), store)) as chat:
            session = await chat.issue_session(config.project(), {"name": "Ada", "zip": "1.10"})
            for text in texts:
                with suppress(AllModelsFailedError):
                    turn = await chat.say(config.project(), text, session, images)
                    _ = [event async for event in turn.events()]
        return (await Reports(store.records).calls())["calls"][0]["id"]

    return with_store(talk)


def store_call(call, *turns, transcripts=True, **ticket):
    async def keep(store):
        store.keeps_transcripts = lambda: transcripts
        own = Ticket(**{"project": "1", "session": "s", "visitor": "v"} | ticket)
        for number, turn in enumerate(turns):
            usual = {"id": f"{call}{number}", "at": number, "source": "speech", "confirmed": 0.4}
            await store.note(CallUpdate(call=call, ticket=own, turn=TurnRecord(**usual | turn)))

    with_store(keep)


def tool_step(name, arguments, result, **facts):
    usual = {"outcome": "ok", "detail": f"{arguments[:500]} → {result[:500]}"}
    facts = usual | {"arguments": arguments, "result": result} | facts
    return Step(stage="tool", name=name, started=1, duration=1, **facts)


def scenario_of(turns, began=0, **ticket):
    ticket = Ticket(**{"project": "1", "session": "s", "visitor": ""} | ticket)
    call = StoredCall(
        id="call", ticket=ticket, is_typed=False, began=began, audio_began=None, turns=turns
    )
    text, _ = scenario_text(call, load_config().project(ticket.project))
    Path("call.yaml").write_text(text, "utf-8")
    return read_suite(Path("call.yaml")).scenarios[0]


def requests(lab):
    """What the model was sent, without the ids of the tools' calls."""
    bodies, lab.seen[:] = [seen.body for seen in lab.asked("big")], []
    return [
        (
            [tool["function"]["name"] for tool in body["tools"]],
            [
                (x["role"], x.get("content"), [y["function"] for y in x.get("tool_calls", ())])
                for x in body["messages"]
            ],
        )
        for body in bodies
    ]


def test_a_model_gets_the_same_requests_again_and_no_tool_runs(lab, either_database):
    script = [
        *(calling("queue"), calling("queue"), says("You are second.")),
        *(calling("queue"), says("I cannot tell.")),
        *(calling("verify", code="1"), says("That is wrong.")),
        *(calling("verify", code="007"), calling("cancel", booking=5)),
        says("Goodbye."),
    ]
    lab.script("big", *script)
    call = typed_call("Where am I?", "And now?", "My code is 1", "007, cancel 5", "Yes", "Thanks")
    in_the_call, tools_in_the_call = requests(lab), [*ran]
    assert tools_in_the_call == [*["queue"] * 3, "verify", "verify", "cancel"]

    text = exported(call)
    lab.script("big", *script)
    turns = run_again()
    assert (requests(lab), ran) == (in_the_call, tools_in_the_call)
    assert [turn["answer"]["text"] for turn in turns[3:5]] == ["Cancel 5?", "It is cancelled."]
    assert "# The agent said: That is wrong." in text
    assert 'fails: "Error: ConnectionError: the desk is down"' in text


def test_what_the_call_did_is_no_check_and_the_run_says_so(lab):
    lab.script("big", calling("verify", code="1"), says("Go away."), says("Hello!"))
    exported(typed_call("Hi"))
    result = command("call.yaml")
    assert (result.exit_code, "it has no checks" in result.stdout) == (0, True)
    assert "reply: Hello!" in result.stdout


def test_a_turn_that_no_model_answered_is_asked_again(lab):
    lab.script("big", fails(400), says("Hello!"))
    assert "# No model answered." in exported(typed_call("Hi"))
    assert run_again()[0]["answer"]["text"] == "Hello!"


def test_a_picture_becomes_its_description(lab):
    lab.script("big", says("A red door."))
    exported(typed_call("What is it?", images=[checked_picture(PNG)]))
    run_again()
    assert lab.asked("big")[-1].texts[-1] == "What is it? [picture: A red door.]"


@pytest.mark.looptime
async def test_a_spoken_call_with_an_interruption_and_a_takeover(configure):
    model = {"primary": "a:m", "fallback": "off"}
    configure(model, {"a": {"base-url": "http://127.0.0.1:9"}}, greeting="Welcome.")
    long = "We have rooms by the sea, rooms by the road, and one very small room under the roof."
    async with roomless_call(FakeModel([long], ["Sorry."])) as call:
        await call.agent.begin()
        await call.say("What rooms do you have?", then=3.5)
        await call.say("Stop, that is enough.", then=5)
        call.agent.is_on_hold = True
        await call.say("Are you a person?", then=5)
        await call.agent.say("Yes.", is_operators=True).ended.wait()
        call.agent.is_on_hold = False
        await call.say("Good night.", then=5)
    turns = scenario_of(call.records).turns
    heard = call.history[2][1]
    assert 0 < len(heard) < len(long)
    assert [(turn.say, turn.agent, turn.cut_after) for turn in turns] == [
        ("", "Welcome.", None),
        ("What rooms do you have?", None, len(heard)),
        ("Stop, that is enough.", None, None),
        ("Are you a person?", "", None),
        ("", "Yes.", None),
        ("Good night.", None, None),
    ]


def test_a_yes_to_an_interrupted_proposal_gets_the_proposal_again(lab):
    proposal = tool_step("cancel", '{"booking": 5}', "Nothing yet.", outcome="proposed", why="no")
    cut = {"heard": "Cancel", "reply": "Can", "interrupted": True, "steps": [MODEL, proposal]}
    store_call("call", cut, {"heard": "Yes", "reply": "Cancel 5?"})
    exported("call")
    lab.script("big", calling("cancel", booking=5))
    assert [turn["answer"]["text"] for turn in run_again()] == ["Cancel 5?"] * 2


def test_state_comes_from_the_last_tool_that_has_the_call_or_else_from_the_start():
    def scenario_after(*tools):
        steps = [*(tool_step(name, "{}", "Fine.") for name in tools), MODEL]
        return scenario_of([TurnRecord(id="", at=0, source="text", heard="Hi", steps=steps)])

    results = scenario_after("verify", "queue", "cancel").turns[0].results
    assert [each.sets for each in results] == [{"verified": True}, {}, {}]
    assert scenario_after("queue", "cancel").state == {"verified": True}
    assert not scenario_after("verify").state
    assert "# cancel is held back until" in Path("call.yaml").read_text("utf-8")


def test_earlier_calls_are_given_and_later_ones_left_out(lab):
    check = tool_step("verify", '{"code": "007"}', "Right.")
    store_call("first", {"heard": "007", "reply": "One moment, please. Fine.", "steps": [check]})
    store_call("second", {"unheard": True}, {"heard": "Again", "reply": "What?"})
    store_call("third", {"heard": "Later", "reply": "No."})
    assert "no recogniser gave their words" in exported("second")
    lab.script("big", says("Yes."))
    assert [turn["said"] for turn in run_again()] == ["Again"]
    assert [x for x in lab.asked("big")[0].texts[1:] if x] == ["007", "Right.", "Fine.", "Again"]


def test_a_reply_from_a_replacement_agent_belongs_to_its_question():
    late = {"source": "agent", "reply": "At nine.", "steps": [MODEL]}
    store_call("call", {"heard": "When?", "is_partial": True}, late)
    assert '- say: "When?"\n        # The agent said: At nine.\n' in exported("call")


@pytest.mark.parametrize(
    ("zone", "told"),
    [("off", "Today is Saturday 2020-02-29."), ("Europe/Oslo", "Friday 2020-02-28 21:00 in")],
)
def test_the_call_keeps_its_project_telephone_date_and_language(lab, zone, told):
    own = {"tools": [f"{__name__}:verify"], "model": {"primary": "lab:other"}}
    own |= {} if zone == "off" else {"timezone": zone}
    config = {"providers": {"lab": {"base-url": lab.url}}}
    config["projects"] = {"1": {"model": {"primary": "lab:big"}}, "shop": own}
    Path("nevermute.yaml").write_text(json.dumps(config))
    turns = [TurnRecord(id="1", at=0, source="text", heard="12", reply="Hm.")]
    began = datetime(2020, 2, 28, 20, tzinfo=UTC).timestamp()
    ticket = {"project": "shop", "phone": "sip", "language": "zh", "timezone": "Asia/Shanghai"}
    assert scenario_of(turns, began, **ticket).browser_language == "zh"
    lab.script("other", says("Yes."))
    run_again()
    system = lab.asked("other")[0].texts[0]
    assert (told in system, "This is a telephone call." in system) == (True, True)


def test_the_file_is_private_audited_and_never_overwritten():
    store_call("../a b", {"heard": "Hi", "reply": "Hello."})
    assert "erasing and retention will not reach" in command("--from-call", " ../a b ").stdout
    file = Path("call-..-a-b.yaml")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_text("my checks")
    with pytest.raises(SetupError, match="exists, and is left as it is"):
        command("--from-call", "../a b")
    with pytest.raises(SetupError, match="cannot write"):
        command("--from-call", "../a b", "no/folder.yaml")
    (line,) = with_store(lambda store: Staff(store.records.database).audit())
    assert (file.read_text(), line["action"], line["subject"]) == ("my checks", "export", "../a b")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("nobody", "has no call 'nobody'"),
        ("off", "has no stored words"),
        ("forgotten", "has no stored words"),
        ("greeting", "has no turn in which"),
    ],
)
def test_a_call_that_cannot_be_a_scenario_gives_no_file(call, message):
    store_call("off", turn := {"heard": "Hi", "reply": "Hello."}, transcripts=False, session="a")
    store_call("forgotten", turn, session="b")
    store_call("greeting", {"source": "agent", "reply": "Welcome."}, session="c")
    with_store(lambda store: store.records.forget("b"))
    with pytest.raises(SetupError, match=message):
        exported(call)
    assert not Path("call.yaml").exists()


@pytest.mark.parametrize("arguments", ['{"code": "a → b"}', json.dumps({"code": "→ " * 300})])
@pytest.mark.parametrize(("result", "is_cut"), [("x → y", False), ("z" * 600, True)])
def test_a_result_of_an_older_release_is_used_and_flagged_if_cut(arguments, result, is_cut):
    old = tool_step("verify", arguments, result).model_copy(update={"arguments": None})
    steps = [old.model_copy(update={"result": None}), MODEL]
    store_call("call", {"heard": "Hi", "reply": "Hello.", "steps": steps})
    warning = command("--from-call", "call", "call.yaml").stderr
    assert ("only the start of a result of verify" in warning) == is_cut
    assert ("INCOMPLETE" in Path("call.yaml").read_text("utf-8")) == is_cut
    assert read_suite(Path("call.yaml")).scenarios[0].turns[0].results[0].returns == result[:500]


_TRAPS = ["null", "~", "true", "No", "1.10", "007", "<<", "=", "a #b", "\n- say: x", "\x85\u2028"]
_TEXT = st.text() | st.lists(st.sampled_from([*_TRAPS, *" \t\r\n\"'\\:{}[]&*!|>%@"])).map("".join)
_JSON = st.recursive(
    _TEXT | st.integers() | st.booleans() | st.none() | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(_TEXT.filter(str.strip), _TEXT, st.dictionaries(_TEXT, _JSON, max_size=3))
def test_any_text_and_any_json_come_back_as_they_were(said, text, values):
    steps = [tool_step("verify", json.dumps(values), text), MODEL]
    turns = [
        TurnRecord(id="1", at=0, source="agent", reply=said),
        TurnRecord(id="2", at=1, source="text", heard=said, reply=text, steps=steps),
    ]
    scenario = scenario_of(turns, context=values)
    greeting, turn = scenario.turns
    (result,) = turn.results
    read = [greeting.agent, turn.say, result.returns, result.arguments, scenario.context]
    assert json.dumps(read) == json.dumps([said, said, text, values, values])
    assert not any(turn.judges())
