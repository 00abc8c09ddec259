"""The tables, in two groups. With SQLite, each group is a file.

A new database is made from these. Each change also needs a step in migrations/, for older ones.
Times are Unix time, and costs are US dollars.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from .schema import LOST_ENDINGS

LOST = f"ending IN {LOST_ENDINGS}"
SLOW_SECONDS = 3
OUTCOMES = {
    "failed": "failed AND NOT drill",
    "unheard": "unheard AND NOT drill",
    "unspoken": "unspoken AND NOT drill",
    "unsupported_claim": "unsupported_claim",
    "fallback": "fallback AND NOT drill",
    "slow": f"source = 'speech' AND first_audio > {SLOW_SECONDS} AND NOT drill",
    "drill": "drill",
    "wasted": "wasted_cost > 0",
}
"""The conditions on a turn by which calls can be found. Each has an index."""

HAS_WAIT = "source = 'speech' AND NOT drill AND first_audio IS NOT NULL"
LOTS, INDEXED_LOTS = 65521, 4096
LOT = f"number * 40503 % {LOTS}"
"""Gives each turn a number below `LOTS` that follows no pattern in the turns, for sampling."""

CONVERSATIONS, RECORDS = MetaData(), MetaData()

_SERIAL = BigInteger().with_variant(Integer, "sqlite")


def _columns(kind: Any, names: str, **options: Any) -> list[Column[Any]]:
    return [Column(name, kind, **options) for name in names.split()]


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return _columns(kind, names, nullable=False)


def _zero(kind: Any, names: str) -> list[Column[Any]]:
    default = false() if kind is Boolean else text("0")
    return _columns(kind, names, nullable=False, server_default=default)


def _part_of(name: str, parent: str, **options: Any) -> Column[Any]:
    return Column(name, ForeignKey(parent, ondelete="CASCADE"), nullable=False, **options)


def _index_where(name: str, columns: str, condition: str) -> Index:
    where = text(condition)
    return Index(name, *columns.split(), sqlite_where=where, postgresql_where=where)


conversations = Table(
    "conversations",
    CONVERSATIONS,
    Column("session", Text, primary_key=True),
    *_required(Text, "project"),
    *_required(Double, "touched"),
    Column("context", Text),  # NULL unless the business's backend asked for the session
    Column("visitor", Text),
    Index("conversations_by_age", "touched"),
)
session_visitors = Table(
    "session_visitors",
    CONVERSATIONS,
    _part_of("session", "conversations.session", primary_key=True),
    Column("visitor_key", Text, primary_key=True),
    Index("sessions_by_visitor", "visitor_key"),
)
messages = Table(
    "messages",
    CONVERSATIONS,
    Column("id", _SERIAL, primary_key=True),
    _part_of("session", "conversations.session"),
    *_required(Text, "body"),  # empty once the message has been removed
    Column("name", Text, nullable=False, server_default=""),  # `Message.id`
    Index("messages_by_session", "session", "id"),
    Index("messages_by_name", "session", "name", unique=True),
)
call_states = Table(
    "call_states",
    CONVERSATIONS,
    _part_of("session", "conversations.session", primary_key=True),
    Column("kind", Text, primary_key=True),
    *_required(Text, "body"),
    *_required(Double, "expires"),
)
erased_sessions = Table(  # so that a late write is ignored
    "erased_sessions",
    CONVERSATIONS,
    Column("session", Text, primary_key=True),
    *_required(Double, "at"),
)
leases = Table(
    "leases",
    CONVERSATIONS,
    *_columns(Text, "session kind", primary_key=True),
    Column("fence", BigInteger, primary_key=True, autoincrement=False),
    *_required(Double, "expires"),
    *_zero(Boolean, "has_begun"),
)
keyed_turns = Table(
    "keyed_turns",
    CONVERSATIONS,
    Column("id", Text, primary_key=True),
    *_required(Text, "session request"),
    *_required(Double, "at"),
    Column("answer", Text),
    Index("keyed_turns_by_session", "session"),
)
used_once = Table(  # so that a telephone carrier's request cannot be replayed
    "used_once",
    CONVERSATIONS,
    Column("id", Text, primary_key=True),
    *_required(Double, "expires"),
)
client_requests = Table(
    "client_requests",
    CONVERSATIONS,
    *_required(Text, "client"),
    *_required(Double, "at"),
    Index("client_requests_by_client", "client", "at"),
)

calls = Table(
    "calls",
    RECORDS,
    Column("id", Text, primary_key=True),
    *_required(Text, "project kind ticket"),
    *_required(Double, "began seen"),
    *_columns(Text, "ending session handover visitor summary extracted"),
    Column("handovers", Text, nullable=False, server_default="[]"),
    Column("handover_reason", Text, nullable=False, server_default=""),
    *_columns(Double, "started audio_began"),
    *_zero(Double, "cost assumed_cost replacing_until"),
    *_zero(BigInteger, "fence handover_order"),
    Index("calls_by_age", "began"),
    Index("calls_by_session", "session", "seen", "began", "project", "id"),
    _index_where("live_calls", "seen", "kind = 'room' AND ending IS NULL"),
    _index_where("lost_calls", "id", LOST),
    _index_where("open_typed_calls", "seen", "kind = 'typed' AND ending IS NULL"),
)
call_visitors = Table(
    "call_visitors",
    RECORDS,
    _part_of("call", "calls.id", primary_key=True),
    Column("visitor_key", Text, primary_key=True),
    Index("calls_by_visitor", "visitor_key"),
)
call_fields = Table(  # a copy of `calls.extracted`, for finding and counting
    "call_fields",
    RECORDS,
    _part_of("call", "calls.id", primary_key=True),
    Column("name", Text, primary_key=True),
    *_required(Text, "comparable json"),
    Index("calls_by_field", "name", "comparable", "call"),
)
call_words = Table(  # a copy of the context's values, in one letter case, for searching
    "call_words",
    RECORDS,
    _part_of("call", "calls.id", primary_key=True),
    *_required(Text, "session words"),
)
turns = Table(
    "turns",
    RECORDS,
    Column("number", _SERIAL, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    _part_of("call", "calls.id"),
    *_required(Double, "at"),
    *_required(Text, "source passages"),
    *_columns(Text, "heard reply model operator_text wait_reason"),
    *_columns(Boolean, "interrupted fallback failed"),
    *_columns(Double, "confirmed first_audio speech_seconds planned_wait finished_chance"),
    *_zero(Boolean, "unheard unspoken drill is_partial"),
    Column("unsupported_claim", Boolean, nullable=False, server_default=text("false")),
    *_zero(Double, "useful_cost wasted_cost"),
    Index("turns_by_call", "call"),
    Index(  # so that the trend reads no whole turn
        "turns_for_trend",
        *("at", "number", "source", "drill", "first_audio", "useful_cost", "wasted_cost"),
    ),
    *(_index_where(f"{name}_turns", "at call source", where) for name, where in OUTCOMES.items()),
    _index_where(  # SQLite prefers it only if it also holds the columns of its condition
        "sampled_turns",
        "at number first_audio source drill",
        f"{HAS_WAIT} AND {LOT} < {INDEXED_LOTS}",
    ),
    sqlite_autoincrement=True,
)
steps = Table(
    "steps",
    RECORDS,
    _part_of("turn", "turns.number"),
    *_zero(Integer, "place"),
    *_required(Text, "stage name outcome"),
    *_columns(Text, "why error detail arguments result"),
    *_columns(Double, "started first duration cost"),
    Column("wasted", Boolean),
    *_zero(Boolean, "is_estimate"),
    *_columns(BigInteger, "input_tokens output_tokens"),
    Index("steps_by_turn", "turn"),
)
turn_words = Table(  # a narrow copy of the transcript, in one letter case, for searching
    "turn_words",
    RECORDS,
    _part_of("turn", "turns.number", primary_key=True, autoincrement=False),
    *_required(Text, "session words"),
)
erased = Table(  # a call's last turn may arrive after its end
    "erased", RECORDS, Column("call", Text, primary_key=True), *_zero(Double, "at")
)
recordings = Table(  # a row outlives its call, until the files have been deleted
    "recordings", RECORDS, Column("call", Text, primary_key=True)
)
spending = Table(
    "spending",
    RECORDS,
    Column("project", Text, primary_key=True),
    Column("period", Double, primary_key=True),
    *_required(Double, "cost"),
    *_required(Integer, "unpriced"),
    *_zero(Double, "assumed_cost"),  # what the budget counts for requests with no known price
)
forgotten = Table(
    "forgotten", RECORDS, Column("session", Text, primary_key=True), *_required(Double, "at")
)
retentions = Table(  # how long each config that uses this database keeps a project's records
    "retentions",
    RECORDS,
    *_columns(Text, "project config", primary_key=True),
    *_required(Double, "seconds"),
)
subscriptions = Table(
    "subscriptions",
    RECORDS,
    *_columns(Text, "project event receiver", primary_key=True),
    *_columns(Text, "sealed_url secret_env"),
    Column("removed", Double),
)
deliveries = Table(
    "deliveries",
    RECORDS,
    Column("number", _SERIAL, primary_key=True),
    _part_of("call", "calls.id"),
    *_required(Text, "id receiver type"),
    *_required(Double, "at due"),
    *_zero(Integer, "tries"),
    *_zero(Double, "claimed_until"),
    Column("body", Text),
    UniqueConstraint("id", "receiver"),
    Index("deliveries_by_call", "call"),
    _index_where("ready_deliveries", "receiver due number", "body IS NOT NULL"),
    _index_where("unready_deliveries", "receiver due number", "body IS NULL"),
)
staff = Table(
    "staff",
    RECORDS,
    Column("name", Text, primary_key=True),
    *_required(Text, "digest role projects"),
    *_required(Double, "created"),
)
audit = Table(
    "audit",
    RECORDS,
    *_required(Double, "at"),
    *_required(Text, "name action subject"),
    Index("audit_by_age", "at"),
)
