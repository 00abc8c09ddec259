"""Every route without its credential, foreign pages, and limits."""

import re

import pytest

from agent.errors import SetupError
from agent.storage.remote import worker_token
from tests.support.processes import run
from tests.support.stand_in import fails, says
from web.rate_limit import RateLimit, RateLimitedError

SAY, CONNECT, HELLO = "/api/run/1/say", "/api/run/1/connect", {"text": "Hello"}
SESSIONS = "/api/run/1/sessions"
EVERYWHERE = "0.0.0.0"
PUBLIC = {"/", "/healthz", "/readyz", "/run/1", "/run/1/face.glb", SAY, CONNECT, SESSIONS}
PUBLIC |= {"/api/run/1/forget", "/api/run/1/widget", "/run/1/logo", "/widget.js"}
PUBLIC |= {"/run/1/face.webp", "/run/1/face.json", "/run/1/session", "/api/run/1/dial"}
PUBLIC |= {"/run/1/face"}  # the same settings as in the page


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def code(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.fixture(autouse=True)
def _secrets(lab, monkeypatch):
    lab.script("big", says("Hi."))
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    monkeypatch.setenv("SHOP_KEY", "shop-secret")


@pytest.mark.parametrize("address", [EVERYWHERE, "127.0.0.1"])
def test_once_there_is_a_token_every_route_but_the_visitors_needs_it(serve, monkeypatch, address):
    monkeypatch.setenv("NEVERMUTE_SUPERVISED", "1")  # as under `nevermute up`
    web = serve(address, **{"access-key-env": "shop_key"})
    routes = [
        (method, re.sub(r"{\w+}", "1", path))
        for path, methods in web.app.openapi()["paths"].items()
        for method in methods
    ]
    signed = [(method, path) for method, path in routes if "/twilio" in path]
    assert {web.request(*route).status_code for route in signed} == {403}
    guarded = [route for route in routes if route[1] not in PUBLIC and route not in signed]
    assert {"/console", "/metrics", "/api/calls/1/speak"} < {path for _, path in guarded}
    for method, path in guarded:
        for headers in ({}, bearer(""), bearer("shop-secret"), bearer("operator-secre")):
            assert web.request(method, path, headers=headers).status_code == 401, path
        status = web.request(method, path, headers=bearer("operator-secret")).status_code
        assert (status == 401) == path.startswith("/api/store/"), path
    assert '"inspects": false' in web.get("/run/1").text


@pytest.mark.slow
def test_off_loopback_it_refuses_to_start_with_no_token(configure, monkeypatch):
    configure()
    monkeypatch.delenv("NEVERMUTE_OPERATOR_TOKEN")
    result = run("--host", EVERYWHERE, module="web")
    assert result.returncode == 1
    assert "set NEVERMUTE_OPERATOR_TOKEN" in result.stderr


@pytest.mark.parametrize("header", ["X-Forwarded-For", "X-Forwarded-Proto", "Forwarded", "Via"])
def test_with_no_token_a_request_through_a_proxy_is_not_the_operators(serve, monkeypatch, header):
    monkeypatch.delenv("NEVERMUTE_OPERATOR_TOKEN")
    web = serve()
    assert web.get("/metrics").status_code == 200
    assert web.get("/metrics", headers={header: "127.0.0.1"}).status_code == 401


def test_a_token_that_is_set_later_is_needed_from_then_on(serve, monkeypatch):
    monkeypatch.delenv("NEVERMUTE_OPERATOR_TOKEN")
    web = serve()
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "later")
    assert web.get("/metrics").status_code == 401
    assert web.get("/metrics", headers=bearer("later")).status_code == 200


def test_on_loopback_sessions_and_the_rate_limits_exemption_need_the_token(serve, monkeypatch):
    monkeypatch.setattr("web.rate_limit._DEFAULT", 1)
    web, operator = serve(), bearer("operator-secret")
    assert code(web.post(SESSIONS)) == (401, "unauthorized")
    assert code(web.post(SAY, json=HELLO)) == (429, "rate_limited")
    assert web.post(SESSIONS, headers=operator).status_code == 200
    assert web.post(SAY, json=HELLO, headers=operator).status_code == 200


def test_a_project_with_a_key_needs_it_and_is_not_listed(serve, lab, monkeypatch):
    web = serve(EVERYWHERE, name="Secret shop", **{"access-key-env": "SHOP_KEY"})
    for route in (SAY, CONNECT):
        assert code(web.post(route, json=HELLO)) == (401, "key_required")
    assert lab.seen == []
    for secret in ("shop-secret", "operator-secret"):
        assert web.post(SAY, json=HELLO, headers=bearer(secret)).json()["reply"] == "Hi."
    assert "Secret shop" not in web.get("/").text
    assert "shop-secret" not in web.get("/run/1").text
    monkeypatch.delenv("SHOP_KEY")
    assert web.post(SAY, json=HELLO, headers=bearer("")).status_code == 401


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_a_load_balancer_may_check_a_server_by_its_address(serve, path):
    assert serve().get(path, headers={"Host": "10.0.0.5:8080"}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "refusal"),
    [
        ({"Host": "shop.example"}, "forbidden_host"),
        ({"Host": "localhost.shop.example"}, "forbidden_host"),
        ({"Origin": "https://other.example"}, "forbidden_origin"),
        ({"Origin": "http://localhost:3000"}, "forbidden_origin"),
        ({"Origin": "null"}, "forbidden_origin"),
    ],
)
def test_a_foreign_page_cannot_use_a_server_on_loopback(serve, lab, headers, refusal):
    web = serve(**{"allowed-origins": "https://shop.example"})
    for method, path in (("POST", SAY), ("POST", CONNECT), ("GET", "/api/calls")):
        assert code(web.request(method, path, json=HELLO, headers=headers)) == (403, refusal)
    assert lab.seen == []


def test_an_allowed_origin_may_embed_and_call_its_project_only(serve):
    web, shop = serve(**{"allowed-origins": " HTTPS://Shop.example:443/ "}), "https://shop.example"
    asking = {"Origin": shop, "Access-Control-Request-Method": "POST"}
    asking["Access-Control-Request-Headers"] = "authorization, content-type, idempotency-key"
    for answer in (web.options(SAY, headers=asking), web.post(SAY, json=HELLO, headers=asking)):
        assert (answer.status_code, answer.headers["Access-Control-Allow-Origin"]) == (200, shop)
    assert web.get("/api/calls", headers={"Origin": shop}).status_code == 403
    assert f"frame-ancestors 'self' {shop}" in web.get("/run/1").headers["Content-Security-Policy"]
    assert shop not in web.get("/console").headers["Content-Security-Policy"]


@pytest.mark.parametrize("origin", ["*", "shop.example", "https://a.example/x", "https://a; b"])
def test_an_origin_that_is_none_is_named(serve, origin):
    with pytest.raises(SetupError, match="allowed-origins"):
        serve(**{"allowed-origins": origin})


def test_a_client_is_held_to_the_rate_limit(serve, monkeypatch):
    monkeypatch.setenv("NEVERMUTE_RATE_LIMIT", " 2 ")
    web = serve()
    *allowed, refused = (web.post(route, json=HELLO) for route in (SAY, SAY, CONNECT))
    assert [each.status_code for each in allowed] == [200, 200]
    assert code(refused) == (429, "rate_limited")
    assert 0 < int(refused.headers["Retry-After"]) <= 60


async def test_the_rate_limit_slides_and_tells_clients_apart(monkeypatch):
    now = 0
    monkeypatch.setattr("web.rate_limit.monotonic", lambda: now)
    limit = RateLimit(2)
    await limit.count("2001:db8::1")
    now = 30
    await limit.count("2001:db8::2")
    await limit.count("192.0.2.1")
    with pytest.raises(RateLimitedError):
        await limit.count("2001:db8::3")
    now = 60.1
    await limit.count("2001:db8::3")
    with pytest.raises(RateLimitedError):
        await limit.count("2001:db8::3")


def test_past_the_count_of_sessions_old_ones_go_on(serve):
    web = serve(top={"max-sessions": 1})
    session = web.post(SAY, json=HELLO).json()["session"]
    assert code(web.post(SAY, json=HELLO)) == (503, "too_many_sessions")
    assert web.post(SAY, json=HELLO | {"session": session}).status_code == 200


def test_a_workers_token_opens_the_store_and_nothing_else(serve, monkeypatch):
    monkeypatch.setenv("LIVEKIT_API_SECRET", "livekit-secret")
    web, token = serve(EVERYWHERE), bearer(worker_token())
    assert web.post("/api/store/spent", json={"project": "1"}, headers=token).status_code == 200
    assert web.get("/api/calls", headers=token).status_code == 401


def test_only_the_operator_reads_a_providers_error(serve, lab):
    lab.script("big", fails(500, message="account 42 is unpaid"))
    lab.script("small", says("Hi."), says("Hi."), fails(500, message="account 42"))
    web, operator = serve(EVERYWHERE, **{"say-details": True}), bearer("operator-secret")
    assert "account 42" in web.post(SAY, json=HELLO, headers=operator).text
    answer = web.post(SAY, json=HELLO)
    assert ("account 42" in answer.text, answer.json()["model"]) == (False, "lab:small")
    failure = web.post(SAY, json=HELLO)
    assert (code(failure), "account 42" in failure.text) == ((503, "all_models_failed"), False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("address", [EVERYWHERE, "127.0.0.1"])
def test_only_the_operator_is_told_of_models_and_files(serve, lab, tmp_path, address, stream):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "internal.md").write_text("# Margins\n\nThe markup on tea is large.")
    lab.script("big", says("Hi."), says("Hi."), fails(401))
    web, body = serve(address, knowledge="notes"), {"text": "Tea markup?", "stream": stream}
    told = web.post(SAY, json=body, headers=bearer("operator-secret")).text
    answered, failed = web.post(SAY, json=body).text, web.post(SAY, json=body).text
    assert ("Hi." in answered, '"error"' in failed) == (True, True)
    for detail in ("lab:big", "internal.md"):
        assert detail in told
        assert detail not in answered + failed + web.get("/openapi.json").text
