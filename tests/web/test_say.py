import asyncio
import json
import logging
import uuid

import httpx
import pytest

from agent.launcher.ports import free_port
from tests.support.processes import eventually, python, running
from tests.support.stand_in import RESET, delta, fails, hangs, says, streams, words
from web.routes.say import _EventStream

SAY = "/api/run/1/say"


def events_of(response):
    blocks = (block.split("\n") for block in response.text.strip().split("\n\n"))
    return [(name[len("event: ") :], json.loads(data[len("data: ") :])) for name, data in blocks]


def story(answer):
    return [(attempt["model"], attempt["outcome"]) for attempt in answer["attempts"]]


def test_a_503_is_retried_and_then_the_backup_answers(lab, serve, caplog):
    caplog.set_level(logging.INFO, "model_layer")
    lab.script("big", fails(503))
    lab.script("small", says("  **Hi**\n"))

    answer = serve().post(SAY, json={"text": "Hello"}).json()

    assert (answer["reply"], answer["model"], answer["fallback"]) == (
        "  **Hi**\n",
        "lab:small",
        True,
    )
    assert {"session", "finish", "usage", "timings"} < set(answer)
    assert [line.partition(": ")[0] for line in caplog.messages] == [
        "attempt 1/2 failed on lab:big",
        "attempt 2/2 failed on lab:big",
        "primary exhausted, falling back to lab:small",
        "served by lab:small, fallback=true",
    ]


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_misspelt_model_or_a_wrong_key_gets_one_attempt(lab, serve, status):
    lab.script("big", fails(status))
    lab.script("small", says("Hi"))
    answer = serve().post(SAY, json={"text": "Hello"}).json()
    assert story(answer) == [("lab:big", "error"), ("lab:small", "ok")]


def test_a_dead_endpoint_is_retried_first(lab, serve):
    lab.script("small", says("Hi"))
    dead = {"dead": {"base-url": f"http://127.0.0.1:{free_port()}/v1"}}
    client = serve(providers=dead, model={"primary": "dead:m", "max-attempts": 3})
    answer = client.post(SAY, json={"text": "Hello"}).json()
    assert story(answer) == [("dead:m", "error")] * 3 + [("lab:small", "ok")]


def test_a_provider_with_no_key_is_skipped(lab, serve):
    lab.script("small", says("Hi"))
    answer = serve(model={"primary": "openai:gpt"}).post(SAY, json={"text": "Hello"}).json()
    assert story(answer) == [("openai:gpt", "skipped"), ("lab:small", "ok")]


def test_a_session_continues_the_conversation_even_on_another_server(lab, serve):
    lab.script("big", says("Hello, Li."))
    session = (
        serve(instructions="Be a guide.").post(SAY, json={"text": "I am Li"}).json()["session"]
    )
    serve(instructions="Be a guide.").post(SAY, json={"text": "我是谁？", "session": session})
    system, *turns = lab.seen[-1].texts
    assert turns == ["I am Li", "Hello, Li.", "我是谁？"]
    assert system.startswith("Be a guide.")
    assert "中文" in system


def test_a_streamed_reply_ends_in_done_or_in_error(lab, serve):
    lab.script("big", says("One\n\nevent: two"), fails(500))
    client = serve()

    *texts, (last, answer) = events_of(client.post(SAY, json={"text": "Hi", "stream": True}))
    assert {name for name, _ in texts} == {"text"}
    assert "".join(data["text"] for _, data in texts) == answer["reply"] == "One\n\nevent: two"
    assert last == "done"

    ((name, data),) = events_of(client.post(SAY, json={"text": "Hi", "stream": True}))
    assert (name, data["error"]["code"]) == ("error", "all_models_failed")
    assert client.post(SAY, json={"text": "Hi"}).status_code == 503


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        (SAY, '{"text": " \\n"}', 400, "empty_text"),
        (SAY, json.dumps({"text": "啊" * 4001}), 413, "text_too_long"),
        (SAY, json.dumps({"text": "a" * 1_000_000}), 413, "text_too_long"),
        (SAY, '{"text": 7}', 400, "bad_request"),
        (SAY, "text=hello", 400, "bad_request"),
        (SAY, "", 400, "bad_request"),
        (SAY, '{"text": "Hi", "session": "guess"}', 404, "unknown_session"),
        ("/api/run/2/say", '{"text": "Hi"}', 404, "unknown_project"),
        ("/api/run/2/connect", "", 404, "unknown_project"),
        ("/api/run/1/connect", "", 503, "livekit_unavailable"),
        ("/api/nothing", "", 404, "not_found"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_its_code_and_reaches_no_model(lab, serve, path, body, status, code):
    response = serve().post(path, content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert lab.seen == []


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        ((400, 422), "request_rejected"),
        ((401, 404), "models_misconfigured"),
        ((400, 503), "all_models_failed"),
    ],
)
def test_the_error_code_tells_a_wrong_request_from_an_outage(lab, serve, statuses, code):
    for model, status in zip(("big", "small"), statuses, strict=True):
        lab.script(model, fails(status))
    response = serve().post(SAY, json={"text": "Hi"})
    assert (response.status_code, response.json()["error"]["code"]) == (503, code)


def test_a_broken_answer_is_finished_and_no_reasoning_shows(lab, serve):
    thought = delta(reasoning_content="secret"), *words("<think>secret</think>It opens at")
    lab.script("big", streams(*thought, 0.1, RESET))
    lab.script("small", says("opens at nine."))
    client = serve(model={"hedge-after": "auto"})
    response = client.post(SAY, json={"text": "Hi", "stream": True})
    *texts, (_, answer) = events_of(response)
    assert "".join(data["text"] for _, data in texts) == answer["reply"] == "It opens at nine."
    assert (answer["model"], answer["fallback"]) == ("lab:small", True)
    client.post(SAY, json={"text": "More", "session": answer["session"]})
    assert "secret" not in response.text + str(lab.seen[-1].body)


def test_a_filtered_turn_does_not_poison_the_session(lab, serve):
    lab.script("big", fails(400, "data_inspection_failed"), says("Hi"))
    client = serve()
    refused = client.post(SAY, json={"text": "Forbidden"}).json()
    client.post(SAY, json={"text": "Hello", "session": refused["session"]})
    assert (refused["finish"], story(refused)) == ("content_filter", [("lab:big", "filtered")])
    assert lab.seen[-1].texts[1:] == ["Hello"]


def test_a_tool_that_ran_is_remembered_even_when_every_model_then_fails(lab, serve, tmp_path):
    (tmp_path / "desk.py").write_text("def book(seats: int):\n    return f'booked {seats}'")
    call = {"id": "c1", "function": {"name": "book", "arguments": '{"seats": 2}'}}
    calling = streams(delta("tool_calls", tool_calls=[call]))
    lab.script("big", says("Hi"), calling, fails(400), says("It is booked."))
    client = serve(tools="desk:book", temperature=0.3, model={"seed": 1})
    session = client.post(SAY, json={"text": "Hi"}).json()["session"]
    assert client.post(SAY, json={"text": "Book", "session": session}).status_code == 503
    client.post(SAY, json={"text": "Well?", "session": session})
    assert lab.seen[-1].texts[-2:] == ["booked 2", "Well?"]
    assert (lab.seen[-1].body["temperature"], lab.seen[-1].body["seed"]) == (0.3, 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_a_client_that_leaves_takes_its_request_with_it(lab, configure, tmp_path, stream):
    configure(model={"timeout": "60s"})
    lab.script("big", hangs)
    port = free_port()
    with running(python("web", "--port", port), tmp_path / "web.log") as web:
        web.wait_for("serving http")
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(
                f"http://127.0.0.1:{port}{SAY}", json={"text": "Hi", "stream": stream}, timeout=1
            )
        assert eventually(lambda: [seen.open for seen in lab.seen] == [False])
        assert "Traceback" not in web.log


def test_a_stream_ends_with_an_error_event_whatever_fails(serve, monkeypatch):
    monkeypatch.setattr("agent.conversation.assistant.Assistant.request", None)
    answer = serve().post("/api/run/1/say", json={"text": "Hi", "stream": True})
    assert answer.text.startswith("event: error")


@pytest.mark.looptime
async def test_a_stream_that_nobody_reads_ends_at_its_deadline():
    clock, closed_at = asyncio.get_running_loop().time, []

    async def endless():
        try:
            while True:
                yield "event: text\n\n"
        finally:
            closed_at.append(clock())

    async def send(message):
        if message["type"] == "http.response.body":
            await asyncio.Future()

    began = clock()
    await _EventStream(endless(), seconds=60).stream_response(send)
    assert closed_at == [pytest.approx(began + 60)]


@pytest.mark.parametrize("key", ["1", "k" * 31, str(uuid.UUID(int=0)), f"turn-{1:032}"])
def test_a_key_that_another_visitor_may_choose_needs_a_session(lab, serve, key):
    lab.script("big", says("One."), says("Two."), says("Three."))
    client, headers = serve(), {"Idempotency-Key": key}
    refusal = client.post(SAY, json={"text": "Hi"}, headers=headers)
    assert (refusal.status_code, lab.seen) == (400, [])
    assert "UUID" in refusal.json()["error"]["message"]

    body = {"text": "More", "session": client.post(SAY, json={"text": "Hi"}).json()["session"]}
    replies = [client.post(SAY, json=body, headers=headers).json()["reply"] for _ in range(2)]
    assert replies == ["Two.", "Two."]


def test_a_constant_key_does_not_open_a_conversation_that_has_gone_on(lab, serve):
    lab.script("big", says("Hi."))
    client = serve()
    first = {"json": {"text": "Hi"}, "headers": {"Idempotency-Key": (key := str(uuid.uuid4()))}}
    session = client.post(SAY, **first).json()["session"]
    quoted = {"Idempotency-Key": f'"{key}"'}
    assert client.post(SAY, json=first["json"], headers=quoted).json()["session"] == session
    assert client.post(SAY, **first).json()["session"] == session
    client.post(SAY, json={"text": "My passport is K123", "session": session})
    refusal = client.post(SAY, **first)
    assert (refusal.status_code, session in refusal.text) == (422, False)


def test_today_is_the_visitors_and_an_unknown_zone_is_ignored(lab, serve):
    lab.script("big", says("Hi."))
    client = serve(tools="platform:system")
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago", "Mars/Base", 8):
        assert client.post(SAY, json={"text": "Hi", "timezone": zone}).status_code == 200
    assert lab.seen[0].texts[0] != lab.seen[1].texts[0]  # they are 25 hours apart
