"""An operator's view into one call, and the drills that break its providers, for it alone."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from livekit import rtc
from pydantic import BaseModel

from model_layer import Fault, Gateway
from model_layer.language import Language

from .. import topics
from ..logs import redact
from ..speech.chain import Chain
from ..speech.services import Services
from ..speech.synthesis import voices_for
from ..timeline import Timeline
from .announcer import Announcer

log = logging.getLogger(__name__)

Kind = Literal["model", "stt", "tts"]

_REFUSED, _WRONG = 403, 400
_LOOK_SECONDS = 0.3


class Drill(BaseModel):
    chain: Kind
    fault: str | None = None
    """None heals."""


class Inspector:
    def __init__(
        self,
        gateway: Gateway,
        usable_models: list[str],
        services: Services,
        announcer: Announcer,
        *,
        language: Callable[[], Language],
        before_drilling: Callable[[], None],
    ) -> None:
        self._chains: dict[Kind, Gateway | Chain[Any]] = {
            "model": gateway,
            "stt": services.recognisers,
            "tts": services.voices,
        }
        self._models, self._services, self._announcer = usable_models, services, announcer
        self._language, self._before_drilling = language, before_drilling
        self._drills: dict[Kind, tuple[str, Fault]] = {}
        self._changed: dict[Timeline, None] = {}
        gateway.drill(usable_models[0], None)  # so that a fault can strike an answer under way

    def watch(self, turn: Timeline) -> None:
        self._changed[turn] = None

    async def run(self) -> None:
        shown = None
        while True:
            changed, self._changed = self._changed, {}
            for turn in changed:
                self._announcer.send(topics.INSPECTOR, turn=turn.record())
            if shown != (shown := self._health()):
                self._announcer.send(topics.INSPECTOR, health=shown)
            await asyncio.sleep(_LOOK_SECONDS)

    def drill(self, invocation: rtc.RpcInvocationData) -> str:
        try:
            wanted = Drill.model_validate_json(invocation.payload)
            fault = Fault.parse(wanted.fault) if wanted.fault else None
        except ValueError:
            raise rtc.RpcError(_WRONG, "expected a chain, and a fault or null") from None
        if not (specs := self._lineup(wanted.chain)):
            raise rtc.RpcError(_WRONG, "this project has no such chain")
        chain, victim = self._chains[wanted.chain], specs[0]
        if earlier := self._drills.pop(wanted.chain, None):
            chain.drill(earlier[0], None)
            chain.health[earlier[0]].forgive()
        if fault:
            self._before_drilling()
            self._drills[wanted.chain] = victim, fault
            # A lone model has only its own retry to take over.
            chain.drill(victim, replace(fault, every=2) if len(specs) == 1 else fault)
        log.info("drill in this call: %s is %s", victim, f"set to {fault}" if fault else "healed")
        return victim

    def _lineup(self, kind: Kind) -> list[str]:
        if kind == "tts":
            voices = voices_for(self._services.voices.links, "", self._language())
            return [link.spec for link in voices]
        return (
            self._models if kind == "model" else [x.spec for x in self._services.recognisers.links]
        )

    def _health(self) -> list[dict[str, object]]:
        drilled = {(kind, spec): str(fault) for kind, (spec, fault) in self._drills.items()}
        return [
            {
                "kind": kind,
                "spec": spec,
                "illness": redact(vitals.reason_to_rest or "") or None,
                "usual_seconds": vitals.first_item.usual,
                "drill": drilled.get((kind, spec)),
            }
            for kind in self._chains
            for spec in self._lineup(kind)
            for vitals in [self._chains[kind].health[spec]]
        ]


def refuse_drill(_: rtc.RpcInvocationData) -> str:
    raise rtc.RpcError(_REFUSED, "drills need the operator's token")
