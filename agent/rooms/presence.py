"""Tells apart those who are in a call's room. Recorders and telephones may be there too."""

from collections.abc import Sequence
from dataclasses import dataclass

from livekit import api

from ..config.ticket import Ticket
from . import topics

_PEOPLE = (api.ParticipantInfo.Kind.STANDARD, api.ParticipantInfo.Kind.SIP)


@dataclass(frozen=True, slots=True)
class Presence:
    everyone: Sequence[api.ParticipantInfo]
    ticket: Ticket

    @property
    def has_visitor(self) -> bool:
        return any(each.identity == self.ticket.visitor for each in self.everyone)

    @property
    def agents(self) -> list[str]:
        return [each.identity for each in self._with(topics.AGENT_ATTRIBUTE)]

    @property
    def has_tickets_agent(self) -> bool:
        """Whether the agent that was sent with this ticket is there. An earlier one may be too."""
        fence, agents = str(self.ticket.fence or ""), self._with(topics.AGENT_ATTRIBUTE)
        return any(each.attributes.get(topics.FENCE_ATTRIBUTE, "") == fence for each in agents)

    @property
    def avatars(self) -> list[str]:
        """Those of our agents. In a room that we opened, also those whose agent has left."""
        others = {each.identity for each in self.everyone} - set(self.agents)
        return [
            each.identity
            for each in self._with(topics.AVATAR_ATTRIBUTE)
            if (owner := each.attributes[topics.AVATAR_ATTRIBUTE]) in self.agents
            or not (self.ticket.room or owner in others)
        ]

    @property
    def has_operator(self) -> bool:
        return bool(self.operators)

    @property
    def operators(self) -> dict[str, str]:
        """The alias of each, by identity."""
        name = topics.OPERATOR_ATTRIBUTE
        return {each.identity: each.attributes[name] for each in self._with(name)}

    @property
    def has_other_people(self) -> bool:
        return any(
            each.kind in _PEOPLE and each.identity != self.ticket.visitor for each in self.everyone
        )

    @property
    def liveness_answers(self) -> set[str]:
        name = topics.LIVENESS_ATTRIBUTE
        return {each.attributes[name] for each in self._with(name)}

    def _with(self, attribute: str) -> list[api.ParticipantInfo]:
        others = (each for each in self.everyone if each.identity != self.ticket.visitor)
        return [each for each in others if attribute in each.attributes]
