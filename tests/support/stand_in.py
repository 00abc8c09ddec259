"""A stand-in for a provider, for tests only: a real server on loopback that follows a script."""

import asyncio
import json
import re
import threading
import time
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web


@dataclass
class Seen:
    """One request, and what became of it."""

    path: str
    body: dict
    headers: dict
    client_port: int
    at: float = field(default_factory=time.monotonic)
    open: bool = True
    raw: bytes = b""

    @property
    def texts(self):
        return [message.get("content") for message in self.body["messages"]]


class StandIn:
    """Runs in a thread of its own, so that it serves blocking tests and child processes too."""

    def __init__(self):
        self.seen = []
        self._scripts = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def script(self, model, *behaviours):
        """Each request takes the next behaviour, and the last one repeats."""
        self._scripts[model] = list(behaviours)

    def asked(self, model):
        return [seen for seen in self.seen if seen.body.get("model") == model]

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _serve(self, request):
        is_json = request.content_type == "application/json"
        body = await request.json() if is_json else dict(await request.post())
        if "file" in body:
            body["file"] = body["file"].file.read()
        port = request.transport.get_extra_info("peername")[1]
        seen = Seen(request.path, body, request.headers.copy(), port)
        if request.content_type == "application/x-protobuf":
            seen.raw = await request.read()
        self.seen.append(seen)
        script = self._scripts.get(body.get("model"), [fails(404, "model_not_found")])
        try:
            return await (script.pop(0) if len(script) > 1 else script[0])(request, seen)
        finally:
            seen.open = False


HANG, RESET = object(), object()
DONE = "data: [DONE]\n\n"


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n"


def delta(finish=None, **fields):
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def tokens(text):
    return re.findall(r"\s*(?:[A-Za-z0-9']+|\S)|\s+", text)


def streams(*steps, content_type="text/event-stream"):
    """Each step is text or bytes to send, seconds to wait, HANG or RESET."""

    async def behave(request, _):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        for step in steps:
            if step is HANG:
                await asyncio.Event().wait()
            elif step is RESET:
                request.transport.abort()
            elif isinstance(step, int | float):
                await asyncio.sleep(step)
            else:
                await response.write(step.encode() if isinstance(step, str) else step)
        return response

    return behave


def words(text, gap=0):
    return [step for token in tokens(text) for step in (delta(content=token), gap)]


def says(text, *, after=0, gap=0, finish="stop"):
    usage = {"prompt_tokens": 10, "completion_tokens": len(tokens(text))}
    ending = delta(finish) + event({"choices": [], "usage": usage}) + DONE
    return streams(delta(role="assistant"), after, *words(text, gap), ending)


def calling(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return streams(delta("tool_calls", tool_calls=[{"id": "c1", "function": function}]))


def claude_events(*blocks, stop="end_turn"):
    """In Anthropic's format. Each block is text, or a whole content block to be streamed."""
    usage = {"input_tokens": 10, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 2}
    events = [("message_start", {"message": {"usage": usage | {"output_tokens": 1}}}), ("ping", {})]
    for index, block in enumerate(blocks):
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        fields = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        opening = block | dict.fromkeys(fields, "")
        if "input" in block:
            opening["input"] = {}
            fields["partial_json"] = json.dumps(block["input"], ensure_ascii=False)
        events.append(("content_block_start", {"index": index, "content_block": opening}))
        events += [
            ("content_block_delta", {"index": index, "delta": {key: piece}})
            for key, value in fields.items()
            for piece in (value[:2], value[2:])
        ]
    events.append(
        ("message_delta", {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}})
    )
    events.append(("message_stop", {}))
    return "".join(f"event: {name}\n{event({'type': name} | data)}" for name, data in events)


def claude(*blocks, stop="end_turn"):
    return streams(claude_events(*blocks, stop=stop))


def response_events(*items, **response):
    """In OpenAI's Responses format. Each item is text, or a whole output item."""
    events = []
    for index, item in enumerate(items):
        text = item if isinstance(item, str) else ""
        if text:
            item = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        place = {"output_index": index}
        events += [
            {"type": "response.output_item.added", "item": {"type": item["type"]}} | place,
            *({"type": "response.output_text.delta", "delta": x} | place for x in tokens(text)),
            {"type": "response.output_item.done", "item": item} | place,
        ]
    usage = {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 3}}
    usage |= {"output_tokens": 7, "output_tokens_details": {"reasoning_tokens": 2}}
    response = {"status": "completed", "usage": usage} | response
    events.append({"type": f"response.{response['status']}", "response": response})
    return [f"event: {each['type']}\n{event(each)}" for each in events]


def responds(*items, **response):
    return streams(*response_events(*items, **response))


def fails(status, code=None, message="scripted failure", headers=None):
    return answers({"error": {"message": message, "code": code}}, status, headers)


def answers(body, status=200, headers=None):
    async def behave(*_):
        return web.json_response(body, status=status, headers=headers)

    return behave


async def hangs(*_):
    await asyncio.Event().wait()


def hears(*texts):
    """A text for each utterance. A request that only lengthens the last one is the same one."""
    texts, last = list(texts), None

    async def behave(_, seen):
        nonlocal last
        audio = seen.body.get("file", b"")[44:]
        is_same = last is None or (len(audio) > len(last) and audio.startswith(last))
        if not is_same and len(texts) > 1:
            texts.pop(0)
        last = audio
        return web.json_response({"text": texts[0]})

    return behave


def tone(seconds, rate=24_000):
    moments = np.arange(int(rate * seconds)) / rate
    return (8000 * np.sin(2 * np.pi * 440 * moments)).astype(np.int16).tobytes()


def hums(seconds_a_character=0.02, rate=24_000):
    """A voice that gives a tone, as long as the text is."""

    async def behave(_, seen):
        audio = tone(seconds_a_character * len(seen.body["input"]), rate)
        return web.Response(body=audio, content_type="audio/pcm")

    return behave
