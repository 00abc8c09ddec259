"""`nevermute test`, in this process."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from agent import Call
from agent.cli import app
from agent.errors import SetupError
from agent.evaluation.checks import Checks, ModelOutput
from tests.support.stand_in import calling, fails, says

BOOKING = """
context: {name: Ada}
scenarios:
  - name: books
    tools: {book: Number 57}
    turns:
      - {say: A table please, tool: none, language: en}
      - {say: For two, tool: book, arguments: {people: 2}, contains: "57"}
"""
booked = []


def book(people: int, call: Call) -> str:
    """Book a table."""
    booked.append((call.context["name"], people))
    return "Number 57"


def run(text, *arguments, encoding="utf-8"):
    Path("scenarios.yaml").write_text(text, encoding)
    command = ["test", "scenarios.yaml", *map(str, arguments)]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def books(people):
    async def behave(request, seen):
        last = seen.body["messages"][-1]
        if last["role"] == "tool":
            return await says(f"Booked: {last['content']}.")(request, seen)
        step = calling("book", people=people) if "two" in last["content"] else says("How many?")
        return await step(request, seen)

    return behave


@pytest.fixture(autouse=True)
def _restaurant(lab, configure):
    booked.clear()
    configure(tools=[f"{__name__}:book"], instructions="Serve {{name}}.")
    lab.script("big", books(2))
    lab.script("small", books(2))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_model_holds_the_whole_conversation_and_no_tool_runs(lab, encoding):
    result = run(BOOKING.replace("\n", "\r\n"), "--repeats", 2, encoding=encoding)
    assert (result.exit_code, result.stdout.count("2 of 2"), booked) == (0, 2, [])
    assert "Running 8 real turns" in result.stderr
    system, *rest = lab.asked("small")[-1].texts
    assert system.startswith("Serve Ada.")
    assert [text for text in rest if text] == [
        "A table please",
        "How many?",
        "For two",
        "Number 57",
    ]


@pytest.mark.parametrize("wrong", ["big", "small"])
def test_a_wrong_argument_from_any_model_fails_and_is_shown(lab, wrong):
    lab.script(wrong, books(3))
    result = run(BOOKING)
    assert (result.exit_code, "! 0 of 3" in result.stdout) == (1, True)
    assert f"books, with lab:{wrong}\n  turn 2 fails arguments" in result.stdout
    assert '(calls book {"people": 3})' in result.stdout


@pytest.mark.parametrize(("rate", "status"), [(1, 1), (0.5, 0)])
def test_the_pass_rate_decides(lab, rate, status):
    lab.script("small", says("No."), says("Yes."))
    lab.script("big", says("Yes."))
    text = "[{turns: [{say: Open, contains: yes}]}]"
    result = run(text, "--repeats", 2, "--pass-rate", rate, "--json")
    rates = [each["rate"] for each in json.loads(result.stdout)["outcomes"]]
    assert (result.exit_code, rates) == (status, [1, 0.5])


def test_a_call_that_breaks_the_tools_schema_fails(lab):
    lab.script("small", books("many"))
    result = run("[{turns: [{say: For two, tool: book}]}]", "--repeats", 1)
    assert (result.exit_code, "invalid arguments at $.people" in result.stdout) == (1, True)


def test_real_tools_run_on_request_and_get_the_context():
    text = BOOKING.replace("tools: {book: Number 57}", "")
    assert run(text, "--repeats", 1, "--run-tools").exit_code == 0
    assert booked == [("Ada", 2)] * 2


@pytest.mark.parametrize(
    ("tools", "people", "result"),
    [("{}", 2, "for 2"), ("{}", 3, "for 3"), ("{}", 9, "for 2"), ("{book: usual}", 2, "usual")],
)
def test_a_tool_called_in_another_turn_gets_the_result_that_fits(lab, tools, people, result):
    lab.script("small", books(people))
    results = [{"tool": "book", "arguments": {"people": n}, "returns": f"for {n}"} for n in (2, 3)]
    turns = json.dumps(["For two", {"say": "Now", "results": results}])
    run(f"[{{tools: {tools}, turns: {turns}}}]", "--repeats", 1, "--run-tools")
    assert (lab.asked("small")[1].texts[-1], booked) == (result, [])


def test_a_model_that_is_down_fails_and_is_not_asked_for_ever(lab):
    lab.script("small", fails(401))
    result = run(BOOKING, "--repeats", 10)
    assert (result.exit_code, "HTTP 401" in result.stdout) == (1, True)
    assert len(lab.asked("small")) <= 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no scenarios"),
        ("[{turns: []}]", "turns"),
        ("[{turns: [{say: Hi, contain: x}]}]", "nearest known key is 'contains'"),
        ("[{turns: [{say: Hi, tool: boook}]}]", "the project has book"),
        ("[{turns: [{say: Hi, arguments: {a: '/(/'}}]}]", "not a regular expression"),
        ("[{turns: [{say: ' '}]}]", "needs `say` or `agent`"),
        ("[{turns: [{say: Hi, agent: Hello}]}]", "no model would be asked"),
        ("[{turns: [{agent: Hello, contains: x}, Hi]}]", "remove it, or the checks"),
        ("[{turns: [{say: Hi, results: [{tool: book, returns: a, fails: b}]}]}]", "not both"),
        ("[{turns: [" + "Hi, " * 200 + "]}]", "the limit is 1000"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_request(lab, text, cause):
    with pytest.raises(SetupError, match=cause):
        run(text)
    assert not lab.seen


@pytest.mark.parametrize(
    ("wanted", "given", "passes"),
    [
        ("2", 2.0, True),
        ("2", "2", True),
        ("007", "7", False),
        ("ada  CHEN", "Ada Chen", True),
        ("true", True, True),
        ("1", True, False),
        (r"/^2027-\d\d/", "2027-03-05", True),
        ("/./", None, False),
        ({"city": "Oslo"}, {"city": "Oslo", "zip": 1}, True),
        (["a", "b"], ["a"], False),
    ],
)
def test_how_an_argument_is_compared(wanted, given, passes):
    ((_, judge),) = Checks.model_validate({"arguments": {"it": wanted}}).judges()
    assert judge(ModelOutput(calls=(("tool", {"it": given, "other": 1}),))) is passes
