"""What start-up says about each project: its effective chains, and their weak points."""

import logging
from collections.abc import Iterable, Sequence

from ..errors import SetupError
from ..knowledge import Knowledge
from .chains import NO_LOCAL_EXTRA
from .settled import Config, Project

log = logging.getLogger(__name__)


def check(config: Config, projects: Iterable[Project], *, speech: bool) -> None:
    """Refuse to start with a chain in which no provider has its key, or unreadable knowledge."""
    for project in projects:
        if project.knowledge:
            Knowledge(project.knowledge)  # which names whatever is wrong with the folder
        for label, chain in _chains(project, speech).items():
            problems = _problems(config, chain)
            if chain and len(problems) == len(chain):
                causes = "; ".join(dict.fromkeys(problems.values()))
                raise SetupError(
                    f"project {project.id} has no usable {label} among {', '.join(chain)}: "
                    f"{causes}. Keys go in .env or the environment."
                )


def describe(config: Config, *, speech: bool) -> None:
    if config.lacks_local_extra:
        log.warning(NO_LOCAL_EXTRA)
    for wanted, substitute in config.replaced.items():
        log.warning(
            "local:%s stands in for local:%s, which could not be downloaded; "
            "`nevermute download --retry` tries again",
            *(substitute, wanted),
        )
    for project in config.projects.values():
        policy = project.policy
        after = policy.hedge_after
        hedge = after if isinstance(after, str) else f"{after:g}s"
        settings = (
            f" (timeout {policy.timeout:g}s, max-attempts {policy.max_attempts}, "
            f"backoff {policy.backoff * 1000:g}ms, hedge-after {hedge})"
        )
        for label, chain in _chains(project, speech).items():
            if not chain:
                log.warning("project %s has no %s, so calls do without", project.id, label)
                continue
            suffix = settings if label == "model" else ""
            log.info("project %s %s: %s%s", project.id, label, " -> ".join(chain), suffix)
            for spec, problem in _problems(config, chain).items():
                log.warning("project %s skips %s: %s", project.id, spec, problem)
        usable = [spec for spec in policy.chain if not config.key_problem(spec)]
        english_only = {f"local:{name}" for name in config.endpoints["local"].english_only}
        if project.language != "en" and english_only.issuperset(usable):
            log.warning(
                "project %s has no model that knows Chinese, so it can answer only in English",
                project.id,
            )
        if (project.tools or project.mcp) and english_only.issuperset(usable):
            log.warning("project %s has tools, but no model large enough to call them", project.id)
        if len(usable) == 1:
            log.warning(
                "project %s has only one usable model, so nothing takes over if it fails; "
                "add a fallback",
                project.id,
            )


def _chains(project: Project, speech: bool) -> dict[str, Sequence[str]]:
    chains: dict[str, Sequence[str]] = {"model": project.policy.chain}
    if speech:
        chains["stt"] = list(dict.fromkeys(link.spec for link in project.stt))
        chains["tts"] = list(dict.fromkeys(link.spec for link in project.tts))
    return chains


def _problems(config: Config, chain: Sequence[str]) -> dict[str, str]:
    problems = {spec: config.key_problem(spec) for spec in chain}
    return {spec: problem for spec, problem in problems.items() if problem}
