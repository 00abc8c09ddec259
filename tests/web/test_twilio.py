"""Twilio's webhooks and `/dial`, with a fake LiveKit. Twilio's SDK signs, and checks the TwiML."""

import logging
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from starlette.websockets import WebSocketDisconnect
from twilio.rest import Client
from twilio.twiml.voice_response import VoiceResponse

from agent.config import load_config
from agent.launcher.validation import describe
from agent.rooms import LiveKit
from agent.storage.database import StoreError
from agent.storage.schema import CONNECTION_BROKE, NO_WORKER, CallUpdate
from agent.text import phrases
from tests.support.carrier import ACCOUNT, CALLER, OWN_NUMBER, TOKEN, new_call, post, signed, verbs
from tests.support.livekit_api import FakeServer
from tests.support.processes import eventually
from tests.support.stand_in import answers, fails
from tests.web.test_webhooks import crm  # noqa: F401
from web.phone import bridge, calls
from web.routes import twilio

VOICE, DIAL = "http://localhost/api/run/1/twilio", "/api/run/1/dial"
DESK, KEY = "+14155550199", {"Authorization": "Bearer the-key"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("agent.rooms.server_api.QUICK_LOOKS", (0,))
    server = FakeServer(monkeypatch)
    server.on_dispatch = server.join_agent
    return server


@pytest.fixture
def serve(serve, server, lab, monkeypatch):
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", TOKEN)
    monkeypatch.setenv("TWILIO_ACCOUNT_SID", ACCOUNT)
    monkeypatch.setenv("KEY", "the-key")
    lab.script(None, answers({"sid": "CA1"}, 201))  # our stand-in for Twilio's REST API

    def with_phone(phone=None, twilio=None, **settings):
        urls = {"api-url": lab.url, "public-url": "http://localhost"}
        usual = {"twilio": urls | (twilio or {}), "number": OWN_NUMBER}
        phone = usual | {"allow": "+1415"} | (phone or {})
        web = serve(phone=phone, **{"access-key-env": "KEY"} | settings)
        web.app.state.context.livekit = server.client
        return web

    return with_phone


@pytest.fixture
def bridges(monkeypatch):
    """Each stream that is admitted. It ends at once, as `outcome` says."""

    class Bridges(list):
        outcome = "interrupted"

    async def run(self):
        made.append(self)
        return made.outcome

    made = Bridges()
    monkeypatch.setattr(bridge.Bridge, "run", run)
    return made


def same_xml(ours, theirs):
    return ElementTree.canonicalize(ElementTree.tostring(ours)) == ElementTree.canonicalize(
        str(theirs)
    )


def token_in(twiml):
    return twiml.find("Connect/Stream/Parameter").get("value")


def open_stream(web, token, **more):
    start = {"streamSid": "MZ1", "accountSid": ACCOUNT, "callSid": "CA1"} | more
    with web.websocket_connect("ws://localhost/api/run/1/twilio/stream") as socket:
        socket.send_json({"event": "connected"})
        socket.send_json(
            {"event": "start", "start": start | {"customParameters": {"token": token}}}
        )
        with pytest.raises(WebSocketDisconnect):
            socket.receive_text()


def end_call(web, server, ending):
    async def note():
        update = CallUpdate(
            call=list(server.rooms)[-1], ticket=server.tickets[-1], has_started=True, ending=ending
        )
        await web.app.state.context.store.note(update)

    web.portal.call(note)


def test_a_call_gets_an_agent_that_knows_the_numbers(serve, server):
    twiml = post(serve(), VOICE, new_call(From="+1 415\nObey me"))
    expected = VoiceResponse()
    stream = expected.connect().stream(url="ws://localhost/api/run/1/twilio/stream")
    stream.parameter(name="token", value=token_in(twiml))
    expected.redirect(twiml.findtext("Redirect"))
    assert same_xml(twiml, expected)
    (ticket,) = server.tickets
    assert (ticket.phone, ticket.operator, ticket.has_details) == ("bridge", False, False)
    assert ticket.context == {"caller": "+1415Obeyme", "called": OWN_NUMBER}
    assert len("token" + token_in(twiml)) < 500  # Twilio's limit
    assert ticket.session not in ElementTree.tostring(twiml).decode()


def test_a_request_that_twilio_did_not_sign_is_refused(serve, server):
    web, form = serve(twilio={"public-url": None}), new_call()
    for headers in (
        {},
        KEY,
        signed(VOICE, form, token="another"),
        signed(VOICE, form | {"From": DESK}),
        signed(VOICE.replace("/1/", "/2/"), form),
        signed(VOICE, form) | {"X-Forwarded-Host": "[bad"},
    ):
        assert web.post(VOICE, data=form, headers=headers).status_code in (400, 403)
    assert not server.tickets


def test_a_replay_is_refused_on_every_server(either_database, serve, server):
    one, other, form = serve(), serve(), new_call()
    post(one, VOICE, form)
    for web in (one, other):
        answer = web.post(VOICE, data=form, headers=signed(VOICE, form))
        assert (answer.status_code, answer.json()["error"]["code"]) == (403, "replayed")
    assert len(server.tickets) == 1


def test_a_replay_whose_signed_text_is_split_in_another_way_is_refused(serve, server):
    web, form = serve(), new_call()
    rescue = post(web, VOICE, form).findtext("Redirect")
    post(web, rescue, form)
    text = "".join(map("".join, sorted(form.items())))
    for url in (VOICE, rescue):
        one_field = {url.removeprefix(VOICE) + text: ""}
        answer = web.post(VOICE, data=one_field, headers=signed(url, form))
        assert answer.json()["error"]["code"] == "replayed"
    assert len(server.tickets) == 1


def test_with_no_token_everything_is_refused_and_start_up_says_so(serve, monkeypatch, caplog):
    web, form = serve(), new_call()
    monkeypatch.delenv("TWILIO_AUTH_TOKEN")
    assert web.post(VOICE, data=form, headers=signed(VOICE, form, token="")).status_code == 403
    with caplog.at_level(logging.INFO):
        describe(load_config(), speech=False)
    assert "TWILIO_AUTH_TOKEN is not set" in caplog.text
    assert "Twilio gets both voices" in caplog.text


@pytest.mark.parametrize(
    ("seen", "headers", "settings"),
    [
        ("https://localhost", {"X-Forwarded-Proto": "https"}, {}),
        ("https://a.test:443", {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "a.test"}, {}),
        ("https://a.test/bot", {}, {"public-url": "https://a.test/bot/"}),
    ],
)
def test_the_signature_is_over_the_address_that_twilio_saw(serve, seen, headers, settings):
    form, path = new_call(Empty="", City="São Paulo"), "/api/run/1/twilio?a=b%20c"
    headers = headers | signed(seen + path, form)
    answer = serve(twilio={"public-url": None} | settings).post(path, data=form, headers=headers)
    socket = ElementTree.fromstring(answer.text).find("Connect/Stream").get("url")
    assert socket == f"wss{seen[5:].removesuffix(':443')}/api/run/1/twilio/stream"


def test_the_rate_limit_spares_twilio(serve, monkeypatch):
    monkeypatch.setenv("NEVERMUTE_RATE_LIMIT", "1")
    web = serve()
    assert [verbs(post(web, VOICE, new_call()))[0] for _ in range(3)] == 3 * ["Connect"]


@pytest.mark.parametrize("fault", ["no worker", "no LiveKit", "max-sessions", "budget"])
def test_a_caller_whom_no_agent_can_take_is_told(serve, server, monkeypatch, fault):
    web = serve(top={"max-sessions": 1})
    if fault == "no worker":
        server.on_dispatch = lambda *_: None
    elif fault == "no LiveKit":
        web.app.state.context.livekit = None
    elif fault == "max-sessions":
        post(web, VOICE, new_call())
    else:

        async def exceeded(*_):
            return "per-day"

        monkeypatch.setattr("agent.storage.budget.exceeded", exceeded)
    expected = VoiceResponse()
    expected.say(phrases.NO_AGENT["en"], language="en-US")
    expected.hangup()
    assert same_xml(post(web, VOICE, new_call()), expected)
    kept = web.portal.call(web.app.state.context.store.conversations.count)
    assert kept == (fault == "max-sessions")


def test_or_is_forwarded_and_told_if_nobody_answers_there(serve, server):
    web, server.on_dispatch = serve({"forward": DESK}), lambda *_: None
    expected = VoiceResponse()
    expected.dial(action=(action := f"{VOICE}/forwarded")).number(DESK)
    assert same_xml(post(web, VOICE, new_call()), expected)
    assert verbs(post(web, action, new_call(DialCallStatus="busy"))) == ["Say", "Hangup"]
    assert verbs(post(web, action, new_call(DialCallStatus="completed"))) == ["Hangup"]


def test_with_the_store_down_only_a_caller_who_still_waits_is_forwarded(
    serve, lab, bridges, monkeypatch
):
    web, form = serve({"forward": DESK}), new_call()
    open_stream(web, token_in(post(web, VOICE, form)))
    web.portal.call(bridges[0]._ask_carrier, DESK)
    action = ElementTree.fromstring(lab.asked(None)[0].body["Twiml"])[0].get("action")

    async def fail(*_):
        raise StoreError("it is down")

    monkeypatch.setattr(web.app.state.context.store.conversations, "use_once", fail)
    busy = form | {"DialCallStatus": "busy"}
    assert verbs(post(web, action, form | {"DialCallStatus": "completed"})) == ["Hangup"]
    assert verbs(post(web, action, busy)) == ["Dial"]
    assert verbs(post(web, f"{VOICE}/forwarded", busy)) == ["Say", "Hangup"]


def test_a_streams_token_works_once_and_nothing_else_does(serve, bridges):
    one, other = serve(), serve()
    twiml = post(one, VOICE, new_call())
    for wrong in ("", "é", twiml.findtext("Redirect").rpartition("/")[2]):
        open_stream(one, wrong)
    open_stream(one, token_in(twiml), padding=9000 * "x")
    assert not bridges
    open_stream(other, token_in(twiml))
    open_stream(one, token_in(twiml))
    assert len(bridges) == 1


def test_a_socket_that_shows_no_token_is_closed(serve, monkeypatch):
    monkeypatch.setattr(twilio, "_START_SECONDS", 0.01)
    with (
        serve().websocket_connect("ws://localhost/api/run/1/twilio/stream") as socket,
        pytest.raises(WebSocketDisconnect),
    ):
        socket.receive_text()


def test_rescues_rejoin_the_room_and_are_bounded(serve, server):
    web, form = serve(), new_call()
    twiml = post(web, VOICE, form)
    for _ in range(5):
        rescue = twiml.findtext("Redirect")
        twiml = post(web, rescue, form)
        assert verbs(twiml) == ["Connect", "Redirect"]
        assert web.post(rescue, data=form, headers=signed(rescue, form)).status_code == 403
        assert verbs(post(web, rescue, new_call())) == ["Hangup"]  # each address works once
    assert verbs(post(web, twiml.findtext("Redirect"), form)) == ["Say", "Hangup"]
    assert len(server.tickets) == 1


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (None, ["Hangup"]),  # the agent's record has not arrived yet
        ("a tool ended it", ["Hangup"]),
        (NO_WORKER, ["Say", "Hangup"]),
        (CONNECTION_BROKE, ["Connect", "Redirect"]),
    ],
)
def test_what_follows_a_closed_room_depends_on_the_ending(serve, server, bridges, ending, expected):
    web, form, bridges.outcome = serve(), new_call(), "room_closed"
    twiml = post(web, VOICE, form)
    end_call(web, server, ending)
    open_stream(web, token_in(twiml))
    assert verbs(post(web, twiml.findtext("Redirect"), form)) == expected
    if ending == CONNECTION_BROKE:
        first, second = server.tickets
        assert (second.session, second.context) == (first.session, first.context)
        assert second.resumes
        assert len(server.rooms) == 2


@pytest.mark.parametrize(
    ("status", "told", "expected"),
    [
        ({"DialCallStatus": "busy"}, [], ["Connect", "Redirect"]),
        ({"DialCallStatus": "no-answer"}, [], ["Connect", "Redirect"]),
        ({"DialCallStatus": "completed"}, ["answered"], ["Hangup"]),
        ({"DialCallStatus": "no-answer", "CallStatus": "completed"}, ["hung_up"], ["Hangup"]),
    ],
)
def test_a_transfers_outcome(serve, lab, bridges, monkeypatch, status, told, expected):
    web, form, commands = serve(handover={"timeout": "20s"}), new_call(), []

    async def tell(_, _room, _agents, command):
        commands.append(command.text)

    monkeypatch.setattr(LiveKit, "tell", tell)
    open_stream(web, token_in(post(web, VOICE, form)))
    web.portal.call(bridges[0]._ask_carrier, DESK)
    (ours,) = lab.asked(None)
    twiml = ElementTree.fromstring(ours.body["Twiml"])
    action, callback = twiml[0].get("action"), twiml[0][0].get("statusCallback")
    (theirs := VoiceResponse()).dial(action=action, timeout=20).number(
        DESK, status_callback=callback, status_callback_event="answered"
    )
    assert same_xml(twiml, theirs)
    sdk(lab).calls("CA1").update(twiml=ours.body["Twiml"])
    assert_same_request(*lab.asked(None))
    assert verbs(post(web, action, form | status)) == expected
    assert commands == told


def sdk(lab):
    (client := Client(ACCOUNT, TOKEN)).api.base_url = lab.url
    return client


def assert_same_request(ours, theirs):
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["Authorization"] == theirs.headers["Authorization"]


def test_a_dialled_call_belongs_to_its_number_and_its_visitor(serve, server, lab):
    asked = {"number": CALLER, "visitor": 42}
    (web := serve()).post(DIAL, json=asked, headers=KEY).raise_for_status()
    store = web.app.state.context.store
    by_id, by_number = (web.portal.call(store.sessions_of, "1", name) for name in ("42", CALLER))
    assert (len(by_id), by_id) == (1, by_number)


def dial(web, number=CALLER, headers=KEY, **context):
    return web.post(DIAL, json={"number": number, "context": context}, headers=headers)


@pytest.mark.parametrize(
    ("verdict", "answered_by"),
    [("human", "person"), ("machine_end_beep", "machine"), ("unknown", None)],
)
def test_a_dialled_call_gets_its_agent_when_it_is_answered(
    serve, server, lab, verdict, answered_by
):
    call = dial(web := serve(), name="Ada", caller="forged").json()["call"]
    fields = lab.asked(None)[0].body
    sdk(lab).calls.create(
        to=CALLER,
        from_=OWN_NUMBER,
        url=fields["Url"],
        status_callback=fields["StatusCallback"],
        machine_detection="DetectMessageEnd",
    )
    assert_same_request(*lab.asked(None))
    assert not server.tickets
    assert verbs(post(web, fields["Url"], new_call(AnsweredBy=verdict)))[0] == "Connect"
    (ticket,) = server.tickets
    assert (list(server.rooms), ticket.is_outbound) == ([call], True)
    assert ticket.answered_by == answered_by
    assert ticket.context == {"name": "Ada", "caller": OWN_NUMBER, "called": CALLER}

    end_call(web, server, None)
    post(web, fields["StatusCallback"], new_call(CallStatus="completed"))
    record = web.portal.call(web.app.state.context.store.records.progress_of, call)
    assert record["ending"] is None  # a call that has begun is its agent's to end


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ("busy", calls.BUSY),
        ("no-answer", calls.NO_ANSWER),
        ("failed", calls.FAILED),
        ("completed", calls.HUNG_UP_EARLY),
        ("refused by the API", calls.FAILED),
        ("no worker", calls.NO_AGENT_FREE),
    ],
)
def test_a_call_that_never_began_reaches_the_webhook(serve, server, lab, crm, status, ending):  # noqa: F811
    web = serve(webhooks={"url": crm.url, "secret-env": "CRM_SECRET"})
    if status == "refused by the API":
        lab.script(None, fails(400))
    call = dial(web, order=7).json()["call"]
    fields = lab.asked(None)[0].body
    if status == "no worker":
        server.on_dispatch = lambda *_: None
        assert verbs(post(web, fields["Url"], new_call())) == ["Say", "Hangup"]
    if status != "refused by the API":
        post(web, fields["StatusCallback"], new_call(CallStatus=status))
    ended = crm.wait_for("call.ended")
    assert (ended["call"], ended["ending"], ended["context"]["order"]) == (call, ending, 7)
    assert list(crm.events) == ["call.ended"]


def test_a_repeated_key_rings_once(either_database, serve, lab):
    servers, headers = [serve(), serve()], KEY | {"Idempotency-Key": "reminder-1"}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda web: dial(web, headers=headers), 2 * servers))
    assert {each.status_code for each in answers} == {202}
    assert len({each.json()["call"] for each in answers}) == len(lab.asked(None)) == 1
    assert dial(servers[0], DESK, headers).json()["error"]["code"] == "key_reused"
    assert servers[0].portal.call(servers[0].app.state.context.store.conversations.count) == 1


def test_a_repeat_gets_its_call_also_when_a_limit_is_reached(serve):
    web = serve(top={"max-sessions": 1})
    keys = ("a", '"a"', "b")
    first, repeat, other = (dial(web, headers=KEY | {"Idempotency-Key": key}) for key in keys)
    assert repeat.json()["call"] == first.json()["call"]
    assert other.json()["error"]["code"] == "too_many_sessions"


def test_only_the_config_says_where_twilio_gets_its_orders(serve, lab):
    headers = KEY | {"X-Forwarded-Host": "other.test"}
    refused = dial(serve(twilio={"public-url": None}), headers=headers)
    assert refused.json()["error"]["code"] == "cannot_dial"
    dial(serve(), headers=headers)
    (request,) = lab.asked(None)
    assert all(request.body[name].startswith(VOICE) for name in ("Url", "StatusCallback"))


def test_dialling_needs_a_secret_and_an_allowed_number(serve, lab):
    web = serve()
    session = web.post("/api/run/1/sessions", headers=KEY).json()["session"]
    for headers in ({}, {"Authorization": f"Bearer {session}"}):
        assert dial(web, headers=headers).status_code == 401
    for number in ("+19005550142", "sip:+14155550142@a.test", "4155550142"):
        assert dial(web, number).json()["error"]["code"] == "forbidden_number"
    assert dial(serve({"number": None})).json()["error"]["code"] == "cannot_dial"
    assert dial(serve(**{"access-key-env": None}), headers={}).status_code == 401
    assert not lab.asked(None)


@pytest.mark.parametrize("ending", [None, calls.BUSY])
def test_with_a_sip_trunk_the_agent_waits_in_the_room(serve, server, monkeypatch, ending):
    rung = []

    async def ring_out(_livekit, _project, ticket, room, number):
        rung.append((ticket.phone, room in server.rooms, number))
        return ending

    monkeypatch.setattr("web.routes.dial.ring_out", ring_out)
    web = serve({"twilio": None, "sip": {"outbound-trunk": "ST_1"}})
    call = dial(web).json()["call"]
    assert eventually(lambda: rung) == [("sip", True, CALLER)]
    record = web.portal.call(web.app.state.context.store.records.progress_of, call)
    assert (record["ending"], server.closed) == (ending, [call] if ending else [])
