"""Who is using the operator's routes: the operator, or a member of staff with a named token."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from agent.config import Ticket
from agent.errors import RefusedError
from agent.storage.reports import Reports
from agent.storage.staff import OPERATOR, TOKEN_PREFIX, Action, Member, Role

from .access import TOKEN, bearer_token
from .context import Context, Running


@dataclass(frozen=True)
class SignedIn:
    """To them, the calls of any other project do not exist."""

    member: Member
    context: Context

    @property
    def reports(self) -> Reports:
        return Reports(self.context.store.records, self.member.projects)

    async def ticket_of(self, call: str) -> Ticket:
        ticket = await self.context.store.records.ticket_of(call)
        if not (ticket and self.member.sees(ticket.project)):
            raise RefusedError("unknown_call", "there is no such call")
        return ticket

    async def audit(self, action: Action, subject: str) -> None:
        """Call it before the action."""
        await self.context.store.records.staff.note(self.member.name, action, subject)


async def member_of(request: Request, context: Context) -> Member | None:
    token, access = bearer_token(request), context.access
    if token.startswith(TOKEN_PREFIX) and token != access.token:
        return await context.store.records.staff.holder_of(token)
    return OPERATOR if access.is_operator(request) else None


async def signed_in(request: Request, context: Running) -> SignedIn:
    if not (member := await member_of(request, context)):
        needed = f"{TOKEN} or a staff token, as a bearer token"
        raise RefusedError("unauthorized", f"this route needs {needed}")
    return SignedIn(member, context)


Viewer = Annotated[SignedIn, Depends(signed_in)]


async def _speaker(viewer: Viewer) -> SignedIn:
    if viewer.member.role is not Role.TAKE_OVER:
        raise RefusedError("forbidden", "this token may only view")
    return viewer


async def _operator(viewer: Viewer) -> SignedIn:
    if viewer.member is not OPERATOR:
        raise RefusedError("forbidden", f"this route needs {TOKEN}")
    return viewer


MayTakeOver = Annotated[SignedIn, Depends(_speaker)]
Operator = Annotated[SignedIn, Depends(_operator)]
