"""Settles what each model will be asked, before anything is sent."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

from model_layer import Message, Registry, Request

from ..config import Project
from ..errors import SetupError
from ..mind import Mind
from ..toolbox.catalog import FIND_TOOLS
from .checks import NO_TOOL
from .prompts import Prompt

MOST_REQUESTS = 1000


@dataclass(frozen=True, slots=True)
class Question:
    prompt: Prompt
    request: Request


@dataclass(frozen=True, slots=True)
class Assignment:
    model: str
    questions: Sequence[Question]
    """In the order of asking, with every repeat."""
    passed_over: int = 0
    """Prompts in Chinese, which no call would give to a model that knows only English."""
    unusable: str | None = None

    @property
    def requests(self) -> int:
        return 0 if self.unusable else len(self.questions)


def check_size(project: Project, prompts: Sequence[Prompt], repeats: int) -> None:
    chain = project.policy.chain
    if len(chain) == 1:
        raise SetupError(
            f"project {project.id} has only {chain[0]}, so there is nothing to compare; "
            "add a model under model.fallback"
        )
    if (total := len(prompts) * repeats * len(chain)) > MOST_REQUESTS:
        raise SetupError(
            f"that would be {total} requests, and the limit is {MOST_REQUESTS}; "
            "use fewer prompts or --repeats"
        )


async def plan(
    project: Project, registry: Registry, prompts: Sequence[Prompt], repeats: int
) -> list[Assignment]:
    """Each request is built once, as a call would build it, so all models get the very same."""
    async with aclosing(Mind(project, registry)) as mind:
        questions = [await _question(mind, prompt) for prompt in prompts]
    assignments = []
    for spec in project.policy.chain:
        model = registry.resolve(spec)
        fit = [q for q in questions if not (model.english_only and q.request.language == "zh")]
        assignments.append(
            Assignment(spec, fit * repeats, len(questions) - len(fit), model.unusable)
        )
    return assignments


async def _question(mind: Mind, prompt: Prompt) -> Question:
    request, _ = await mind.request([Message.user(prompt.text)])
    offered = [tool.name for tool in request.tools]
    if prompt.tool not in (None, NO_TOOL, *offered):
        only = "for this prompt " if FIND_TOOLS in offered else ""
        raise SetupError(
            f"{prompt.text!r} expects the tool {prompt.tool!r}, but {only}the models are offered "
            f"{', '.join(offered) or 'no tools'}"
        )
    return Question(prompt, request)
