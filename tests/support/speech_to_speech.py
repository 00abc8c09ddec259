"""The speech-to-speech stand-in, with a record of each session, for tests only.

Every event of OpenAI's dialect is checked against the SDK's types, in both directions.
"""

import json

from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent
from pydantic import TypeAdapter, ValidationError

from agent.loadtest.stand_ins import Faults
from agent.loadtest.stand_ins.realtime import Realtime, Reply, Session
from agent.loadtest.stand_ins.realtime_dialects import Qwen, RefusedError

from .stand_in import StandIn

_CLIENT_EVENT = TypeAdapter(RealtimeClientEvent)
_SERVER_EVENT = TypeAdapter(RealtimeServerEvent)
_SENT_BUT_NOT_TYPED = ("id", "object", "expires_at")  # the real service's sessions have these


def calls(name, **arguments):
    return Reply(calls=[(name, arguments)])


class RecordedSession(Session):
    def __init__(self, service, request):
        super().__init__(service, request.query["model"])
        self.headers, self.path = request.headers.copy(), request.path
        self.items, self.audio = self.conversation.items, self.conversation.audio
        self.responses = self.answers.all
        self.received, self.errors, self.mistyped = [], [], []

    @property
    def history(self):
        """What the model knows, as (role, words), (tool, arguments) and ("output", output)."""
        return [self._summary(item) for item in self.items]

    def events(self, kind):
        return [event for event in self.received if event["type"] == kind]

    def receive(self, event):
        self.received.append(event)
        if self._is_well_typed(_CLIENT_EVENT, event):
            super().receive(event)
        else:
            self.refuse(RefusedError("unknown_parameter", "Not the SDK's type."), event)

    def send(self, kind, **fields):
        event = {"type": kind, "event_id": "event", **fields}
        if session := event.get("session"):
            event["session"] = {k: v for k, v in session.items() if k not in _SENT_BUT_NOT_TYPED}
        self._is_well_typed(_SERVER_EVENT, event)
        if kind == "error":
            self.errors.append(fields["error"])
        super().send(kind, **fields)

    def _is_well_typed(self, types, event):
        try:
            if not isinstance(self.dialect, Qwen):
                types.validate_python(event, extra="forbid", strict=True)
        except ValidationError as error:
            self.mistyped.append(f"{json.dumps(event)[:500]}\n{str(error)[:1500]}")
            return False
        return True

    def _summary(self, item):
        if item["type"] == "message":
            return item["role"], self.conversation.words_of(item)
        if item["type"] == "function_call":
            return item["name"], json.loads(item["arguments"])
        return "output", item["output"]


class _RecordedRealtime(Realtime):
    def __init__(self, transcribe):
        super().__init__(transcribe)
        self.sessions = []
        self.first_sound_seconds, self.speed = 0.01, 100

    def session_for(self, request):
        self.sessions.append(RecordedSession(self, request))
        return self.sessions[-1]


class SpeechToSpeechStandIn(StandIn):
    """Also serves chat and speech, as `StandIn` does. It is quick unless `realtime` is slowed."""

    def __init__(self, transcribe=lambda audio: "(speech)"):
        super().__init__()
        self.realtime = _RecordedRealtime(transcribe)
        self.sessions = self.realtime.sessions
        self.handshakes = 0

    def __exit__(self, *error):
        super().__exit__(*error)
        mistyped = [event for session in self.sessions for event in session.mistyped]
        assert not mistyped, mistyped[0]

    def replies(self, *replies):
        """Add the next replies: each is a text, `calls(...)` or a `Reply`."""
        self.realtime.script.extend(Reply(r) if isinstance(r, str) else r for r in replies)

    def fail(self, fault=None, **faults):
        """Replace the faults with these fields of `Faults`."""
        self.realtime.faults = Faults(fault=fault, **faults)

    def heal(self):
        self.fail()

    def close_sessions(self):
        for session in self.sessions:
            self._loop.call_soon_threadsafe(session.close)

    async def _serve(self, request):
        if not request.path.endswith("/realtime"):
            return await super()._serve(request)
        self.handshakes += 1
        return await self.realtime.serve(request)
