"""Shows one call's turns and health to an operator, and runs fault drills in that call only."""

import asyncio
import logging
from dataclasses import replace
from typing import Any, Literal

from livekit import rtc
from pydantic import BaseModel

from model_layer import Fault, Gateway
from model_layer.drills import FLAWS

from ..cluster.cluster import Cluster, Kind, state_of
from ..config import Config
from ..conversation.conversation import Conversation
from ..conversation.events import Event, TurnChanged
from ..logs import redact
from ..rooms import topics
from ..speech_services.chain import Chain
from ..speech_services.synthesis import voices_for
from ..speech_services.vendors import SpeechServices
from ..storage.timeline import Timeline
from .page_updates import PageUpdates

log = logging.getLogger(__name__)


_FORBIDDEN, _BAD_REQUEST = 403, 400
_UPDATE_SECONDS = 0.3

ChainName = Literal["speech-to-speech", Kind]


class Drill(BaseModel):
    chain: ChainName
    fault: str | None = None
    """None removes the fault."""


class Inspector:
    def __init__(
        self,
        config: Config,
        conversation: Conversation,
        speech: SpeechServices,
        cluster: Cluster,
        page: PageUpdates,
    ) -> None:
        gateway, project = conversation.assistant.gateway, conversation.assistant.project
        self._chains: dict[ChainName, Gateway | Chain[Any]] = {
            "speech-to-speech": gateway,
            "model": gateway,
            "stt": speech.recognisers,
            "tts": speech.voices,
        }
        self._speakers = config.with_keys(each.spec for each in project.speech_to_speech)
        self._models = [
            x for x in config.with_keys(project.policy.chain) if x not in self._speakers
        ]
        self._conversation, self._speech = conversation, speech
        self._cluster, self._page = cluster, page
        self._changed_turns: dict[Timeline, None] = {}
        conversation.events.subscribe(self._note)
        self._drills: dict[ChainName, tuple[str, Fault]] = {}
        for spec in (*self._speakers[:1], self._models[0]):
            gateway.drill(spec, None)  # so that a later fault can hit a reply in progress

    async def run(self, room: rtc.Room) -> None:
        room.local_participant.register_rpc_method(topics.DRILL_METHOD, self.drill)
        shown = None
        while True:
            for turn in self._changed_turns:
                self._page.send(topics.INSPECTOR, turn=turn.record())
            self._changed_turns.clear()
            if shown != (shown := self._health()):
                self._page.send(topics.INSPECTOR, health=shown)
            await asyncio.sleep(_UPDATE_SECONDS)

    def drill(self, invocation: rtc.RpcInvocationData) -> str:
        try:
            wanted = Drill.model_validate_json(invocation.payload)
            fault = Fault.parse(wanted.fault) if wanted.fault else None
        except ValueError:
            raise rtc.RpcError(_BAD_REQUEST, "expected a chain, and a fault or null") from None
        if not (specs := self._specs(wanted.chain)):
            raise rtc.RpcError(_BAD_REQUEST, "this project has no such chain")
        if fault and fault.kind in FLAWS and wanted.chain != "model":
            raise rtc.RpcError(_BAD_REQUEST, f"{fault} is a drill for chat models only")
        chain, target = self._chains[wanted.chain], specs[0]
        if earlier := self._drills.pop(wanted.chain, None):
            chain.drill(earlier[0], None)
            chain.health[earlier[0]].reset()
        if fault:
            self._cluster.detach()  # this fault must not affect other calls
            self._drills[wanted.chain] = target, fault
            # With no fallback, fail every second request, so that the retry can succeed.
            is_alone = len(specs) == 1 and wanted.chain != "speech-to-speech"
            chain.drill(target, replace(fault, every=2) if is_alone else fault)
        self._conversation.is_drilling = bool(self._drills)
        log.info("drill in this call: %s is %s", target, f"set to {fault}" if fault else "healed")
        return target

    def _note(self, event: Event) -> None:
        if isinstance(event, TurnChanged):
            self._changed_turns[event.timeline] = None

    def _specs(self, kind: ChainName) -> list[str]:
        if kind == "speech-to-speech":
            return self._speakers
        if kind == "tts":
            voices = voices_for(self._speech.voices.links, "", self._conversation.language)
            return [link.spec for link in voices]
        return self._models if kind == "model" else [x.spec for x in self._speech.recognisers.links]

    def _health(self) -> list[dict[str, object]]:
        drilled = {(kind, spec): str(fault) for kind, (spec, fault) in self._drills.items()}
        return [
            {
                "kind": "model" if kind == "speech-to-speech" else kind,
                "speaks": kind == "speech-to-speech",
                "spec": spec,
                "illness": redact(health.reason_to_avoid or "") or None,
                "state": state_of(health),
                "usual_seconds": health.first_item.usual,
                "drill": drilled.get((kind, spec)),
            }
            for kind in self._chains
            for spec in self._specs(kind)
            for health in [self._chains[kind].health[spec]]
        ]


def refuse_drill(_: rtc.RpcInvocationData) -> str:
    raise rtc.RpcError(_FORBIDDEN, "drills need the operator's token")
