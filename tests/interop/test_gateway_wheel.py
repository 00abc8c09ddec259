"""The slim wheel, in an environment that holds only its declared dependencies."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.stand_in import calling, fails, says

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SLIM = ROOT / "deploy" / "gateway"

# The layout of LiveKit's starter: src/agent.py, which its tests import as `agent`.
AGENT = '''
import os

from livekit.agents import Agent, AgentServer, AgentSession, JobContext, cli, function_tool

from bridge import GatewayLLM
from model_layer import Endpoint, Gateway, Policy, Registry


class Assistant(Agent):
    def __init__(self):
        super().__init__(instructions="You help visitors.")

    @function_tool
    async def weather(self, city: str):
        """Look up the weather."""
        return f"Sunny in {city}"


def make_llm():
    registry = Registry({"mine": Endpoint(base_url=os.environ["MODEL_URL"])})
    return GatewayLLM(Gateway(Policy(primary="mine:big", fallback="mine:small"), registry))


server = AgentServer()


@server.rtc_session()
async def entrypoint(ctx: JobContext):
    await AgentSession(llm=make_llm()).start(Assistant(), room=ctx.room)


if __name__ == "__main__":
    cli.run_app(server)
'''
ONE_TURN = """
import asyncio, json

from agent import Assistant, make_llm
from livekit.agents import AgentSession


async def main():
    async with make_llm() as llm, AgentSession(llm=llm) as session:
        measured = []
        llm.on("metrics_collected", lambda metrics: measured.append(metrics.metadata.model_name))
        await session.start(Assistant())
        reply = (await session.run(user_input="How is Oslo?")).events[-1].item
    labels = [reply.extra["model"], reply.metrics["llm_metadata"]["model_name"]]
    print(json.dumps([reply.text_content, measured, labels]))


asyncio.run(main())
"""


def dependencies(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


def closure(requirements):
    """The names of the installed packages that these requirements bring in."""
    waiting, seen = [Requirement(each) for each in requirements], set()
    while waiting:
        wanted = waiting.pop()
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in seen:
                seen.add(key)
                needs = map(Requirement, distribution(wanted.name).requires or ())
                waiting += [x for x in needs if not x.marker or x.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def run(*command, **variables):
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def site_packages(environment):
    return Path(sysconfig.get_path("purelib", "venv", {"base": environment}))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """There is no network, so the dependencies are links to the files installed here."""
    folder = tmp_path_factory.mktemp("gateway")
    venv.create(environment := folder / "venv", symlinks=True)
    for name in closure(dependencies(SLIM)):
        for file in (file for file in distribution(name).files if ".." not in file.parts):
            link = site_packages(environment) / file
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(file.locate())
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", folder, SLIM)
    (wheel,) = folder.glob("nevermute_gateway-*.whl")
    run(*pip, "--python", environment / "bin" / "python", "install", "--no-index", wheel)
    return environment


def test_it_asks_for_the_same_versions_as_the_full_package():
    assert set(dependencies(SLIM)) < set(dependencies(ROOT))


def test_it_adds_few_packages_to_livekits():
    added = closure(dependencies(SLIM)) - closure(["livekit-agents"])
    assert len(added) <= 12, sorted(added)


def test_it_holds_two_packages_and_each_module_imports(environment):
    (record,) = site_packages(environment).glob("nevermute_gateway-*.dist-info/RECORD")
    files = [Path(line.split(",")[0]) for line in record.read_text("utf-8").splitlines()]
    assert {file.parts[0] for file in files} == {"bridge", "model_layer", record.parent.name}
    modules = [".".join(file.with_suffix("").parts) for file in files if file.suffix == ".py"]
    run(environment / "bin" / "python", "-c", f"import {', '.join(modules)}")


def test_a_livekit_agent_in_agent_py_gets_a_reply_from_the_backup(environment, lab, tmp_path):
    (source := tmp_path / "src").mkdir()
    (source / "agent.py").write_text(AGENT)
    # An editable install, as the starter's is. An installed package `agent` would come first.
    (site_packages(environment) / "starter.pth").write_text(str(source))
    lab.script("big", fails(404, "model_not_found"))
    lab.script("small", calling("weather", city="Oslo"), says("It is sunny."))

    printed = run(environment / "bin" / "python", "-c", ONE_TURN, MODEL_URL=lab.url)

    reply, measured, labels = json.loads(printed)
    assert reply == "It is sunny."
    assert measured == labels == ["mine:small", "mine:small"]
    assert lab.asked("small")[-1].texts[-1] == "Sunny in Oslo"
