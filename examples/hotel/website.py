"""The hotel's site. It signs a guest in, gives them a session, and receives the webhooks."""

import base64
import hmac
import json
import os
import secrets
import time
from pathlib import Path
from typing import Annotated

import httpx
from database import GUESTS, transaction
from fastapi import Cookie, FastAPI, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates

app = FastAPI(openapi_url=None)
templates = Jinja2Templates(Path(__file__).with_name("templates"))
rooms_by_login: dict[str, str] = {}


@app.post("/login")
def log_in(room: Annotated[str, Form()]) -> Response:
    """A real site would check a password here."""
    response = RedirectResponse("/", 303)
    if room in GUESTS:
        rooms_by_login[login := secrets.token_hex(16)] = room
        response.set_cookie("login", login, httponly=True)
    else:
        response.delete_cookie("login")
    return response


@app.get("/")
def home(request: Request, login: Annotated[str, Cookie()] = "") -> Response:
    if not (room := rooms_by_login.get(login)):
        return templates.TemplateResponse(request, "login.html", {"guests": GUESTS})
    guest = {"name": GUESTS[room], "room": room, "site": str(request.base_url)}
    # The key stays on this server. The browser gets a link to this one conversation.
    made = httpx.post(
        f"{os.environ['AGENT_URL']}/api/run/1/sessions",
        json={"context": guest},
        headers={"Authorization": f"Bearer {os.environ['HOTEL_KEY']}"},
        trust_env=False,
    )
    with transaction() as db:
        bookings = db.execute("SELECT at, people FROM bookings WHERE room = ?", [room]).fetchall()
    page = guest | {"url": made.raise_for_status().json()["url"], "bookings": bookings}
    return templates.TemplateResponse(request, "guest.html", page)


@app.post("/crm")
async def receive_event(request: Request) -> None:
    """Any Standard Webhooks library can do this check for you."""
    event_id, sent_at, signatures = (
        request.headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature")
    )
    body = await request.body()
    key = base64.b64decode(os.environ["HOTEL_WEBHOOK_SECRET"].removeprefix("whsec_"))
    signed = hmac.digest(key, f"{event_id}.{sent_at}.".encode() + body, "sha256")
    is_signed = hmac.compare_digest(signatures.encode(), b"v1," + base64.b64encode(signed))
    if not is_signed or abs(time.time() - int(sent_at)) > 300:
        raise HTTPException(401)
    with transaction() as db:  # an event may arrive twice
        db.execute("INSERT OR IGNORE INTO events VALUES (?, ?)", (event_id, body.decode()))


@app.get("/staff")
def staff(request: Request) -> Response:
    """A real site would show this to staff only."""
    with transaction() as db:
        rows = db.execute("SELECT body FROM events ORDER BY rowid DESC LIMIT 50").fetchall()
    page = {"events": [json.loads(body) for (body,) in rows], "agent": os.environ["AGENT_URL"]}
    return templates.TemplateResponse(request, "staff.html", page)
