"""Compares a project's spending with its budget."""

import asyncio
import logging
from typing import Literal

from ..config import Project
from ..errors import first_line
from .spending import Spending
from .store import Store

log = logging.getLogger(__name__)

_ASKING_SECONDS = 2.0


async def exceeded(
    store: Store, project: Project, call: str | None
) -> Literal["per-day", "per-call"] | None:
    """The limit that has been reached, or None. It is also None if the store does not answer.

    `call` is None for a call that has not begun.
    """
    budget = project.budget
    if not budget.is_set:
        return None
    asked = Spending(project=project.id, timezone=project.timezone, call=call)
    try:
        async with asyncio.timeout(_ASKING_SECONDS):
            spent = await store.read(asked)
    except Exception as error:
        log.warning("going on without checking the budget: %s", first_line(error))
        return None
    if budget.per_day is not None and spent.today >= budget.per_day:
        return "per-day"
    if budget.per_call is not None and spent.call >= budget.per_call:
        return "per-call"
    return None
