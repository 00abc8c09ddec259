"""Chat, on the llama.cpp server that xllamacpp embeds."""

import secrets
from pathlib import Path
from typing import Any

import httpx
import xllamacpp

from ..errors import RequestError
from .runtime import THREADS

_CONTEXT_TOKENS = 8192
_PROMPT_CACHE_MIB = 256
_SILENT = -1


class Llama:
    def __init__(self, folder: Path) -> None:
        key = secrets.token_urlsafe()  # Any program on this machine can reach its port.
        self._server = xllamacpp.Server(_parameters(folder, key))
        self._client = httpx.AsyncClient(
            base_url=self._server.listening_address,
            headers={"Authorization": f"Bearer {key}"},
            # The client sets the deadline. When it disconnects, this request is closed too.
            timeout=None,
            # The server drops idle connections, and a request on one would fail.
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
        )

    async def complete(self, body: dict[str, Any]) -> httpx.Response:
        """Start a completion. Closing the response stops it."""
        try:
            request = self._client.build_request("POST", "/v1/chat/completions", json=body)
        except ValueError as error:  # Such as NaN, or half of a surrogate pair.
            raise RequestError(f"The request is not valid JSON: {error}") from error
        return await self._client.send(request, stream=True)


def _parameters(folder: Path, key: str) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(_only_gguf(folder))
    parameters.model_alias = {folder.name}
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [key]
    parameters.ui = False
    parameters.verbosity = _SILENT
    parameters.use_jinja = True  # Tool calls need the model's own template.
    parameters.warmup = True
    parameters.n_ctx = _CONTEXT_TOKENS
    parameters.n_parallel = 1
    parameters.cache_ram_mib = _PROMPT_CACHE_MIB
    for cpu in (parameters.cpuparams, parameters.cpuparams_batch):
        cpu.n_threads = THREADS
        cpu.poll = 0  # Busy waiting would take cores from speech.
    return parameters


def _only_gguf(folder: Path) -> Path:
    for file in folder.glob("*.gguf"):
        return file
    raise FileNotFoundError("its GGUF file is missing")
