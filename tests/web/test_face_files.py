"""What the web server makes of a photo or an avatar's file, and what it tells the operator."""

import io
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from agent.config import load_config
from agent.doctor.faces import check_faces
from agent.errors import SetupError
from agent.launcher.ports import free_port
from tests.support.photos import astronaut, sample
from tests.support.tiny_glb import tiny_glb
from tests.web.test_pages import settings_in
from web.faces import photo, prepare
from web.faces.glb import check_glb
from web.faces.landmarks import find_faces

GLB = tiny_glb("jawOpen")
PORTRAIT = {"look": "mei", "glb": None}


@pytest.fixture(autouse=True)
def restart():
    prepare._prepare.cache_clear()
    return prepare._prepare.cache_clear


@pytest.fixture
def host():
    """Serves `host.answers`, each a status and a body, or a redirect's target."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.answers.get(self.path, (404, b""))
            self.send_response(status)
            if status == 302:
                self.send_header("Location", body.decode())
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def face_of(web):
    return settings_in(web.get("/run/1"))["face"]


def twins():
    picture = astronaut()
    picture.paste(picture.crop((130, 20, 320, 260)), (320, 40))
    return picture


@pytest.mark.slow
def test_the_landmarks_lie_on_the_eyes_and_lips():
    [face] = find_faces(astronaut())
    left, right = (eye[:16].mean(axis=0) for eye in face.eyes)
    assert [*left, *right] == pytest.approx([203, 101, 247, 104], abs=2)
    assert face.lips[20:40].mean(axis=0) == pytest.approx([224, 144], abs=3)


@pytest.mark.slow
def test_a_phones_photo_is_prepared_once_upright_and_without_metadata(serve, restart, monkeypatch):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "Lily's mother"})
    astronaut().rotate(90).save("Lily.JPG", exif=exif)
    web = serve(face="Lily.JPG")
    files = face_of(web)["photo"]
    content = web.get(files["picture"]).content
    assert b"mother" not in content
    landmarks = web.get(files["landmarks"]).json()
    between_lips = np.mean([edge[5] for edge in landmarks["mouth"].values()], axis=0)
    assert min(Image.open(io.BytesIO(content)).getpixel(tuple(between_lips))) > 150, "no teeth"

    restart()
    monkeypatch.setattr(photo, "find_faces", None)
    assert face_of(web)["photo"] == files


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: astronaut().crop((0, 260, 512, 512)), "no face was found"),
        (twins, "it shows 2 faces"),
        (lambda: astronaut().rotate(-32, center=(224, 120)), "tilted by"),
        (lambda: astronaut().resize((300, 300)), "pixels high"),
        (lambda: astronaut().crop((100, 0, 350, 165)), "cut off"),
    ],
    ids=["none", "two", "tilted", "small", "cut off"],
)
def test_an_unsuitable_photo_is_explained_once(serve, caplog, make, reason):
    make().save("lily.png")
    web = serve(face="lily.png")
    assert face_of(web) == face_of(web) == PORTRAIT
    assert caplog.text.count(reason) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clock_motion.png", "cell.png", "chelsea.png"])
def test_a_clock_or_a_cat_is_no_face(name):
    assert find_faces(sample(name)) == []


@pytest.mark.slow
def test_a_16_bit_photo_is_read():
    Image.fromarray(np.asarray(astronaut().convert("L"), np.uint16) * 257).save("lily.png")
    picture, _ = photo.prepare_photo(Path("lily.png"))
    assert 50 < np.mean(Image.open(picture).convert("L")) < 200


@pytest.mark.slow
def test_a_turned_head_is_refused():
    [face] = find_faces(astronaut())
    cos, sin = np.cos(0.7), np.sin(0.7)
    turned = face.points @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    with pytest.raises(SetupError, match="turned to the side"):
        photo._only_face([replace(face, points=turned)])


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("lily.png", None, "No such file"),
        ("lily.heic", b"ftypheic", "not a PNG, JPEG or WebP"),
        ("guide.glb", None, "No such file"),
        ("guide.glb", b"<html>", "not a GLB"),
        ("guide.glb", GLB[:10], "damaged"),
        ("guide.glb", GLB[:-8], "cut short"),
        ("guide.glb", tiny_glb("jawOpen", needs="KHR_texture_basisu"), "needs KTX2"),
        ("guide.glb", tiny_glb("wagTail", "jawOpenWide"), "no morph target that opens the mouth"),
    ],
    ids=["no photo", "heic", "no glb", "html", "no header", "cut short", "ktx2", "no mouth"],
)
def test_a_bad_file_is_explained_to_the_operator_alone(serve, caplog, name, content, reason):
    if content:
        Path(name).write_bytes(content)
    web = serve(face=name)
    assert face_of(web) == PORTRAIT
    assert reason in caplog.text
    assert reason in web.get("/run/1/face").json()["problem"]
    stranger = web.get("/run/1/face", headers={"X-Forwarded-For": "203.0.113.7"})
    assert stranger.json() == PORTRAIT | {"problem": None}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "status", "detail"), [(GLB, "ok", "can be shown"), (b"<html>", "FAIL", "not a GLB")]
)
async def test_doctor_names_a_refused_file(configure, content, status, detail):
    Path("guide.glb").write_bytes(content)
    configure(face="guide.glb")
    [found] = await check_faces([load_config().project()])
    assert found.status == status
    assert detail in found.detail


@pytest.mark.parametrize("morph", ["viseme_AA", "mouthLowerDown_L", "h_teeth.t_AE_AA_h"])
def test_each_family_of_mouth_morphs_is_accepted(morph):
    check_glb(tiny_glb("wagTail", morph))


@pytest.mark.parametrize("face", ["https://127.0.0.1/a.png", {"photo": "a.png", "glb": "a.glb"}])
def test_a_photo_is_one_local_file(serve, face):
    with pytest.raises(SetupError, match=r"face(\.photo)?: expected"):
        serve(face=face)


def test_an_avatar_that_redirects_is_served_from_here_even_if_its_host_fails(serve, host, restart):
    elsewhere = f"http://localhost:{host.server_port}/b.glb"
    host.answers = {"/a.glb": (302, elsewhere.encode()), "/b.glb": (200, GLB)}
    web = serve(face=f"{host.url}/a.glb")
    for _ in range(2):
        assert face_of(web)["glb"] == "/run/1/face.glb"
        assert web.get("/run/1/face.glb").content == GLB
        host.answers = {"/a.glb": (503, b"")}
        restart()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [((404, b""), "missing"), ((200, GLB[:-8]), "cut short")],
    ids=["404", "cut"],
)
def test_a_bad_url_is_explained_without_its_signature(serve, host, caplog, answer, reason):
    host.answers = {"/a.glb?signature=secret": answer}
    assert face_of(serve(face=f"{host.url}/a.glb?signature=secret")) == PORTRAIT
    assert reason in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.slow
def test_the_operator_is_told_before_any_visit(configure):
    configure(face="guide.glb")
    command = [sys.executable, "-m", "web", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            lines = iter(server.stdout)
            said = next(line for line in lines if b"guide.glb" in line or b"serving" in line)
        finally:
            server.terminate()
    assert b"shows a portrait" in said
