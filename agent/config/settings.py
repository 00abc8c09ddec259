"""The settings that the program uses. A `Section` is read straight from the config file."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from model_layer import Endpoint, Policy, Settings
from model_layer.language import Language

from ..errors import SetupError
from ..text.phrases import BY_NAME, Phrase
from .environment import secret_variable
from .extract import ExtractFields
from .phone import Phone, PhoneNumber
from .values import (
    AnyCase,
    Colour,
    DollarsOrOff,
    FileOrUrl,
    Flag,
    HttpUrl,
    JsonObject,
    LanguageCode,
    Many,
    Origin,
    PathOrOff,
    SecondsOrOff,
    Section,
    TextOrOff,
    Timeout,
    TimezoneName,
    VariableName,
    config_folder,
    field_name,
    fold,
    is_off,
    key_error,
    none_if_off,
)

AudioFormat = Literal["pcm", "wav", "mp3", "flac", "opus", "aac"]
Look = Literal["mei", "leo", "amara"]
Script = Literal["simplified", "traditional"]
Patience = Literal["quick", "normal", "patient"]
TurnTaking = Literal["auto", "manual"]
WebhookEvent = Literal["call.started", "call.handover", "call.ended"]
SecretName = Annotated[VariableName, AfterValidator(secret_variable)]


class ToolRules(Section):
    when: str = ""
    """The key of `call.state` that must be true for the tool to be offered and run."""
    confirm: dict[LanguageCode, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    """The sentence that the visitor must agree to, by language. The first serves any other."""

    @model_validator(mode="before")
    @classmethod
    def _not_left_empty(cls, written: Any) -> Any:
        """An empty rule would let the tool run with no check."""
        for key, value in written.items() if isinstance(written, dict) else ():
            if field_name(key) in ("when", "confirm") and not value:
                raise key_error(key, "this key is empty")
        return written

    @field_validator("confirm", mode="before")
    @classmethod
    def _sentence_alone(cls, written: Any) -> Any:
        if fold(written) in ("true", "yes", "on", "false", "no", "off"):
            raise ValueError('expected a sentence, such as "Shall I book {{day}}?"')
        return {"en": written} if isinstance(written, str) else written


class OnStart(Section):
    key_for_text = "function"

    function: str
    timeout: Timeout = 3


class PythonTool(ToolRules):
    key_for_text = "function"

    function: str
    timeout: Timeout | None = None
    repeatable: Flag = False
    """Whether an identical call may run again in the same turn."""


class McpServer(Section):
    command: tuple[str, ...] = ()
    env: Many[VariableName] = ()
    """The variables that the child inherits, besides basic ones such as PATH and HOME."""
    url: HttpUrl | None = Field(None, repr=False)
    api_key_env: SecretName | None = None
    """The variable that holds a bearer token for `url`."""
    timeout: Timeout = 15
    """Seconds allowed for each tool call."""
    repeatable: Many[str] = ()
    """The server's names for the tools whose identical calls may run again in the same turn."""
    tools: dict[str, ToolRules] = Field(default_factory=dict)
    _cwd: Path = PrivateAttr(default_factory=config_folder)

    @field_validator("command", mode="before")
    @classmethod
    def _line_or_list(cls, value: Any) -> Any:
        return shlex.split(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("expected either `command` or `url`")
        return self

    @property
    def cwd(self) -> Path:
        return self._cwd

    @property
    def label(self) -> str:
        """A name that is safe to log. Arguments and the rest of a URL may hold secrets."""
        if self.url:
            return urlsplit(self.url).netloc.rpartition("@")[2]
        return Path(self.command[0]).name


@dataclass(frozen=True, slots=True)
class SpeechModel:
    """One recogniser, voice or speech-to-speech model in a failover chain."""

    provider: str
    name: str
    voice: str | None = None
    language: Language | None = None
    """If set, this voice is used only for this language."""
    format: AudioFormat = "pcm"
    sample_rate: int | None = None
    vocabulary_id: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_plugin(self) -> bool:
        """Whether it is a LiveKit plugin. If so, `name` is an import path."""
        return self.provider == "plugin"

    @property
    def spec(self) -> str:
        return f"{self.provider}:{self.name}"


@dataclass(frozen=True, slots=True)
class EmbeddingModel:
    spec: str
    endpoint: Endpoint


class SpeechSection(Section):
    key_for_text = "model"

    model: str | None = None
    plugin: str | None = None
    options: JsonObject = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.model) == bool(self.plugin) or (self.options and self.model):
            raise ValueError("expected either `model`, or `plugin` with its `options`")
        return self


class RecogniserSection(SpeechSection):
    vocabulary_id: str | None = None


class VoiceSection(SpeechSection):
    voice: str | None = None
    language: LanguageCode | None = None
    format: AnyCase[AudioFormat] = "pcm"
    sample_rate: int | None = Field(None, ge=8000, le=96_000)


class Wording(Section):
    """What a project says in one language, in place of the built-in words."""

    voice: Many[VoiceSection] = ()
    greeting: str | None = None
    phrases: dict[str, str] = Field(default_factory=dict)

    @field_validator("phrases")
    @classmethod
    def _known_phrases(cls, written: dict[str, str]) -> dict[str, str]:
        named = {field_name(key).replace("_", "-"): words for key, words in written.items()}
        for name in named.keys() - BY_NAME.keys():
            raise ValueError(f"there is no phrase {name!r} (known: {', '.join(BY_NAME)})")
        return named


class Face(Section):
    look: AnyCase[Look] = "mei"
    """The portrait. It is also the fallback for the other kinds."""
    glb: FileOrUrl = None
    """A 3D avatar. If the file is missing, the web server says so and shows the portrait."""
    photo: PathOrOff = None
    plugin: str | None = None
    """The import path of a LiveKit avatar plugin."""
    options: JsonObject = Field(default_factory=dict)

    @classmethod
    def expand(cls, written: Any) -> Any:
        if not isinstance(written, str):
            return written
        if re.search(r"\.(png|jpe?g|webp|gif|bmp|tiff?|hei[cf]|avif)$", written, re.IGNORECASE):
            return {"photo": written}
        is_file = re.search(r"[/\\]|\.\w", written)
        return {"glb" if is_file else "look": written}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.photo and self.glb:
            raise ValueError("expected either `photo` or `glb`")
        return self


class Budget(Section):
    """US dollars that may be spent on chat models, or None for no limit."""

    per_day: DollarsOrOff = None
    per_call: DollarsOrOff = None

    @classmethod
    def expand(cls, written: Any) -> Any:
        return {"per_day": "off", "per_call": "off"} if is_off(written) else written

    @property
    def is_off(self) -> bool:
        """Whether the config says that there is no daily limit."""
        return self.per_day is None and "per_day" in self.model_fields_set

    @property
    def is_set(self) -> bool:
        return self.per_day is not None or self.per_call is not None


class HandoverRules(Section):
    timeout: Timeout = 60
    """Seconds to wait for a person."""
    on_outage: Flag = False
    """Whether to ask for a person when every model has failed for two turns."""
    number: PhoneNumber | None = None
    """Where a telephone call is transferred to."""


class Theme(Section):
    accent: Colour | None = None
    """As `#rrggbb`."""
    logo: FileOrUrl = None

    @field_validator("logo")
    @classmethod
    def _picture(cls, logo: Path | str | None) -> Path | str | None:
        suffixes = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".svg")
        if isinstance(logo, Path) and logo.suffix.lower() not in suffixes:
            raise ValueError("the logo must be a PNG, JPEG, WebP, GIF or SVG file, or a URL")
        return logo


class Webhook(Section):
    url: HttpUrl = Field(repr=False)
    secret_env: SecretName
    events: Many[AnyCase[WebhookEvent]] = get_args(WebhookEvent)


class ProjectKeys(Section):
    """The keys of a project that are used as they are written."""

    instructions: str = ""
    greeting: TextOrOff | None = None
    """None for the built-in greeting, and empty for no greeting."""
    script: AnyCase[Script] = "simplified"
    vocabulary: Many[str] = ()
    patience: AnyCase[Patience] = "normal"
    turn_taking: AnyCase[TurnTaking] = "auto"
    """`manual` is push-to-talk."""
    check_in_after: SecondsOrOff = 30.0
    """Seconds of silence, or 0 for never."""
    max_call_length: SecondsOrOff = 3600.0
    """Seconds, or 0 for no limit."""
    tools: Many[PythonTool] = ()
    mcp: Many[McpServer] = ()
    on_start: OnStart | None = None
    knowledge: PathOrOff = None
    face: Face = Face()
    allowed_origins: Many[Origin] = ()
    access_key_env: SecretName | None = None
    """None for a public project."""
    foreign_dispatch: Flag | None = None
    theme: Theme = Theme()
    notice: Annotated[str | None, BeforeValidator(none_if_off)] = None
    """What a visitor must accept before the page opens their microphone."""
    kiosk: Flag = False
    say_details: Flag = False
    """Whether `/say` tells anyone but the operator about models, costs and files."""
    timezone: TimezoneName | None = None
    """None for this machine's."""
    budget: Budget = Budget()
    handover: HandoverRules = HandoverRules()
    phone: Phone = Phone()
    webhooks: Many[Webhook] = ()
    extract: ExtractFields = Field(default_factory=dict)

    @property
    def takes_foreign_dispatch(self) -> bool:
        """Whether it answers a dispatch that did not come from our web server."""
        return not self.access_key_env if self.foreign_dispatch is None else self.foreign_dispatch


class Project(ProjectKeys):
    """The fields here depend on other keys, or on this machine. `resolve` fills them in."""

    model_config = ConfigDict(defer_build=True)  # its values are checked already

    id: str
    own_keys: frozenset[str]
    """The keys that its own section of the file sets, for error messages."""
    name: str
    language: Language | None
    """None to follow the visitor."""
    languages: Mapping[Language, Wording]
    """Those that visitors are expected to speak. A call begins in the first, by default."""
    policy: Policy
    call_policy: Policy
    """The same, with the speech-to-speech models at the head of the chain."""
    settings: Settings
    embeddings: EmbeddingModel | None
    stt: tuple[SpeechModel, ...]
    tts: tuple[SpeechModel, ...]
    speech_to_speech: tuple[SpeechModel, ...]

    def in_a_call(self) -> Self:
        return self.model_copy(update={"policy": self.call_policy})

    def words_for(self, phrase: Phrase, language: Language) -> str:
        """The project's own words, or the built-in ones, or else English."""
        own = self.languages.get(language, Wording()).phrases.get(phrase.name)
        return own or (phrase[language] if language in phrase else self.words_for(phrase, "en"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    source: bytes = field(repr=False, compare=False)
    """The file as it was read, to tell when it has been edited."""
    endpoints: Mapping[str, Endpoint]
    projects: Mapping[str, Project]
    hosts_local_models: bool
    """False when `local:` points at a server that nevermute does not start."""
    replaced: Mapping[str, str]
    """Maps each local model that is not downloaded to the cached substitute used instead."""
    lacks_local_extra: bool
    """True if local models were left out of a chain because they are not installed."""
    retention: float
    """Seconds for which records are kept, or 0 for ever."""
    keeps_transcripts: bool
    records_audio: bool
    max_sessions: int

    def key_problem(self, spec: str) -> str | None:
        """What is wrong with the provider's key, or None. One with no endpoint checks its own."""
        endpoint = self.endpoints.get(spec.partition(":")[0])
        return endpoint.key_problem if endpoint else None

    def with_keys(self, specs: Iterable[str]) -> list[str]:
        """The specs whose providers have a usable key, or need none."""
        return [spec for spec in specs if not self.key_problem(spec)]

    def project(self, project_id: str | None = None) -> Project:
        """The project with this id, or else the first."""
        if project_id is None:
            return next(iter(self.projects.values()))
        if project_id not in self.projects:
            known = ", ".join(self.projects)
            raise SetupError(f"there is no project {project_id!r} (known: {known})")
        return self.projects[project_id]
