"""What each project has spent. It is kept apart from the calls, so deleting one refunds nothing."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta
from sqlite3 import Connection
from zoneinfo import ZoneInfo

from .database import select
from .schema import Spent, Step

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


def add(sql: Connection, project: str, call: str, steps: Iterable[Step], now: float) -> None:
    cost, unpriced = total(steps)
    if not (cost or unpriced):
        return
    sql.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?) ON CONFLICT (project, period) DO UPDATE"
        " SET cost = spending.cost + excluded.cost,"
        " unpriced = spending.unpriced + excluded.unpriced",
        (project, now - now % _PERIOD_SECONDS, cost, unpriced),
    )
    sql.execute("UPDATE calls SET cost = cost + ? WHERE id = ?", (cost, call))
    sql.execute(
        "DELETE FROM spending WHERE project = ? AND period < ?", (project, now - _KEPT_SECONDS)
    )


def since(sql: Connection, project: str, moment: float) -> tuple[float, bool]:
    """The cost from a midnight onwards, and whether any request had no known price."""
    cost, unpriced = sql.execute(
        "SELECT sum(cost), sum(unpriced) FROM spending WHERE project = ? AND period >= ?",
        (project, moment),
    ).fetchone()
    return cost or 0.0, bool(unpriced)


def spent(sql: Connection, project: str, call: str | None, day_began: float) -> Spent:
    calls = select(sql, "SELECT cost FROM calls WHERE id = ?", call)
    return Spent(today=since(sql, project, day_began)[0], call=calls[0]["cost"] if calls else 0)
