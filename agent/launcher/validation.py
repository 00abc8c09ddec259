"""Checks a config before it is used, and logs each project's chains and their weak points."""

import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from model_layer import Policy, Registry, SpecError, Usage
from model_layer.network import is_loopback
from model_layer.request import TOOL_CHOICES
from model_layer.usage import AudioUsage

from .. import extras
from ..config import Config, Project, load_config, setting
from ..config.file import checking_project_key
from ..config.local_models import NO_LOCAL_EXTRA
from ..config.operator_token import allowed_hosts, hostname_of
from ..config.recipients import data_sent
from ..config.webhooks import check_secrets
from ..errors import SetupError
from ..imports import import_object
from ..knowledge import Knowledge
from ..knowledge.index import Index
from ..paths import config_path
from ..storage.adoption import prepare_data_dir
from ..tools import load_on_start, load_tool
from .local_server import Scope
from .ports import LOOPBACK

log = logging.getLogger(__name__)


class WeakPoint(NamedTuple):
    """Start-up logs it, and `doctor` reports it."""

    problem: str
    fix: str
    is_fatal: bool = False


def checked_config(scope: Scope) -> Config:
    config = load_config()
    prepare_data_dir(config)
    if scope.exposed:
        _check_budgets(config)
    check_imports(config)
    check(config, scope.projects(config), speech=scope.speech)
    if scope.speech and scope.project_id is None:  # a worker, and not a drill of one project
        _check_avatars(config)
    if scope.webhooks:
        check_secrets(config)
    return config


def is_exposed(address: str = LOOPBACK) -> bool:
    """Whether other machines can reach a server on `address`, directly or through a proxy."""
    return bool(allowed_hosts()) or address in ("0.0.0.0", "::", "") or not is_loopback(address)


def needs_budget(config: Config, project: Project) -> bool:
    """Whether strangers could spend without limit. `per-call` alone does not limit the calls."""
    if project.access_key_env or project.budget.is_off or project.budget.per_day is not None:
        return False
    usable = config.with_keys(project.call_policy.chain)
    return not all(spec.startswith("local:") for spec in usable)


def how_to_add_budget(project: Project) -> str:
    return (
        f"add `budget: {{per-day: 20}}` (US dollars) to project {project.id} in {config_path()}, "
        "or `budget: off` for no limit"
    )


def _check_budgets(config: Config) -> None:
    if unlimited := [each for each in config.projects.values() if needs_budget(config, each)]:
        raise SetupError(
            "anyone who reaches this server could spend without limit: "
            + "; ".join(map(how_to_add_budget, unlimited))
        )


def check_imports(config: Config) -> None:
    """Import every tool and plugin in the config, so that a broken one fails at start-up."""
    if setting("REDIS_URL") and not extras.is_installed("redis"):
        raise SetupError(f"REDIS_URL {extras.needs('redis')}")
    for project in config.projects.values():
        checking = functools.partial(checking_project_key, project.id, project.own_keys)
        plugins = [("stt", link.name) for link in project.stt if link.is_plugin]
        plugins += [("tts", link.name) for link in project.tts if link.is_plugin]
        for key, path in (*plugins, ("face", project.face.plugin)):
            if path:
                with checking(key):
                    import_object(path)
        if project.on_start:
            with checking("on-start"):
                load_on_start(project.on_start)
        with checking("tools"):
            names = [load_tool(tool).name for tool in project.tools]
            if twice := {name for name in names if names.count(name) > 1}:
                raise SpecError(f"two tools are called {twice.pop()!r}")
        with checking("model.tool-choice"):
            if project.settings.tool_choice not in (*TOOL_CHOICES, *names) and not project.mcp:
                raise SpecError(f"expected one of {', '.join((*TOOL_CHOICES, *names))}")


def check(config: Config, projects: Iterable[Project], *, speech: bool) -> None:
    """Refuse to start with a chain that can answer no turn, or with no knowledge folder."""
    for project in projects:
        for point in weak_points(config, project, speech=speech):
            if point.is_fatal:
                raise SetupError(
                    f"project {project.id} cannot answer: {point.problem}; {point.fix}"
                )
        if project.knowledge:
            Knowledge(project.knowledge, project.languages)  # which also updates its index
        for label, chain in _chains(project, speech).items():
            problems = _problems(config, chain)
            if chain and len(problems) == len(chain):
                causes = "; ".join(dict.fromkeys(problems.values()))
                raise SetupError(
                    f"project {project.id} has no usable {label} among {', '.join(chain)}: "
                    f"{causes}. Keys go in .env or the environment."
                )


def describe(config: Config, *, speech: bool) -> None:
    for point in missing_local_models(config):
        log.warning("%s; %s", point.problem, point.fix)
    for project in config.projects.values():
        speakers = [each.spec for each in project.speech_to_speech if speech]
        notes = {
            "speech-to-speech": f" -> model, in calls only{_timing(project.call_policy)}",
            "model": _timing(project.policy),
        }
        for label, chain in ({"speech-to-speech": speakers} | _chains(project, speech)).items():
            if chain:
                note = notes.get(label, "")
                log.info("project %s %s: %s%s", project.id, label, " -> ".join(chain), note)
            for spec, problem in _problems(config, chain).items():
                log.warning("project %s skips %s: %s", project.id, spec, problem)
        for line in data_sent(config, project):
            log.info("project %s data: %s", project.id, line)
        unread = Index(project.knowledge, project.languages).problems() if project.knowledge else {}
        for name, problem in unread.items():
            log.warning("knowledge: leaving out %r, since %s", name, problem)
        for point in weak_points(config, project, speech=speech):
            level = logging.ERROR if point.is_fatal else logging.WARNING
            log.log(level, "project %s: %s; %s", project.id, point.problem, point.fix)


def missing_local_models(config: Config) -> Iterator[WeakPoint]:
    if config.lacks_local_extra:
        yield WeakPoint(NO_LOCAL_EXTRA, "install nevermute[local]")
    for wanted, substitute in config.replaced.items():
        problem = f"local:{substitute} stands in for local:{wanted}, which is not downloaded"
        yield WeakPoint(problem, "run `nevermute download --retry`")


def weak_points(config: Config, project: Project, *, speech: bool) -> Iterator[WeakPoint]:
    usable = config.with_keys(project.policy.chain)
    registry = Registry(config.endpoints)  # it opens no connection until a request is sent
    has_tools = project.tools or project.mcp
    if has_tools and usable and not any(registry.resolve(x).calls_tools for x in usable):
        # A model that cannot call tools would say that it has, so it gets no turn with any.
        fix = "name a model that can, or put DASHSCOPE_API_KEY or OPENAI_API_KEY in .env"
        problem = f"it has tools, but {', '.join(usable)} cannot call them"
        yield WeakPoint(problem, fix, is_fatal=True)
    if len(usable) == 1:
        problem = f"it has only one usable model, so nothing takes over if {usable[0]} fails"
        yield WeakPoint(problem, "add a model under model.fallback")
    english_only = {f"local:{name}" for name in config.endpoints["local"].english_only}
    if usable and "zh" in project.languages and english_only.issuperset(usable):
        fix = "add a model that does, or set `language: en`"
        yield WeakPoint("none of its models knows Chinese", fix)
    for spec in usable:
        if project.budget.is_set and registry.resolve(spec).cost(Usage(1, 1)) is None:
            problem = f"the price of {spec} is not known, so its budget assumes a high one"
            yield WeakPoint(problem, "set the model's price under providers")
    if speech:
        yield from _speech_to_speech_points(config, project, registry)
    if (twilio := project.phone.twilio) and not setting(twilio.auth_token_env):
        problem = f"{twilio.auth_token_env} is not set, so every request from Twilio is refused"
        yield WeakPoint(problem, "put it in the web server's .env")
    if isinstance(logo := project.theme.logo, Path) and not logo.is_file():
        yield WeakPoint(f"it shows no logo, since {logo} does not exist", "correct theme.logo")
    for key, chain in _chains(project, speech).items():
        if not chain:
            yield WeakPoint(f"it has no {key}, so calls do without", f"set `{key}`")


def _speech_to_speech_points(
    config: Config, project: Project, registry: Registry
) -> Iterator[WeakPoint]:
    usable = [each for each in project.speech_to_speech if not config.key_problem(each.spec)]
    usage = AudioUsage(1, 1, input_audio_tokens=1, output_audio_tokens=1)
    for model in usable:
        if project.budget.is_set and registry.resolve(model.spec).cost(usage) is None:
            problem = f"the price of {model.spec} is not known, so its budget assumes a high one"
            fix = "set the model's price under providers, with audio-input and audio-output"
            yield WeakPoint(problem, fix)
        host = hostname_of(config.endpoints[model.provider].base_url) or ""
        is_shared_host = host.endswith(".aliyuncs.com") and not host.endswith(".maas.aliyuncs.com")
        if is_shared_host and model.name.lower().startswith("qwen3.8-omni"):
            problem = f"{model.spec} is served only at a workspace's own host, not at {host}"
            fix = f"put DASHSCOPE_WORKSPACE in .env, and name it as dashscope:{model.name}"
            yield WeakPoint(problem, fix)
    if usable and not project.stt:
        problem = f"{usable[0].spec} hears nobody, since a recogniser's words decide each turn"
        yield WeakPoint(problem, "set `stt`")
    if usable and not project.call_policy.hedges:
        timeout = project.call_policy.timeout
        problem = f"if {usable[0].spec} hangs, each attempt waits the whole timeout of {timeout:g}s"
        yield WeakPoint(problem, "set model.hedge-after to auto")


def _timing(policy: Policy) -> str:
    after = policy.hedge_after
    hedge = after if isinstance(after, str) else f"{after:g}s"
    return (
        f" (timeout {policy.timeout:g}s, max-attempts {policy.max_attempts}, "
        f"backoff {policy.backoff * 1000:g}ms, hedge-after {hedge})"
    )


def _check_avatars(config: Config) -> None:
    for project in config.projects.values():
        if project.face.plugin:
            from ..call.avatar import check_avatar  # LiveKit is slow to import

            with checking_project_key(project.id, project.own_keys, "face"):
                check_avatar(project.face)


def _chains(project: Project, speech: bool) -> dict[str, Sequence[str]]:
    chains: dict[str, Sequence[str]] = {"model": project.policy.chain}
    if speech:
        chains["stt"] = list(dict.fromkeys(link.spec for link in project.stt))
        chains["tts"] = list(dict.fromkeys(link.spec for link in project.tts))
    return chains


def _problems(config: Config, chain: Sequence[str]) -> dict[str, str]:
    problems = {spec: config.key_problem(spec) for spec in chain}
    return {spec: problem for spec, problem in problems.items() if problem}
