"""Calls for the console to find, sent as a worker would send them."""

import secrets
import time

from agent.config import Ticket
from agent.storage.remote import worker_token
from agent.storage.schema import CallUpdate, Step, TurnRecord


def store_call(
    http, call, *, session=None, project="1", cost=0.01, update=None, ticket=None, **turn
):
    """One call with one turn. It has ended, unless `update` says otherwise."""
    step = Step(stage="model", name="lab:big", outcome="ok", started=0.2, duration=0.5, cost=cost)
    usual = {
        "heard": "When do you open?",
        "reply": "At nine.",
        "first_audio": 0.9,
        "at": time.time(),
    }
    record = TurnRecord(id=secrets.token_hex(8), source="speech", steps=[step], **usual | turn)
    entry = CallUpdate(
        call=call,
        ticket=Ticket(
            project=project, session=session or f"secret-{call}", visitor="v", **ticket or {}
        ),
        **{"turn": record, "ending": "the visitor hung up"} | (update or {}),
    )
    token = {"Authorization": f"Bearer {worker_token() or '-'}"}
    http.post("/api/store/note", content=entry.model_dump_json(), headers=token).raise_for_status()


def store_odd_calls(http):
    store_call(http, "failed", failed=True, reply=None)
    store_call(http, "unheard", failed=True, unheard=True, heard=None, reply=None)
    store_call(http, "backup", fallback=True, heard="请问可以退款吗？")
    store_call(http, "slow", first_audio=4.2, heard="Is the CAFÉ 100% vegan?")
    store_call(http, "drilled", failed=True, drill=True)
    store_call(http, "person", project="2", cost=None, update={"handover": "returned"})
