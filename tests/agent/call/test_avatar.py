from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any
from unittest import mock

import pytest
from livekit.agents import NOT_GIVEN, APIConnectOptions, NotGivenOr
from livekit.agents.utils import http_context
from pydantic import BaseModel

from agent import logs
from agent.call.avatar import start_avatar
from agent.config import load_config
from agent.errors import SetupError
from agent.launcher.local_server import Scope
from agent.launcher.validation import checked_config
from agent.plugin_options import arguments_for
from model_layer import SpecError
from tests.support.stand_in import answers

if TYPE_CHECKING:
    from decimal import Decimal

SIMLI = "livekit.plugins.simli:AvatarSession"
KEY = "the-avatars-own-key"
WORKER = Scope(speech=True)


@pytest.fixture
def simli(configure, monkeypatch):
    monkeypatch.setenv("AVATAR_SECRET", KEY)

    def write(**options):
        config = {"api_key": "${AVATAR_SECRET}", "face_id": "anna"}
        configure(face={"plugin": SIMLI, "options": {"simli_config": config} | options})

    return write


async def test_simlis_plugin_sends_its_vendor_the_public_url(simli, lab, monkeypatch):
    monkeypatch.setenv("LIVEKIT_URL", "ws://127.0.0.1:7880")
    monkeypatch.setenv("LIVEKIT_API_KEY", "key")
    monkeypatch.setenv("LIVEKIT_API_SECRET", "s" * 32)
    monkeypatch.setenv("NEVERMUTE_LIVEKIT_PUBLIC_URL", "wss://talk.example.com")
    job = mock.Mock(local_participant_identity="agent")
    monkeypatch.setattr("livekit.plugins.simli.avatar.get_job_context", lambda: job)
    room = mock.Mock(**{"isconnected.return_value": False})
    room.name = "room"
    simli(api_url=lab.url)
    lab.script(None, answers({"session_token": "token"}))

    async with http_context.open():
        face = load_config().project().face
        assert await start_avatar(face, mock.Mock(), room, mock.Mock(), on_loss=print)

    token, join = lab.seen
    assert token.headers["x-simli-api-key"] == KEY
    assert token.body["faceId"].startswith("anna/")
    assert join.body["livekit_url"] == "wss://talk.example.com"
    assert KEY not in logs.redact(KEY)


@pytest.mark.parametrize(
    "url", ["", "ws://localhost:7880", "ws://[::1]:7880", "ws://192.168.1.5", "ws://livekit:7880"]
)
def test_a_hosted_avatar_is_refused_with_a_private_livekit(url, simli, monkeypatch):
    monkeypatch.setenv("LIVEKIT_URL", url)
    simli()
    with pytest.raises(SetupError, match=r"projects\.1\.face: .* NEVERMUTE_LIVEKIT_PUBLIC_URL"):
        checked_config(WORKER)
    assert checked_config(Scope(speech=False))  # typed chat needs no avatar


def test_a_public_livekit_or_a_self_hosted_avatar_is_accepted(simli, monkeypatch):
    simli(api_url="http://localhost:8089")
    assert checked_config(WORKER)
    simli()
    monkeypatch.setenv("LIVEKIT_URL", "wss://talk.example.com")
    assert checked_config(WORKER)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"api_key": "k", "faceid": "anna"}, "simli_config: .*'faceid'; it takes api_key, face_id"),
        ({"api_key": "k"}, "simli_config: missing .*'face_id'"),
        ({"api_key": "${UNSET}", "face_id": "anna"}, "simli_config: api_key: UNSET is not set"),
    ],
)
def test_a_wrong_option_is_named_at_start_up(config, problem, simli):
    simli(simli_config=config)
    with pytest.raises(SetupError, match=problem):
        checked_config(WORKER)


class Quality(Enum):
    HIGH = "high"


class Notes(BaseModel):
    pace: float


@dataclass
class Persona:
    notes: Notes | None = None


def plugin(
    persona: NotGivenOr[Persona] = NOT_GIVEN,
    cast: list[Persona] | None = None,
    quality: Quality = Quality.HIGH,
    retries: APIConnectOptions | None = None,
    extra: NotGivenOr[dict[str, Any]] = NOT_GIVEN,
    unresolved: Decimal | None = None,
    **others: Any,
): ...


@pytest.mark.parametrize(
    ("name", "written", "built"),
    [
        ("persona", {"notes": {"pace": 2}}, Persona(Notes(pace=2))),
        ("cast", [{}, {"notes": None}], [Persona(), Persona()]),
        ("quality", "high", Quality.HIGH),
        ("retries", {"max_retry": 1}, APIConnectOptions(max_retry=1)),
        ("extra", {"a": {"b": "$5"}}, {"a": {"b": "$5"}}),
        ("unresolved", {"a": 1}, {"a": 1}),
        ("other", {"a": 1}, {"a": 1}),
    ],
)
def test_options_become_what_their_annotations_say(name, written, built):
    assert arguments_for(plugin, {name: written}) == {name: built}


def test_a_value_that_its_class_refuses_is_named():
    with pytest.raises(SpecError, match="quality: 'best' is not a valid Quality"):
        arguments_for(plugin, {"quality": "best"})
