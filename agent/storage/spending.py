"""What each project has spent. It is kept apart from the calls, so deleting one refunds nothing."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from .schema import Spent, Step
from .sql import execute, select, value

MONTH_DAYS = 30

_PERIOD_SECONDS = 900  # every timezone's midnight is on a quarter of an hour
_KEPT_SECONDS = (MONTH_DAYS + 2) * 24 * 3600


def midnight(now: float, timezone: str | None, days_ago: int = 0) -> float:
    """The Unix time at which the day began. A `timezone` of None is this machine's."""
    zone = ZoneInfo(timezone) if timezone else None
    day = datetime.fromtimestamp(now, zone).date() - timedelta(days_ago)
    return datetime.combine(day, time(), zone).timestamp()


def total(steps: Iterable[Step]) -> tuple[float, int]:
    """The cost of the requests to chat models, and how many of them have no known price."""
    costs = [step.cost for step in steps if step.stage == "model" and step.outcome != "skipped"]
    return sum(max(0, each or 0) for each in costs), costs.count(None)


def add(sql: Connection, project: str, call: str, spend: tuple[float, int], now: float) -> None:
    """`spend` is as `total` gives it."""
    cost, unpriced = spend
    if not (cost or unpriced):
        return
    execute(sql, "UPDATE calls SET cost = cost + :cost WHERE id = :id", cost=cost, id=call)
    execute(
        sql,
        "INSERT INTO spending (project, period, cost, unpriced)"
        " VALUES (:project, :period, :cost, :unpriced) ON CONFLICT (project, period) DO UPDATE"
        " SET cost = spending.cost + excluded.cost,"
        " unpriced = spending.unpriced + excluded.unpriced",
        period=now - now % _PERIOD_SECONDS,
        project=project,
        cost=cost,
        unpriced=unpriced,
    )


def expire(sql: Connection, now: float) -> None:
    execute(sql, "DELETE FROM spending WHERE period < :old", old=now - _KEPT_SECONDS)


def since(sql: Connection, project: str, moment: float) -> tuple[float, bool]:
    """The cost from a midnight onwards, and whether any request had no known price."""
    query = (
        "SELECT sum(cost) AS cost, sum(unpriced) AS unpriced FROM spending"
        " WHERE project = :project AND period >= :moment"
    )
    (sums,) = select(sql, query, project=project, moment=moment)
    return sums["cost"] or 0.0, bool(sums["unpriced"])


def spent(sql: Connection, project: str, call: str | None, day_began: float) -> Spent:
    cost = value(sql, "SELECT cost FROM calls WHERE id = :id", id=call)
    return Spent(today=since(sql, project, day_began)[0], call=cost or 0)
