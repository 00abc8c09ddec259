"""A speech-to-speech model, as the gateway sees any model. It keeps a session open for a call."""

import functools
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from model_layer import (
    Endpoint,
    Finish,
    Model,
    ModelError,
    Registry,
    Request,
    TextDelta,
    TransientError,
    Usage,
)
from model_layer.events import ModelEvent
from model_layer.failover import now, passed
from model_layer.tasks import TaskSet
from model_layer.usage import AudioUsage

from ...config import Config, Project, SpeechModel
from ...config.defaults import GENDER_OF, Gender
from ...speech_services.openai_realtime import realtime_url
from ...speech_services.sockets import SocketService
from .dialects import dialect_of
from .items import NO_WORDS
from .response import read_response
from .session import Session

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0  # between sessions that no turn has asked for
_AUDIO_TOKENS_A_TEXT_TOKEN = 5


class RealtimeModel(Model):
    speaks = True

    def __init__(self, named: SpeechModel, endpoint: Endpoint, chat: Model, gender: Gender) -> None:
        """`chat` is the provider's chat model of this name. It has the price and the limits."""
        self._dialect = dialect = dialect_of(named.name)
        self.spec, self.unusable, self.limits = named.spec, chat.unusable, chat.limits
        self.context_window, self.calls_tools = chat.context_window, chat.calls_tools
        self.sees_images = chat.sees_images and dialect.edits_history
        self._chat, self._endpoint = chat, endpoint
        voice = named.voice or dialect.voices[gender]
        self._settings = functools.partial(dialect.settings, named.name, voice)
        base_url = endpoint.base_url.replace("/compatible-mode/", "/api-ws/")  # DashScope's
        self._sockets = SocketService(endpoint, realtime_url(base_url, named.name))
        self._session: Session | None = None
        self._running = TaskSet()
        self._pause, self._opens_at = _FIRST_PAUSE, now()
        self._needs_words = False

    def hear(self, audio: bytes) -> None:
        """Takes all of a turn's audio so far. Call it often, also with none, to stay connected."""
        session = self._session
        is_old = session and session.is_due_for_renewal and not audio
        if not session or is_old or session.is_hung or session.failure:
            if not passed(self._opens_at):
                return
            session = self._new_session()
        session.hear(audio)

    async def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        session = self._session
        if not (session and await session.can_take(request) and session is self._session):
            session = self._new_session()
        response, is_over = session.ask(request), True
        try:
            events = read_response(response, self.spec, needs_words=self._needs_words)
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, TextDelta) and event.text.endswith(NO_WORDS):
                        log.warning("%s spoke with no transcript", self.spec)
                        self._needs_words = True
                    if isinstance(event, Finish):
                        is_over, self._pause = not event.parts, _FIRST_PAUSE
                    yield event
        except ModelError as error:
            self._end(session)  # a session that has failed once often fails again
            raise self._endpoint.safe(error) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            self._end(session)
            raise TransientError("malformed event") from None
        finally:
            session.cancel(response)
            if is_over and not self._dialect.edits_history:
                self._end(session)
                self._opens_at = now()

    def cost(self, usage: Usage) -> float | None:
        """Our own estimate, for a response that was cut short, counts only text."""
        if not isinstance(usage, AudioUsage) and (written := usage.output_tokens) is not None:
            spoken = _AUDIO_TOKENS_A_TEXT_TOKEN * written
            usage = AudioUsage(usage.input_tokens, written + spoken, output_audio_tokens=spoken)
        return self._chat.cost(usage)

    async def aclose(self) -> None:
        await self._running.aclose()
        await self._sockets.aclose()

    def _new_session(self) -> Session:
        self._running.cancel()
        self._opens_at = now() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._session = Session(self._dialect, self._settings)
        self._running.start(self._session.run(self._sockets.open))
        return self._session

    def _end(self, session: Session) -> None:
        if session is self._session:
            self._running.cancel()
            self._session = None


@asynccontextmanager
async def added_to(
    registry: Registry, project: Project, config: Config
) -> AsyncIterator[list[RealtimeModel]]:
    """The project's speech-to-speech models. The registry then gives them for their specs."""
    async with AsyncExitStack() as resources:
        models = []
        for named in project.speech_to_speech:
            endpoint, chat = config.endpoints[named.provider], registry.resolve(named.spec)
            model = RealtimeModel(named, endpoint, chat, GENDER_OF[project.face.look])
            registry.add(await resources.enter_async_context(aclosing(model)))
            models.append(model)
        yield models
