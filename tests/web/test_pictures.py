import base64
import hashlib
import os
from pathlib import Path

import pytest

from tests.support.pictures import PNG, describes_pictures, picture
from tests.support.processes import eventually

SAY = "/api/run/1/say"


def encoded(data):
    return base64.b64encode(data).decode()


def stored():
    files = Path(os.environ["NEVERMUTE_DATA_DIR"]).glob("conversations.sqlite*")
    return b"".join(file.read_bytes() for file in files)


def test_a_picture_goes_to_a_model_that_sees_and_only_a_line_is_kept(lab, serve):
    lab.script("small", describes_pictures)
    lab.script("big", describes_pictures)
    client = serve(providers={"lab": {"base-url": lab.url, "models": {"big": {"images": False}}}})
    image = f"data:image/gif;base64,{encoded(PNG)}"  # its bytes decide its type

    answer = client.post(SAY, json={"text": "这是什么？", "image": image}).json()

    assert (answer["reply"], answer["model"], lab.asked("big")) == ("I see it.", "lab:small", [])
    assert f"data:image/png;base64,{encoded(PNG)}" in str(lab.asked("small")[0].body)
    assert eventually(lambda: b"A red square." in stored())
    later = client.post(SAY, json={"text": "还有呢？", "session": answer["session"]}).json()
    assert (later["reply"], later["model"]) == ("I see nothing.", "lab:big")
    facts = f"{len(PNG)} bytes, sha256 {hashlib.sha256(PNG).hexdigest()[:16]}"
    assert lab.seen[-1].texts[1] == f"这是什么？ [picture: A red square.; {facts}]"
    assert encoded(PNG).encode() not in stored()


@pytest.mark.parametrize(
    ("image", "status", "code"),
    [
        ("http://127.0.0.1/a.png", 400, "bad_image"),
        (encoded(b"<svg onload='alert(1)'/>"), 400, "bad_image"),
        (encoded(picture("BMP")), 400, "bad_image"),
        (encoded(PNG[:40]), 400, "bad_image"),
        (encoded(picture(size=(9000, 1))), 413, "image_too_large"),
        (encoded(PNG + bytes(5 * 2**20)), 413, "image_too_large"),
        (encoded(bytes(9 * 2**20)), 413, "too_large"),
    ],
    ids=["address", "SVG", "BMP", "cut short", "wide", "heavy", "body"],
)
def test_a_bad_picture_reaches_no_model(lab, serve, image, status, code):
    response = serve().post(SAY, json={"text": "Look", "image": image})
    assert (response.status_code, response.json()["error"]["code"], lab.seen) == (status, code, [])
