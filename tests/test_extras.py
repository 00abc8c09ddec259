"""The base install needs no extra, and a config that does is told how to add it."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

from agent import extras
from agent.cli import app
from agent.config import load_config
from agent.errors import SetupError
from agent.knowledge import Knowledge
from agent.launcher.ports import free_port
from web.faces import FaceFiles, face_files

ROOT = Path(__file__).parents[1]


@pytest.fixture
def base_install(monkeypatch):
    with monkeypatch.context() as patch:
        for modules in extras.MODULES.values():
            for name in modules:
                patch.setitem(sys.modules, name, None)
        yield patch


@pytest.mark.slow
def test_the_programs_start_with_no_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [each for name in extras.MODULES for each in project["optional-dependencies"][name]]
    absent = {Requirement(each).name for each in wanted} | {"onnxruntime", "psycopg"}
    modules = [
        module
        for module, packages in packages_distributions().items()
        if absent & set(map(canonicalize_name, packages))
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"
        "import agent.cli, agent.call.preload, agent.doctor.checkup, web.server"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("command", [["say", "Hello"], ["doctor", "--url=http://127.0.0.1:{port}"]])
def test_redis_without_its_extra_is_refused(base_install, configure, monkeypatch, command):
    configure()
    monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{free_port()}")
    result = CliRunner().invoke(app, [each.format(port=free_port()) for each in command])
    assert result.exit_code
    assert "pip install 'nevermute[redis]'" in f"{result.output} {result.exception}"


def test_a_document_is_refused_until_its_extra_is_installed(base_install):
    (folder := Path("notes")).mkdir()
    (folder / "prices.csv").write_text("item,price\ntea,5\n")
    assert len(Knowledge(folder).index.all()) == 1
    (folder / "visit.html").write_text("<p>Parking is free.</p>")
    with pytest.raises(SetupError, match=r"visit.html .* pip install 'nevermute\[documents\]'"):
        Knowledge(folder)
    base_install.undo()
    assert "Parking is free." in [each.text for each in Knowledge(folder).index.all()]


def test_a_photo_without_its_extra_is_explained(base_install, configure, caplog):
    configure(face="needs-extra.png")
    files = face_files(load_config().project())
    assert files == FaceFiles(problem=files.problem)
    assert "pip install 'nevermute[photo]'" in files.problem
    assert "pip install 'nevermute[photo]'" in caplog.text
