"""The config's `phone` section, and which numbers a project may ring."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from .environment import secret_variable, setting
from .values import BaseUrl, Many, Section, VariableName, fold


def _without_punctuation(written: str) -> str:
    return re.sub(r"[\s().-]", "", written.strip().removeprefix("tel:"))


def phone_number(written: str) -> str:
    """The number in E.164 form. Raises `ValueError` for any other text."""
    if not re.fullmatch(r"\+[1-9][0-9]{6,14}", number := _without_punctuation(written)):
        raise ValueError("expected a number with its country code, such as +14155550142")
    return number


def _prefix(written: str) -> str:
    if not re.fullmatch(r"\+[1-9][0-9]{0,14}", start := _without_punctuation(written).rstrip("*")):
        raise ValueError("expected a number or its start, with the country code, such as +1415")
    return start


PhoneNumber = Annotated[str, AfterValidator(phone_number)]


class Twilio(Section):
    auth_token_env: Annotated[VariableName, AfterValidator(secret_variable)] = "TWILIO_AUTH_TOKEN"
    account_sid_env: VariableName = "TWILIO_ACCOUNT_SID"
    """Only for ringing out. An incoming call names its account."""
    api_url: BaseUrl = "https://api.twilio.com"
    public_url: BaseUrl | None = None
    """The web server's address as Twilio sees it. An incoming call's headers may show it."""


class Sip(Section):
    outbound_trunk: str | None = None
    """The id of LiveKit's trunk for ringing out."""

    @classmethod
    def expand(cls, written: Any) -> Any:
        return {} if fold(written) in ("on", "true") else written


class Phone(Section):
    twilio: Twilio | None = None
    sip: Sip | None = None
    number: PhoneNumber | None = None
    """The project's own, from which it rings out."""
    allow: Many[Annotated[str, AfterValidator(_prefix)]] = ()
    """The numbers, or starts of numbers, that may be dialled or transferred to."""
    forward: PhoneNumber | None = None
    """Where a call goes when no worker is free."""
    voicemail: str = ""
    """What is said to an answering machine. With none, the agent hangs up."""

    @model_validator(mode="after")
    def _one_way_out(self) -> Self:
        if self.twilio and self.sip and self.sip.outbound_trunk:
            raise ValueError("calls ring out through `twilio` or `sip.outbound-trunk`, not both")
        return self

    @model_validator(mode="after")
    def _no_loop(self) -> Self:
        if self.forward and self.forward == self.number:
            raise ValueError("`forward` is the project's own `number`, so a call would loop")
        return self

    @property
    def is_set(self) -> bool:
        return bool(self.twilio or self.sip)

    def missing_for_ringing_out(self) -> list[str]:
        if not (twilio := self.twilio):
            has_trunk = self.sip and self.sip.outbound_trunk
            return [] if has_trunk else ["`phone.twilio` or `phone.sip.outbound-trunk`"]
        # Twilio asks this address what to do, and may be told to ring any number. So a request
        # to `/dial` must not choose it.
        needed = {"`phone.twilio.public-url`": twilio.public_url, "`phone.number`": self.number}
        needed |= {name: setting(name) for name in (twilio.account_sid_env, twilio.auth_token_env)}
        return [name for name, value in needed.items() if not value]

    def allowed(self, written: str) -> str:
        """The number in E.164 form. Raises `ValueError` unless it may be rung."""
        if not (number := phone_number(written)).startswith(self.allow):
            raise ValueError("this number is not in the config's `phone.allow`")
        return number
