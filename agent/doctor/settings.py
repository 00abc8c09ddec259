"""Checks the config and the keys, without sending any request."""

from collections.abc import Iterator, Sequence

from ..config import Config, Project
from ..config.environment import setting
from ..config.operator_token import HOSTS, TOKEN
from ..config.recipients import data_sent
from ..config.webhooks import signing_key
from ..errors import SetupError
from ..launcher.validation import (
    how_to_add_budget,
    is_exposed,
    missing_local_models,
    needs_budget,
    weak_points,
)
from ..paths import config_path
from ..text import phrases
from ..text.formatting import counted
from ..text.languages import TUNED_PAIR, english_name
from .findings import Finding, Status


def check_settings(config: Config, projects: Sequence[Project]) -> Iterator[Finding]:
    path = config_path()
    source = str(path) if path.exists() else f"no {path}, so the defaults apply"
    yield Finding("config", "ok", f"{source}; {counted(len(config.projects), 'project')}")
    for point in missing_local_models(config):
        yield Finding("config", "warn", point.problem, point.fix)
    for project in projects:
        yield from _check_project(config, project)
        for line in data_sent(config, project):
            yield Finding(f"project {project.id} data", "ok", line)
    yield from _check_exposure(config, projects)
    yield from _keys(config, projects)


def _check_project(config: Config, project: Project) -> Iterator[Finding]:
    subject = f"project {project.id}"
    for point in weak_points(config, project, speech=True):
        yield Finding(subject, "FAIL" if point.is_fatal else "warn", point.problem, point.fix)
    for code in project.languages.keys() - TUNED_PAIR:
        name, wording = english_name(code), project.languages[code]
        is_spoken = any(
            x.language == code or not (x.language or x.provider == "local") for x in project.tts
        )
        if project.tts and not is_spoken:
            fix = f"set languages.{code}.voice"
            yield Finding(subject, "warn", f"it has no voice for {name}", fix)
        if missing := [each for each in phrases.BY_NAME if each not in wording.phrases]:
            problem = f"in {name}, these phrases are said in English: {', '.join(missing)}"
            yield Finding(subject, "warn", problem, f"set languages.{code}.phrases")
    for webhook in project.webhooks:
        try:
            signing_key(webhook)
        except SetupError as error:
            yield Finding(subject, "FAIL", str(error), f"set {webhook.secret_env} in .env")


def _check_exposure(config: Config, projects: Sequence[Project]) -> Iterator[Finding]:
    """`--lan` and `--host` cannot be seen from here, but a token is a sign of them."""
    if is_exposed() and not setting(TOKEN):
        problem = f"{HOSTS} is set, so the web server does not start without it"
        yield Finding(TOKEN, "FAIL", problem, "set it to a long random secret")
    if not (is_exposed() or setting(TOKEN)):
        return
    status: Status = "FAIL" if is_exposed() else "warn"
    for project in projects:
        if needs_budget(config, project):
            problem = "it is public and has no daily budget, so an exposed server does not start"
            yield Finding(f"project {project.id}", status, problem, how_to_add_budget(project))


def _keys(config: Config, projects: Sequence[Project]) -> Iterator[Finding]:
    specs = [spec for project in projects for spec in project.call_policy.chain]
    specs += [link.spec for project in projects for link in (*project.stt, *project.tts)]
    endpoints = filter(None, (config.endpoints.get(spec.partition(":")[0]) for spec in specs))
    problems = {each.api_key_env: each.key_problem for each in endpoints if each.api_key_env}
    for name, problem in problems.items():
        if problem:
            yield Finding(f"key {name}", "FAIL", problem, f"put {name}=<the key> in .env")
        else:
            yield Finding(f"key {name}", "ok", "is set")
