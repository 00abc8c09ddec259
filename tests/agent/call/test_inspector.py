"""What the inspector shows and drills when a speech-to-speech model leads the chain."""

import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from livekit import rtc

from agent.call.inspector import Inspector
from agent.config import load_config
from tests.support.fakes import HELLO, FakeModel, gateway_over, spoken

pytestmark = pytest.mark.looptime


async def test_the_speech_to_speech_model_and_the_chat_primary_are_drilled_apart(configure):
    providers = {prefix: {"base-url": "http://127.0.0.1:1/v1"} for prefix in "abc"}
    configure({"primary": "b:m", "fallback": "c:m"}, providers, **{"speech-to-speech": "a:m"})
    config, speech = load_config(), Mock(recognisers=Mock(links=[]), voices=Mock(links=[]))
    async with gateway_over(*(FakeModel(spoken("Hi.")) for _ in "abc")) as gateway:
        assistant = SimpleNamespace(gateway=gateway, project=config.project().in_a_call())
        inspector = Inspector(config, Mock(assistant=assistant), speech, Mock(), Mock())

        async def answerer(chain, fault):
            inspector.drill(Mock(payload=json.dumps({"chain": chain, "fault": fault})))
            return (await gateway.complete(HELLO)).model

        with pytest.raises(rtc.RpcError, match="chat models only"):
            await answerer("speech-to-speech", "loop")
        assert await answerer("model", "503") == "a:m"
        assert [await answerer("speech-to-speech", "hang") for _ in range(2)] == ["c:m", "c:m"]
        assert [(row["spec"], row["speaks"], row["drill"]) for row in inspector._health()] == [
            ("a:m", True, "hang"),
            ("b:m", False, "503"),
            ("c:m", False, None),
        ]
        assert await answerer("speech-to-speech", None) == "a:m"
