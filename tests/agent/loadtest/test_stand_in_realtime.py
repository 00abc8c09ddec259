"""The speech-to-speech stand-in, through the `openai` SDK's own client."""

import base64
from contextlib import asynccontextmanager

import pytest
from openai import AsyncOpenAI
from websockets.exceptions import ConnectionClosed, InvalidStatus

from agent.loadtest.stand_ins import REALTIME_HERTZ
from agent.loadtest.stand_ins.replies import tone_for
from tests.support.speech_to_speech import SpeechToSpeechStandIn, calls

REPLY = "We open at nine, and we close at five."
MANUAL = {"type": "realtime", "audio": {"input": {"turn_detection": None}}}


@pytest.fixture
def stand_in():
    with SpeechToSpeechStandIn() as server:
        yield server


@asynccontextmanager
async def connected(stand_in, model="gpt-realtime-2.1"):
    url = stand_in.url.replace("http", "ws")
    async with (
        AsyncOpenAI(api_key="stand-in", websocket_base_url=url) as client,
        client.realtime.connect(model=model) as connection,
    ):
        yield connection


async def until(connection, kind):
    events = [await connection.recv()]
    while events[-1].type != kind:
        events.append(await connection.recv())
    return events


async def respond(connection, **options):
    await connection.response.create(response=options)
    return await until(connection, "response.done")


async def append(connection, audio):
    await connection.input_audio_buffer.append(audio=base64.b64encode(audio).decode())


def message(text, role="user", **fields):
    content = [{"type": "input_text" if role == "user" else "output_text", "text": text}]
    return {"type": "message", "role": role, "content": content, **fields}


def audio_of(events, kind="response.output_audio.delta"):
    return b"".join(base64.b64decode(event.delta) for event in events if event.type == kind)


async def test_a_committed_turn_is_answered_and_can_be_truncated(stand_in):
    stand_in.replies(REPLY)
    async with connected(stand_in) as connection:
        await connection.session.update(session=MANUAL)
        await append(connection, bytes(48_000))
        await connection.input_audio_buffer.commit()
        events = await respond(connection, metadata={"turn": "1"})
        first = events[-1].response
        await connection.conversation.item.truncate(
            item_id=first.output[0].id, content_index=0, audio_end_ms=400
        )
        second = (await respond(connection, conversation="none"))[-1].response
    assert audio_of(events) == tone_for(REPLY, hertz=REALTIME_HERTZ)
    assert (first.metadata, first.usage.input_token_details.audio_tokens) == ({"turn": "1"}, 10)
    assert second.usage.input_token_details.cached_tokens_details.audio_tokens == 10
    assert stand_in.sessions[0].history == [("user", "(speech)"), ("assistant", "We open")]


async def test_server_vad_ends_a_turn_after_its_silence(stand_in):
    async with connected(stand_in) as connection:
        await append(connection, tone_for("ten bytes.") + bytes(48_000))
        events = await until(connection, "response.done")
    assert [each.audio_end_ms for each in events if each.type.endswith("stopped")] == [1100]
    assert audio_of(events)


async def test_a_tool_is_called_only_if_it_is_on_offer(stand_in):
    stand_in.replies(calls("hours", day="Monday"), calls("hours", day="Sunday"))
    tools = [{"type": "function", "name": "hours"}]
    async with connected(stand_in) as connection:
        (call,) = (await respond(connection, tools=tools))[-1].response.output
        output = {"type": "function_call_output", "call_id": call.call_id, "output": "9 to 5"}
        await connection.conversation.item.create(item=output)
        await connection.conversation.item.create(item=message("When?"), previous_item_id="root")
        assert audio_of(await respond(connection, tools=tools, tool_choice="none"))
    history = stand_in.sessions[0].history
    assert history[:3] == [("user", "When?"), ("hours", {"day": "Monday"}), ("output", "9 to 5")]


async def test_an_error_names_the_event_and_leaves_the_session_open(stand_in):
    create = {"type": "conversation.item.create"}
    orphan = {"type": "function_call_output", "call_id": "unknown", "output": ""}
    mistakes = {
        "input_audio_buffer_commit_empty": {"type": "input_audio_buffer.commit"},
        "response_cancel_not_active": {"type": "response.cancel", "response_id": "unknown"},
        "conversation_already_has_active_response": {"type": "response.create"},
        "item_delete_invalid_item_id": {"type": "conversation.item.delete", "item_id": "unknown"},
        "string_above_max_length": create | {"item": message("Hi", id="x" * 33)},
        "invalid_tool_call_id": create | {"item": orphan},
    }
    stand_in.fail("stall")
    async with connected(stand_in) as connection:
        await connection.response.create()
        for code, event in mistakes.items():
            await connection.send(event | {"event_id": code})
            error = (await until(connection, "error"))[-1].error
            assert (error.code, error.event_id) == (code, code)
        await connection.response.cancel()
        assert (await until(connection, "response.done"))[-1].response.status == "cancelled"


async def test_an_unknown_field_fails_the_test():
    stand_in = SpeechToSpeechStandIn().__enter__()
    async with connected(stand_in) as connection:
        await connection.send_raw('{"type": "response.create", "response": {"modalities": []}}')
        await until(connection, "error")
    with pytest.raises(AssertionError, match="modalities"):
        stand_in.__exit__()


@pytest.mark.parametrize(("fault", "status"), [("fail", "failed"), ("silent", "completed")])
async def test_a_fault_can_be_for_one_response(stand_in, fault, status):
    stand_in.fail(fault, once=True)
    async with connected(stand_in) as connection:
        events = await respond(connection)
        assert (events[-1].response.status, audio_of(events)) == (status, b"")
        assert audio_of(await respond(connection))


@pytest.mark.parametrize(
    ("faults", "last"),
    [
        ({"fault": "close"}, "session.created"),
        ({"fault": "close-mid-answer"}, "response.output_audio.delta"),
        ({"fault": "hang", "session_seconds": 0.05}, "error"),
    ],
)
async def test_a_session_is_closed(stand_in, faults, last):
    stand_in.fail(**faults)
    async with connected(stand_in) as connection:
        await connection.response.create()
        assert [event.type async for event in connection][-1] == last
        with pytest.raises(ConnectionClosed):
            await connection.recv()


async def test_a_handshake_is_refused(stand_in):
    stand_in.fail(refusal=429)
    with pytest.raises(InvalidStatus, match="429"):
        async with connected(stand_in):
            pass


async def test_qwen_has_the_older_names_and_cannot_edit_its_history(stand_in):
    stand_in.replies(REPLY)
    async with connected(stand_in, "qwen3.8-omni-flash-realtime") as connection:
        await connection.session.update(session={"turn_detection": None})
        await append(connection, bytes(32_000))
        await connection.input_audio_buffer.commit()
        events = await respond(connection)
        await connection.conversation.item.delete(item_id=events[-1].response.output[0].id)
        await until(connection, "error")
        await connection.conversation.item.create(item=message("Hello.", "assistant"))
        await until(connection, "error")
    assert audio_of(events, "response.audio.delta")
    assert events[-1].response.usage.input_tokens_details["audio_tokens"] == 10
    assert stand_in.sessions[0].history == [("user", "(speech)"), ("assistant", REPLY)]
