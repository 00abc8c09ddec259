"""What nevermute needs from a speech-to-speech model. Each check takes a `Target`."""

import re
from contextlib import aclosing, asynccontextmanager

from agent.call.speech_to_speech.model import RealtimeModel
from agent.client.audio import resampled
from agent.config import SpeechModel
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE
from model_layer import Gateway, Message, Policy, Registry, Request, Tool
from model_layer.request import SpokenQuestion

from .audio import audible_seconds, clip
from .chat_contract import COUNT, STATUS, TICKET
from .speech_to_speech import calls

_MANNER = Message.system("Answer in English, in few words.")
_LAST_NUMBER = "I cut you off. What was the last number that you said? Say only that word."


@asynccontextmanager
async def gateway_to(target, *chat_models):
    """The model speaks as tested:NAME. The chat models, of the same server, are its backups."""
    named = SpeechModel("tested", target.model)
    backups = [f"tested:{name}" for name in chat_models]
    policy = Policy(primary=named.spec, fallback=backups, max_attempts=1, hedge_after="off")
    async with aclosing(Registry({"tested": target.endpoint})) as registry:
        model = RealtimeModel(named, target.endpoint, registry.resolve(named.spec), "woman")
        registry.add(model)
        async with aclosing(model), Gateway(policy, registry) as gateway:
            yield gateway


def asking_aloud(transcript):
    """The audio asks for the capital of France."""
    spoken = SpokenQuestion(transcript, resampled(clip("en_capital"), INPUT_SAMPLE_RATE))
    return Request([_MANNER, Message.user(transcript)], spoken=spoken)


async def audio_in_and_out(target):
    async with gateway_to(target) as gateway:
        *deltas, reply = [event async for event in gateway.stream(asking_aloud("(speech)"))]
    assert "paris" in reply.text.lower(), f"it did not hear the question: {reply.text!r}"
    seconds = audible_seconds(b"".join(delta.audio for delta in deltas))
    assert seconds > 0.2, f"only {seconds:.2f} s of sound for {reply.text!r}"
    assert reply.usage.input_tokens, f"no input tokens: {reply.usage}"
    assert reply.usage.output_tokens, f"no output tokens: {reply.usage}"


async def tool_round_trip(target):
    asked = []

    async def ticket_status(number: int) -> str:
        """Gives the status of a ticket."""
        asked.append(number)
        return STATUS

    async with gateway_to(target) as gateway:
        request = Request([_MANNER, Message.user(TICKET)], tools=[Tool.of(ticket_status)])
        reply = await gateway.complete(request)
    assert asked == [7], f"the tool was called with {asked}, and the reply was {reply.text!r}"
    assert STATUS in reply.text.lower(), f"the tool's result is not in {reply.text!r}"


async def history_after_an_interruption(target):
    history = [_MANNER, Message.user(COUNT)]
    async with gateway_to(target) as gateway:
        await gateway.complete(Request(history))
        heard = [Message.assistant("One, two, three,"), Message.user(_LAST_NUMBER)]
        text = (await gateway.complete(Request([*history, *heard]))).text
    assert re.search("three|3", text.lower()), f"it does not know what was heard: {text!r}"


CHECKS = (audio_in_and_out, tool_round_trip, history_after_an_interruption)
RIGHT_REPLIES = (
    *("It is Paris.", calls("ticket_status", number=7), f"It is {STATUS}."),
    *("One, two, three, four, and on to twelve.", "Three."),
)
"""For a stand-in, in the order of the checks."""
