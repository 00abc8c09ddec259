"""CopilotKit's mock of OpenAI. Its Realtime socket calls tools, but answers only in text."""

import json

import pytest

from agent.launcher.ports import free_port
from model_layer import Endpoint, Message, Request, Tool
from tests.support.chat_contract import STATUS, TICKET, Target
from tests.support.speech_contract import asking_aloud, gateway_to

CALL = {"name": "ticket_status", "arguments": '{"number": 7}', "id": "call_7"}
FIXTURES = [
    {"match": {"hasToolResult": True}, "response": {"content": f"It is {STATUS}."}},
    {"match": {"userMessage": "ticket 7"}, "response": {"toolCalls": [CALL]}},
    {"match": {"userMessage": "France"}, "response": {"content": "It is Paris."}},
]


@pytest.fixture(scope="module")
def mock(serving, tmp_path_factory):
    fixtures, port = tmp_path_factory.mktemp("config") / "fixtures.json", free_port()
    fixtures.write_text(json.dumps({"fixtures": FIXTURES}))
    url = f"http://127.0.0.1:{port}"
    with serving("llmock", ["--port", port, "--fixtures", fixtures], f"{url}/health"):
        yield Target(Endpoint(base_url=f"{url}/v1"), "gpt-realtime-2.1")


async def test_the_chat_model_answers_after_a_failed_response(mock):
    async with gateway_to(mock, "chat") as gateway:
        reply = await gateway.complete(asking_aloud("What is the capital of France?"))
    assert (reply.text, reply.model) == ("It is Paris.", "tested:chat")
    assert "No fixture matched" in reply.attempts[0].error  # it cannot match audio


async def test_a_tool_runs_once_and_the_chat_model_words_its_result(mock):
    async def ticket_status(number: int) -> str:
        """Gives the status of a ticket."""
        asked.append(number)
        return STATUS

    asked = []
    async with gateway_to(mock, "chat") as gateway:
        request = Request([Message.user(TICKET)], tools=[Tool.of(ticket_status)])
        reply = await gateway.complete(request)
    assert (asked, reply.text) == ([7], f"It is {STATUS}.")
    assert [each.error for each in reply.attempts] == [None, "the response had no sound", None]
