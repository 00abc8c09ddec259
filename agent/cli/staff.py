"""`nevermute token` and `nevermute audit`: the staff's own tokens, and what was done with them."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import datetime
from typing import Annotated, TypeVar

import typer

from ..config import load_config
from ..errors import SetupError
from ..storage.records import Records
from ..storage.staff import Member, Role, Staff
from .database import find_data

_LONGEST_NAME = 64

Result = TypeVar("Result")
Name = Annotated[str, typer.Argument(help="Who has the token. The audit shows this name.")]

tokens = typer.Typer(help="Make, list and revoke the staff's tokens.", no_args_is_help=True)


@tokens.command()
def create(
    name: Name,
    projects: Annotated[
        list[str], typer.Option("--project", help="A project that it opens. Repeat it for more.")
    ],
    role: Annotated[
        Role, typer.Option(case_sensitive=False, help="take-over may also join and speak.")
    ] = Role.VIEW,
) -> None:
    """Print a new token for the console. It is shown only once."""
    name, config = " ".join(name.split()), load_config()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise SetupError(f"a name has 1 to {_LONGEST_NAME} printable characters")
    named = (each.strip() for written in projects for each in written.split(","))
    member = Member(name, role, tuple(dict.fromkeys(config.project(each).id for each in named)))
    print(_with_staff(lambda staff: staff.add(member)))
    print(f"Made for {_described(member)}. It cannot be shown again.", file=sys.stderr)


@tokens.command("list")
def list_tokens() -> None:
    """Show who has a token."""
    print("\n".join(map(_described, _with_staff(Staff.members))) or "Nobody has a token.")


@tokens.command()
def revoke(name: Name) -> None:
    """End a token at once, on every web server."""
    if not _with_staff(lambda staff: staff.revoke(" ".join(name.split()))):
        raise SetupError(f"nobody called {name!r} has a token; see `nevermute token list`")
    print(f"The token of {name.strip()} is revoked.")


def audit() -> None:
    """Show who deleted, exported, listened to or took over which call."""
    for line in _with_staff(Staff.audit):
        moment = datetime.fromtimestamp(line["at"]).astimezone().isoformat(timespec="seconds")
        print(moment, line["name"], line["action"], line["subject"], sep="\t")


def _described(member: Member) -> str:
    return f"{member.name}: {member.role}, in {', '.join(member.projects or ())}"


def _with_staff(work: Callable[[Staff], Awaitable[Result]]) -> Result:
    async def run() -> Result:
        async with aclosing(Records().database) as database:
            return await work(Staff(database))

    find_data()
    return asyncio.run(run())
