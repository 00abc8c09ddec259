"""The channel to a telephone, which is in the room through LiveKit SIP or through our bridge."""

import asyncio
import logging

from livekit import rtc

from ..config import Ticket
from ..errors import RefusedError
from ..rooms import AgentCommand, LiveKit, sip, topics
from .call import LiveCall
from .handover import TransferOutcome
from .polling import until
from .room_channel import RoomChannel
from .telephone import Keys, greet_whoever_answered

log = logging.getLogger(__name__)

_RETURNING_SECONDS = 20  # for the caller to come back from a transfer that nobody answered
_SUBSCRIBING_SECONDS = 1
_CLEAR_LINE_SECONDS = 3
_OUTCOMES: dict[str, TransferOutcome] = {"answered": "answered", "hung_up": "hung_up"}


def note_telephone(ticket: Ticket, visitor: rtc.RemoteParticipant | None) -> None:
    """Completes the ticket from the attributes of a visitor who is a telephone."""
    facts = visitor.attributes if visitor else {}
    if topics.CALL_STATUS_ATTRIBUTE not in facts and topics.FAR_NUMBER_ATTRIBUTE not in facts:
        return
    if not ticket.phone and ticket.room:  # another client's dispatch
        ticket.phone = "sip"
        ticket.is_outbound = facts.get(topics.CALL_STATUS_ATTRIBUTE) == "dialing"
    if ticket.phone:
        ticket.context = sip.numbers_in(facts, is_outbound=ticket.is_outbound) | ticket.context


class PhoneChannel(RoomChannel):
    _transfer: asyncio.Future[TransferOutcome] | None = None
    _is_answered = False

    async def connect(self, call: LiveCall) -> None:
        keys, visitor = Keys(call), self._ticket.visitor
        self._is_answered = not self._ticket.is_outbound

        @self._room.on("sip_dtmf_received")
        def on_key(key: rtc.SipDTMF) -> None:
            if key.participant and key.participant.identity == visitor:
                keys.press(key.digit)

        @self._room.on("participant_connected")
        def on_return(person: rtc.RemoteParticipant) -> None:
            if person.identity == visitor and call.conversation.history and not self._transfer:
                call.tasks.start(ask_to_repeat())

        async def ask_to_repeat() -> None:
            turns = call.agent.spoken_turns
            await asyncio.sleep(_SUBSCRIBING_SECONDS)
            await call.agent.ask_to_repeat(turns)

        await super().connect(call)

    async def until_answered(self) -> None:
        await until(lambda: self._is_answered or self._status == "active")
        self._is_answered = True
        # LiveKit SIP picks up only once it has the agent's track, and would cut the greeting.
        # After a takeover, a web server may still be asking the caller to wait.
        await until(
            lambda: self._status != topics.RINGING and not self._has_announcer, _CLEAR_LINE_SECONDS
        )

    async def begin(self, call: LiveCall) -> None:
        is_new = self._ticket.is_outbound and not (
            self._ticket.seconds_used or self._ticket.resumes
        )
        await (greet_whoever_answered(call) if is_new else super().begin(call))

    async def transfer(self, number: str, seconds: float) -> TransferOutcome:
        self._transfer = asyncio.Future()
        try:
            async with asyncio.timeout(seconds + _RETURNING_SECONDS):
                if self._ticket.phone == "sip":
                    return await self._transfer_by_sip(number, seconds)
                await self._ask_bridge(number)
                return await self._transfer
        except (rtc.RpcError, RefusedError, TimeoutError) as error:
            log.warning("the transfer failed: %s", str(error) or "no outcome came")
            return "failed" if self._status else "hung_up"
        finally:
            self._transfer = None

    @property
    def awaits_visitor(self) -> bool:
        return self._transfer is not None

    def has_hung_up(self, visitor: rtc.RemoteParticipant) -> bool:
        is_returning = visitor.attributes.get(topics.CALL_STATUS_ATTRIBUTE) == topics.RECONNECTING
        return super().has_hung_up(visitor) and not (is_returning or self._transfer)

    def note_command(self, command: AgentCommand) -> None:
        if command.kind == "transfer_ended" and self._transfer and not self._transfer.done():
            self._transfer.set_result(_OUTCOMES.get(command.text, "failed"))

    async def _ask_bridge(self, number: str) -> None:
        try:
            await self._room.local_participant.perform_rpc(
                destination_identity=self._ticket.visitor,
                method=topics.TRANSFER_METHOD,
                payload=number,
            )
        except rtc.RpcError:
            if self._status not in (None, topics.RECONNECTING):
                raise  # otherwise the bridge has left before its reply, as it does for a transfer

    async def _transfer_by_sip(self, number: str, seconds: float) -> TransferOutcome:
        livekit = LiveKit.from_environment()
        if await livekit.transfer(self._room.name, self._ticket.visitor, number, seconds):
            return "answered"
        return "failed" if self._status else "hung_up"

    @property
    def _status(self) -> str | None:
        """None if the telephone is not in the room."""
        visitor = self._room.remote_participants.get(self._ticket.visitor)
        return visitor.attributes.get(topics.CALL_STATUS_ATTRIBUTE, "active") if visitor else None

    @property
    def _has_announcer(self) -> bool:
        others = self._room.remote_participants.values()
        return any(topics.ANNOUNCER_ATTRIBUTE in each.attributes for each in others)

    def _hear(self, call: LiveCall, audio: bytes) -> None:
        if self._is_answered:  # or it is a ringing tone, or the carrier's announcement
            super()._hear(call, audio)
