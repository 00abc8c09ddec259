"""`make test-live`: runs the chat and speech-to-speech contracts against real vendors.

It prints a Markdown table. If all pass, a second shows how well each model finishes a cut reply.
This is a program and not a test, so pytest never runs it.
"""

import argparse
import asyncio
import platform
import re
import subprocess
import sys
from contextlib import suppress
from datetime import date
from importlib.metadata import version
from pathlib import Path

from agent import logs
from agent.config import load_config, load_dotenv, setting
from agent.errors import SetupError
from benchmarks.continuation.runs import report as report_continuations
from model_layer import AllModelsFailedError, SpecError
from model_layer.registry import split_spec
from tests.support import speech_contract
from tests.support.chat_contract import CHECKS, NotApplicableError, Target

CHEAP_MODELS = (
    "openai:gpt-6-luna",
    "anthropic:claude-haiku-5-5",
    "dashscope:qwen3.8-flash",
    "deepseek:deepseek-flash",
    "gemini:gemini-3.5-flash-lite",
    "openrouter:openai/gpt-6-luna",
    "moonshot:kimi-k2.6",
    "zhipu:glm-5.3-flash",
    "zai:glm-5.3-flash",
    "ark:doubao-seed-2-1-lite-260915",
    "openai:gpt-realtime-2.1-mini",
    "dashscope:qwen3.8-omni-flash-realtime",
)

_LONGEST_DETAIL = 300


def targets(specs):
    """The models that are named, or else the cheap ones of each vendor that has a key."""
    endpoints, found = load_config().endpoints, {}
    for spec in specs or CHEAP_MODELS:
        prefix, name = split_spec(spec, endpoints)
        endpoint = endpoints[prefix]
        if not specs and not setting(endpoint.api_key_env or ""):
            continue
        if endpoint.key_problem:
            raise SetupError(f"{spec} cannot be tested: {endpoint.key_problem}")
        logs.hide(*endpoint.secrets)
        found[f"{prefix}:{name}"] = Target(
            endpoint, name, serves_any_name=prefix in ("llamacpp", "local")
        )
    if not found:
        keys = dict.fromkeys(endpoints[x.partition(":")[0]].api_key_env for x in CHEAP_MODELS)
        raise SetupError(
            "no vendor's key is set, so nothing was tested. "
            f"Set one of these in the environment or in .env: {', '.join(filter(None, keys))}"
        )
    return found


def speaks(target):
    return "realtime" in target.model


async def result_of(check, target):
    try:
        await check(target)
    except NotApplicableError as reason:
        return "skipped", str(reason)
    except AllModelsFailedError as failure:
        return "**FAILED**", "; ".join(f"{type(e).__name__}: {e}" for e in failure.causes)
    except AssertionError as failure:
        return "**FAILED**", str(failure)
    return "ok", ""


def row(*cells):
    """A vendor's words stay text: they cannot end a cell, become markup, or show a key."""
    model, check, result, detail = (" ".join(logs.redact(cell).split()) for cell in cells)
    detail = "".join(filter(str.isprintable, detail[:_LONGEST_DETAIL]))
    detail = re.sub(r"\S*\*{3}\S*|\bsk-\S+", "***", detail)  # vendors echo a part of the key
    detail = detail.replace("`", "'").replace("|", "\\|")
    return f"| {model} | {check} | {result} | {detail and f'`{detail}`'} |"


def versions():
    commit = ""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", Path(__file__).parent, "rev-parse", "--short", "HEAD"]
        commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return (
        f"nevermute {version('nevermute')} ({commit or 'no commit'}), httpx {version('httpx')}, "
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{date.today()}"
    )


async def report(found):
    """Prints each row as it is known. Returns whether no check failed."""
    print(f"{versions()}\n\n| Model | Check | Result | Detail |\n|---|---|---|---|", flush=True)
    results = set()
    for spec, target in found.items():
        for check in speech_contract.CHECKS if speaks(target) else CHECKS:
            result, detail = await result_of(check, target)
            results.add(result)
            print(row(spec, check.__name__.replace("_", " "), result, detail), flush=True)
    return results <= {"ok", "skipped"}


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="make test-live", description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="provider:model")
    specs = parser.parse_args(arguments).models
    try:
        load_dotenv()
        logs.hide_environment()
        found = targets(specs)
    except (SetupError, SpecError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    has_passed = asyncio.run(report(found))
    writers = [(each.endpoint, each.model) for each in found.values() if not speaks(each)]
    if has_passed and writers:
        print()
        asyncio.run(report_continuations(writers))
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
