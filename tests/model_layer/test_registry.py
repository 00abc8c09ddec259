import subprocess
import sys

import pytest

from model_layer import Endpoint, Gateway, Policy, Registry, SpecError
from model_layer.registry import installed
from tests.support.fakes import HELLO
from tests.support.stand_in import says


async def test_aliases_resolve_and_a_chain_holds_each_model_once(lab):
    lab.script("m", says("Hi"))
    registry = Registry(
        {"lab": Endpoint(base_url=lab.url)}, aliases={"fast": "quick", "quick": "Lab:m"}
    )
    gateway = Gateway(Policy(primary="Fast", fallback=["lab:m"]), registry)
    reply = await gateway.complete(HELLO)
    assert (gateway.policy.chain, reply.model, reply.fallback) == (("lab:m",), "lab:m", False)
    await registry.aclose()


@pytest.mark.parametrize(("spec", "problem"), [("a", "circle"), ("fsat", "did you mean 'fast'")])
def test_a_bad_alias_is_named(spec, problem):
    with pytest.raises(SpecError, match=problem):
        Registry(aliases={"a": "b", "b": "a", "fast": "openai:gpt"}).resolve(spec)


async def test_a_package_adds_a_provider_by_entry_point(tmp_path, monkeypatch, configure, request):
    from agent.config import load_config

    (tmp_path / "acme.py").write_text(
        "from tests.support.fakes import *\nprovider = FakeProvider(FakeModel(['From Acme']))"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1")
    (info / "entry_points.txt").write_text(
        "[nevermute.providers]\nacme = acme:provider\nbad = no:no"
    )
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    request.addfinalizer(installed.cache_clear)

    configure(model={"primary": "acme:m"})
    config = load_config()
    gateway = Gateway(config.project().policy, Registry(config.endpoints))
    assert (await gateway.complete(HELLO)).text == "From Acme"
    with pytest.raises(SpecError, match="'bad' failed to load"):
        Registry().resolve("bad:m")


def test_the_library_loads_nothing_of_livekit_or_the_application():
    code = "import model_layer, sys; print({'livekit', 'agent', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
