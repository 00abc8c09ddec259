"""How the speech-to-speech stand-in answers, and how its answers fail."""

import asyncio
import base64
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import REALTIME_HERTZ, Fault
from .realtime_dialects import Json, RefusedError, new_id
from .replies import BYTES_A_SECOND, timed_words, tone_for

if TYPE_CHECKING:
    from .realtime import Session

_CHUNK_BYTES = BYTES_A_SECOND // 5
_TRANSCRIPT_LEAD_BYTES = BYTES_A_SECOND // 2


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Json]] = ()
    """The name and arguments of each tool that is called after the text, if it is on offer."""


@dataclass
class Response:
    id: str
    settings: Json
    """The session's settings, with this response's own over them."""
    context: list[Json]
    output: list[Json] = field(default_factory=list)
    status: str = "in_progress"

    @property
    def in_conversation(self) -> bool:
        return self.settings.get("conversation") != "none"

    def offers(self, tool: str) -> bool:
        names = [each.get("function", each)["name"] for each in self.settings["tools"]]
        return tool in names and self.settings["tool_choice"] != "none"


class Responses:
    def __init__(self, session: "Session") -> None:
        self._session, self._send = session, session.send
        self._service, self._conversation = session.service, session.conversation
        self.all: list[Response] = []
        self._active: dict[str, tuple[Response, asyncio.Task[None]]] = {}

    def speaking(self) -> Response | None:
        return next((each for each, _ in self._active.values() if each.in_conversation), None)

    def create(self, settings: Json, options: Json) -> None:
        context = [
            self._conversation.items[self._conversation.position(item["id"], "invalid_value")]
            if item["type"] == "item_reference"
            else item
            for item in (
                self._conversation.items if options.get("input") is None else options["input"]
            )
        ]
        settings = settings | {key: each for key, each in options.items() if each is not None}
        response = Response(new_id("resp"), settings, [dict(item) for item in context])
        if response.in_conversation and (active := self.speaking()):
            message = f"Conversation already has an active response in progress: {active.id}."
            raise RefusedError("conversation_already_has_active_response", message)
        self.all.append(response)
        match fault := self._service.take_fault():
            case "hang":
                pass
            case "close":
                self._session.close()
            case "expire":
                self._session.expire()
            case _:
                self._send("response.created", response=_described(response))
                self._active[response.id] = (
                    response,
                    self._session.start(self._answer(response, fault)),
                )

    def cancel(self, event: Json) -> None:
        response = self.speaking()
        if named := event.get("response_id"):
            response = self._active[named][0] if named in self._active else None
        if response is None:
            raise RefusedError(*self._session.dialect.nothing_to_cancel)
        self.stop(response, "client_cancelled")

    def stop(self, response: Response, reason: str) -> None:
        self._active[response.id][1].cancel()
        if response.output and response.output[-1]["status"] == "in_progress":
            self._end_item(response, "incomplete")
        self._finish(response, "cancelled", reason=reason)

    async def _answer(self, response: Response, fault: Fault | None) -> None:
        clock = asyncio.get_running_loop().time
        due = clock() + self._service.first_sound_seconds
        reply = Reply() if fault in ("fail", "silent") else self._reply_for(response)
        await asyncio.sleep(due - clock())
        if fault == "fail":
            error = {"type": "server_error", "code": None, "message": "failed on purpose"}
            self._finish(response, "failed", error=error)
            return
        if reply.text:
            await self._say(response, reply.text, fault)
        for name, arguments in reply.calls:
            self._call(response, name, json.dumps(arguments))
            if fault == "close-after-tool-call":
                self._session.close()
        self._finish(response, "completed")

    def _reply_for(self, response: Response) -> Reply:
        reply = self._service.script.popleft() if self._service.script else Reply()
        calls = [call for call in reply.calls if response.offers(call[0])]
        if reply.text or calls:
            return Reply(reply.text, calls)
        asked = [item for item in response.context if item.get("role") == "user"]
        return Reply(
            self._service.reply_to(self._conversation.words_of(asked[-1]) if asked else "")
        )

    async def _say(self, response: Response, text: str, fault: Fault | None) -> None:
        item: Json = {"type": "message", "role": "assistant", "content": []}
        place = self._begin_item(response, item) | {"content_index": 0}
        modalities = response.settings.get("output_modalities", response.settings.get("modalities"))
        if modalities == ["text"]:
            self._send("response.content_part.added", part={"type": "text", "text": ""}, **place)
            item["content"] = [{"type": "output_text", "text": text}]
            self._send("response.output_text.delta", delta=text, **place)
            self._end_item(response, "completed")
            return
        self._send("response.content_part.added", part={"type": "audio", "transcript": ""}, **place)
        item["content"] = [part := {"type": "output_audio", "transcript": ""}]
        audio, words = tone_for(text, hertz=REALTIME_HERTZ), deque(timed_words(text))
        fails_at = min(len(audio) // 2, self._service.faults.after_seconds * BYTES_A_SECOND)
        for start in range(0, len(audio), _CHUNK_BYTES):
            if fault in ("stall", "close-mid-answer") and start >= fails_at:
                if fault == "close-mid-answer":
                    self._session.close()
                await asyncio.Event().wait()
            end = start + _CHUNK_BYTES
            while words and words[0][0] < end + _TRANSCRIPT_LEAD_BYTES:
                part["transcript"] += (word := words.popleft()[1])
                self._send("response.output_audio_transcript.delta", delta=word, **place)
            self._conversation.audio[item["id"]] = audio[:end]
            delta = base64.b64encode(audio[start:end]).decode()
            self._send("response.output_audio.delta", delta=delta, **place)
            await asyncio.sleep(_CHUNK_BYTES / BYTES_A_SECOND / self._service.speed)
        self._end_item(response, "completed")

    def _call(self, response: Response, name: str, arguments: str) -> None:
        item = {"type": "function_call", "name": name, "call_id": new_id("call"), "arguments": ""}
        place = self._begin_item(response, item) | {"call_id": item["call_id"]}
        item["arguments"] = arguments
        self._send("response.function_call_arguments.delta", delta=arguments, **place)
        self._send("response.function_call_arguments.done", name=name, arguments=arguments, **place)
        self._end_item(response, "completed")

    def _begin_item(self, response: Response, item: Json) -> Json:
        item |= {"id": new_id("item"), "status": "in_progress"}
        response.output.append(item)
        self._send("response.output_item.added", item=item, **_place(response))
        if response.in_conversation:
            self._conversation.insert(item, len(self._conversation.items))
        return _place(response) | {"item_id": item["id"]}

    def _end_item(self, response: Response, status: str) -> None:
        item = response.output[-1]
        item["status"] = status
        place = _place(response) | {"item_id": item["id"], "content_index": 0}
        for part in item.get("content", ()):
            if "text" in part:
                self._send("response.output_text.done", text=part["text"], **place)
            else:
                self._send("response.output_audio.done", **place)
                words = part["transcript"]
                self._send("response.output_audio_transcript.done", transcript=words, **place)
            kind = part["type"].removeprefix("output_")
            self._send("response.content_part.done", part=part | {"type": kind}, **place)
        if item in self._conversation.items:
            previous = self._conversation.id_before(self._conversation.items.index(item))
            self._send("conversation.item.done", item=item, previous_item_id=previous)
        self._send("response.output_item.done", item=item, **_place(response))

    def _finish(self, response: Response, status: str, **details: Any) -> None:
        del self._active[response.id]
        response.status = status
        prompt = response.settings["instructions"] + json.dumps(response.settings["tools"])
        ending = {
            "status_details": {"type": status, **details} if details else None,
            "usage": self._conversation.usage(prompt, response.context, response.output),
        }
        self._send("response.done", response=_described(response) | ending)


def _place(response: Response) -> Json:
    return {"response_id": response.id, "output_index": len(response.output) - 1}


def _described(response: Response) -> Json:
    return {
        "object": "realtime.response",
        "id": response.id,
        "status": response.status,
        "output": response.output,
        "conversation_id": "conv_stand_in" if response.in_conversation else None,
        "metadata": response.settings.get("metadata"),
    }
