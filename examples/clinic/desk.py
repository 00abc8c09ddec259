"""The receptionist's tools. They learn who the patient is from `call.state`, never from a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time

import bookings

from agent import Call

GUESSES_IN_A_CALL = 3

WORDS = {
    "en": {
        "booked": "Your visit is booked. Its number is {number}.",
        "cancelled": "Your visit is cancelled.",
        "no_match": "That card number and date of birth do not match. Please say them again.",
        "locked": "I cannot check any more details now. Please ask at the front desk.",
        "not_free": "That time is not free, so nothing was booked. Would another time suit you?",
        "no_visit": "You have no visit at that time, so nothing was cancelled.",
        "error": "Our system has a fault, so I cannot confirm that. Please ask at the front desk.",
    },
    "zh": {
        "booked": "已为您预约，预约号是{number}。",
        "cancelled": "您的预约已取消。",
        "no_match": "卡号和出生日期不符，请再说一遍。",
        "locked": "现在无法继续核对，请联系前台。",
        "not_free": "这个时间没有空位，没有预约成功。您想换个时间吗？",
        "no_visit": "您在这个时间没有预约，所以没有取消。",
        "error": "系统出现故障，无法确认结果，请联系前台。",
    },
}


def recognise(call: Call) -> None:
    """A patient who signed in on the clinic's site has a `card` in the session's context."""
    if name := bookings.name_of(card := call.context.get("card")):
        call.context["name"], call.visitor = name, f"card-{card}"
        call.state.update(verified=True, card=card)
    # A caller's number can be forged. So it is only a hint for staff, in the record and webhooks.
    elif probable := bookings.CARDS_BY_NUMBER.get(call.context.get("caller", "")):
        call.context["probable_card"] = probable


def verify(card: int, born: date, call: Call) -> str:
    """Check a patient's card number and date of birth (核对就诊卡号和出生日期)."""
    call.state.update(verified=False, guesses=call.state.get("guesses", 0) + 1)
    with _saying_failures(call):
        if call.state["guesses"] > GUESSES_IN_A_CALL:
            raise bookings.RefusedError("locked")
        bookings.check_patient(card, born)
    call.state.update(verified=True, card=card)
    return f"This is {bookings.name_of(card)}."


def free_times(day: date) -> list[time]:
    """List the times that are free on a day (查询可预约的时间)."""
    return bookings.free_times(day)


def my_visits(call: Call) -> list[str]:
    """List the patient's coming visits (查询我的预约)."""
    return bookings.visits_of(call.state["card"])


def book(day: date, at: time, call: Call) -> str:
    """Book a visit for the patient (预约)."""
    with _saying_failures(call):
        number = bookings.book(call.state["card"], day, at, key=call.idempotency_key)
    _say(call, "booked", number=number)
    return f"Booked as number {number}."


def cancel(day: date, at: time, call: Call) -> str:
    """Cancel one of the patient's visits (取消预约)."""
    with _saying_failures(call):
        bookings.cancel(call.state["card"], day, at)
    _say(call, "cancelled")
    return "Cancelled."


def _say(call: Call, phrase: str, **values: object) -> None:
    call.say(WORDS.get(call.language, WORDS["en"])[phrase].format(**values))


@contextmanager
def _saying_failures(call: Call) -> Iterator[None]:
    """No model gets to reword a failure. The error is raised again, so that the record has it."""
    try:
        yield
    except Exception as error:
        _say(call, str(error) if isinstance(error, bookings.RefusedError) else "error")
        raise
