"""Counts, costs and waiting times over a period. The database adds them up."""

import bisect
import itertools
import math

from sqlalchemy import Connection

from .sql import Row, select
from .tables import HAS_WAIT, INDEXED_LOTS, LOT, LOTS, OUTCOMES

_MOST_WAITS = 500  # for each bucket; with more turns, percentiles come from an even sample
_TURNS = "FROM turns WHERE at >= :since AND at < :until"
_COUNT = f"(SELECT count(*) {_TURNS} AND {{}})"  # each of these has a small index
_SUMS = f"""
    SELECT count(*) AS stored, count(*) FILTER (WHERE source != 'agent' AND NOT drill) AS turns,
        count(*) FILTER (WHERE drill) AS drills,
        sum(useful_cost) AS useful, sum(wasted_cost) AS wasted,
        {_COUNT.format(OUTCOMES["fallback"] + " AND source != 'agent'")} AS fallback,
        {_COUNT.format(OUTCOMES["failed"] + " AND source != 'agent'")} AS failed
    {_TURNS}"""
_WAITS = f"SELECT first_audio {_TURNS} AND {HAS_WAIT} AND {LOT} < :share"

Wait = tuple[float, float]
"""Seconds, and how many turns they stand for."""


def of(sql: Connection, since: float, until: float, count: int, scope: str = "") -> Row:
    """`scope` is more conditions on the turns, beginning with AND."""
    sums_query, waits_query = (query.replace(_TURNS, _TURNS + scope) for query in (_SUMS, _WAITS))
    width, buckets, every_wait = (until - since) / count, list[Row](), list[Wait]()
    for index in range(count):
        is_last = index == count - 1  # it also takes turns from a worker whose clock is ahead
        start = since + index * width
        period = {"since": start, "until": math.inf if is_last else since + (index + 1) * width}
        (sums,) = select(sql, sums_query, **period)
        if stored := sums.pop("stored"):
            share = min(LOTS, LOTS * _MOST_WAITS // stored + 1)
            indexed = f" AND {LOT} < {INDEXED_LOTS}" if share <= INDEXED_LOTS else ""
            sample = select(sql, waits_query + indexed, share=share, **period)
            waits = [(row["first_audio"], LOTS / share) for row in sample]
            buckets.append({"at": start + width / 2} | sums | _percentiles(waits))
            every_wait += waits
    whole = {
        key: sum(bucket[key] for bucket in buckets)
        for key in ("turns", "drills", "fallback", "failed", "useful", "wasted")
    }
    whole |= _percentiles(every_wait)
    return {"since": since, "width": width, "whole": whole, "buckets": buckets}


def _percentiles(waits: list[Wait]) -> Row:
    waits = sorted(waits)
    below = list(itertools.accumulate(weight for _, weight in waits))
    return {
        f"p{rank}": waits[bisect.bisect_left(below, below[-1] * rank / 100)][0] if waits else None
        for rank in (50, 95)
    }
