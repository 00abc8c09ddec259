"""llama.cpp's real server, with the small local chat model."""

from dataclasses import replace

import pytest

from agent.config import local_models
from agent.launcher.ports import free_port
from model_layer.vendors import BUILT_IN
from tests.support import chat_contract as contract
from tests.support.needs import need

KEY, WINDOW = "sk-the-servers-key", 1024
# The other checks need a model that knows Chinese and tools.
CHECKS = [
    x
    for x in contract.CHECKS
    if x not in (contract.chinese, contract.tool_round_trip, contract.unknown_model)
]


@pytest.fixture(scope="module")
def endpoint(serving):
    names = filter(local_models.is_cached, local_models.candidates("qwen2.5-1.5b"))
    need(name := next(names, None), "no local chat model is cached: run `make setup`")
    (model,), port = local_models.folder_of(name).glob("*.gguf"), free_port()
    arguments = ["--model", model, "--port", port, "--ctx-size", WINDOW, "--api-key", KEY]
    url = f"http://127.0.0.1:{port}"
    with serving("llama-server", [*arguments, "--parallel", 1, "--threads", 1], f"{url}/health"):
        yield replace(BUILT_IN["llamacpp"], base_url=f"{url}/v1", api_key_env="SERVER_KEY")


@pytest.mark.parametrize("check", CHECKS)
async def test_the_chat_contract(endpoint, check, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", KEY)
    await check(contract.Target(endpoint, "any", window=WINDOW))
