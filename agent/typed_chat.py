"""A typed turn, as `/say` and `nevermute say` take it."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from model_layer import AllModelsFailedError, Image, Message, Registry, Reply
from model_layer.events import Event, Trace
from model_layer.failover.health import Health

from .config import Config, Project
from .dialogue import Dialogue
from .errors import RefusedError
from .knowledge import Passage
from .mind import Mind
from .prompt import MAX_TEXT_CHARACTERS
from .storage.conversations import Conversations, new_session


def checked_text(text: str) -> str:
    if not (text := text.strip()):
        raise RefusedError("empty_text", "the text is empty")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise RefusedError(
            "text_too_long",
            f"the text has {len(text)} characters; the limit is {MAX_TEXT_CHARACTERS}",
        )
    return text.encode(errors="replace").decode()  # a terminal can pass bytes that are not text


class Turn:
    """Its question is kept only once it has been answered, or a tool has run for it."""

    def __init__(self, mind: Mind, dialogue: Dialogue, question: Message) -> None:
        self.session = dialogue.session
        self.passages: list[Passage] = []
        self._mind = mind
        self._dialogue = dialogue
        self._unconfirmed = [question]

    async def events(self, trace: Trace | None = None) -> AsyncGenerator[Event, None]:
        request, self.passages = await self._dialogue.request(self._unconfirmed, self._confirm)
        try:
            async with aclosing(self._mind.gateway.stream(request, trace=trace)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        self._dialogue.add(await self._confirm(event.messages[-1]))
                        await self._dialogue.stored()
                    yield event
        except AllModelsFailedError:
            await self._dialogue.stored()
            raise

    async def _confirm(self, message: Message) -> Message:
        if self._unconfirmed:
            self._dialogue.add(self._unconfirmed.pop())
        return message


class TypedChat:
    def __init__(self, config: Config, conversations: Conversations) -> None:
        self._conversations = conversations
        self._registry, health = Registry(config.endpoints), Health()
        self._minds = {p.id: Mind(p, self._registry, health) for p in config.projects.values()}

    def wake(self) -> None:
        for mind in self._minds.values():
            mind.wake()

    async def resume(self, project: Project, session: str | None) -> tuple[str, list[Message]]:
        """The session and its history; a new one if `session` is not given."""
        if not session:
            return new_session(), []
        history = await self._conversations.history(project.id, session)
        if history is None:
            raise RefusedError(
                "unknown_session", "this session is unknown or has expired; leave it out to begin"
            )
        return session, history

    async def say(
        self, project: Project, text: str, session: str | None = None, images: Sequence[Image] = ()
    ) -> Turn:
        """Refuse bad input at once; the model is asked when the turn's events are read."""
        question = Message.user("" if images and not text.strip() else checked_text(text), *images)
        mind = self._minds[project.id]
        dialogue = Dialogue(mind, self._conversations, *await self.resume(project, session))
        return Turn(mind, dialogue, question)

    async def aclose(self) -> None:
        for mind in self._minds.values():
            await mind.aclose()
        await self._registry.aclose()
