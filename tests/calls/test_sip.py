"""LiveKit SIP's side, against a real LiveKit server. A participant stands in for the telephone."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
from livekit import api

from agent.client.caller import Caller
from agent.rooms import sip, topics
from agent.storage.schema import NO_WORKER
from agent.text import phrases
from model_layer.tasks import TaskSet
from tests.support.processes import eventually
from tests.support.stand_in import calling, hums, says

pytestmark = pytest.mark.slow

CALLER, OURS, DESK = "+14155550142", "+14155550100", "+14155550177"
ROOM = f"{sip.name_for('1')}_{OURS}_a1b2"
TOOLS = """
from agent import Call

def look_up(call: Call):
    return {"known": call.context["caller"][-4:]}

def book(call: Call):
    call.say(f"Booked for {call.context['caller']} on {call.context['called']}.")

def put_through(call: Call, number: str):
    call.transfer(number, say="Connecting you.")
"""


class Telephone(Caller):
    async def set_status(self, status):
        await self.room.local_participant.set_attributes({topics.CALL_STATUS_ATTRIBUTE: status})

    async def press(self, keys):
        self.play(b"")
        for key in keys:
            await self.room.local_participant.publish_dtmf(
                code="0123456789*#".index(key), digit=key
            )
        return (await self.answer()).reply

    async def hears(self, words):
        await self.until(lambda: words in self.exchange.reply and self.is_idle, words)

    @property
    def seconds_heard(self):
        return sum(sound.end - sound.start for sound in self.exchange.sounds)


@asynccontextmanager
async def ringing(livekit, room=ROOM, kind="sip", status="ringing"):
    """Joins as LiveKit SIP does under our dispatch rule."""
    facts = {
        topics.FAR_NUMBER_ATTRIBUTE: CALLER,
        topics.OWN_NUMBER_ATTRIBUTE: OURS,
        topics.CALL_STATUS_ATTRIBUTE: status,
    }
    token = api.AccessToken(livekit.api_key, livekit.api_secret).with_identity(f"sip_{CALLER}")
    token.with_grants(api.VideoGrants(room_join=True, room=room, can_update_own_metadata=True))
    token.with_kind(kind).with_attributes(facts)
    token.with_room_config(sip.dispatch_rule("1", "trunk").room_config)
    phone, tasks = Telephone(""), TaskSet(logs_failures=False)
    if status == "ringing":
        phone.room.once("track_subscribed", lambda *_: tasks.start(phone.set_status("active")))
    tasks.start(phone.join(livekit.url, token.to_jwt()))  # it would wait for a greeting
    try:
        await asyncio.to_thread(eventually, phone.room.isconnected)
        yield phone
    finally:
        await tasks.aclose()
        await phone.leave()


async def ended_call(url):
    def ended():
        return [x for x in httpx.get(f"{url}/api/calls").json()["calls"] if x["ending"]]

    await asyncio.to_thread(eventually, ended)
    [call] = ended()
    return call


async def test_a_sip_caller_presses_keys_through_a_failed_transfer_and_a_takeover(
    web, worker, livekit, lab, configure, monkeypatch
):
    Path("desk.py").write_text(TOOLS)
    monkeypatch.setenv("DESK_KEY", "k" * 32)
    settings = {"access-key-env": "DESK_KEY", "on-start": "desk:look_up"}
    configure(
        phone={"sip": "on", "allow": [DESK]},
        greeting="Hello, {{known}}.",
        instructions="{{caller}} rang {{called}}.",
        tools=[{"function": "desk:book", "confirm": "Book it?"}, "desk:put_through"],
        **settings,
    )
    lab.script("big", calling("book"), calling("put_through", number=DESK), says("Yes."))
    url, running = web(), worker()
    async with ringing(livekit) as phone:
        await phone.hears("Hello, 0142.")
        assert await phone.press("42#") == "Book it?"
        assert await phone.press("1") == f"Booked for {CALLER} on {OURS}."
        await phone.press("0#")  # this server has no SIP service, so the transfer fails
        await phone.hears(phrases.NOBODY_CAME["en"])

        came = []
        phone.room.on("track_subscribed", lambda _, __, who: came.append(who.identity))
        for job in (each for each in running.descendants() if each.ppid() != running.process.pid):
            job.kill()
        await phone.hears(phrases.LOST_YOU["en"])
        assert sum(each.startswith("agent") for each in came) == 1
        assert await phone.press("7#") == "Yes."
        system, *_, last = lab.asked("big")[-1].texts
        assert system.startswith(f"{CALLER} rang {OURS}.")
        assert ("telephone" in system, last) == (True, "7")
    assert (await ended_call(url))["ending"] == "the visitor hung up"


async def test_a_sip_caller_who_gets_no_worker_hears_that(web, livekit, lab, configure):
    configure(phone={"sip": "on"})
    lab.script("voice", hums())
    url = web()
    async with ringing(livekit) as phone:
        await phone.within(30, lambda: False)
        assert not phone.room.isconnected()
    assert phone.seconds_heard == pytest.approx(0.02 * len(phrases.NO_AGENT["en"]), abs=0.3)
    assert (await ended_call(url))["ending"] == NO_WORKER
