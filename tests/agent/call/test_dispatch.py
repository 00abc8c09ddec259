import json

import pytest

from agent.call.dispatch import ticket_for
from agent.config import Ticket, load_config

OURS = Ticket(
    project="2", session="s", visitor="v", operator=True, context={"name": "李", "n": 1.5}
)


@pytest.fixture
def read(configure, monkeypatch):
    monkeypatch.setenv("LIVEKIT_API_SECRET", "secret")
    project = {"model": "lab:big", "stt": "lab:ears", "tts": "lab:voice"}
    configure(top={"projects": {2: project, 1: project}})
    return lambda metadata: ticket_for(metadata, "room", load_config())


def test_our_own_ticket_is_read_whole(read):
    assert read(OURS.signed("secret", "room")) == OURS


@pytest.mark.parametrize(
    ("metadata", "project"),
    [
        ("", "1"),
        ("a campaign's name", "1"),
        ("[1, 2]", "1"),
        ("[" * 5000, "1"),
        ('{"user_id": 7, "session": {"a": 1}, "signature": 3}', "1"),
        ('{"project": "somebody else\'s"}', "1"),
        ('{"project": "2"}', "2"),
        ('{"project": 2}', "2"),
        (OURS.model_dump_json(), "2"),
        (OURS.signed("another secret", "room"), "2"),
        (OURS.signed("secret", "another room"), "2"),
        (json.dumps(json.loads(OURS.signed("secret", "room")) | {"session": "other"}), "2"),
    ],
    ids=lambda value: value[:20],
)
def test_any_other_dispatch_gets_a_new_conversation_and_no_rights(read, metadata, project):
    ticket = read(metadata)
    assert (ticket.project, ticket.room) == (project, "room")
    assert (ticket.operator, ticket.context, len(ticket.session)) == (False, {}, 32)
