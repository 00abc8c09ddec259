"""The config file, and the sections of it that `resolve` turns into other settings."""

from dataclasses import fields
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from model_layer.request import TOOL_CHOICES, Effort, Settings

from .settings import ProjectKeys, RecogniserSection, VoiceSection, Wording
from .values import (
    AnyCase,
    BaseUrl,
    Flag,
    HeaderName,
    HeaderValue,
    JsonObject,
    LanguageCode,
    Many,
    Name,
    Seconds,
    SecondsOrOff,
    Section,
    TextOrOff,
    Timeout,
    VariableName,
    field_name,
    fold,
    is_off,
    key_error,
    language_code,
    seconds,
)

SETTINGS = {field.name for field in fields(Settings)}


class PriceSection(Section):
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)
    audio_input: float | None = Field(None, ge=0)
    audio_output: float | None = Field(None, ge=0)


class ProfileSection(Section):
    context_window: int | None = Field(None, ge=1)
    price: PriceSection | None = None
    images: bool | None = None
    tools: Flag | None = None
    starts_in_thought: Flag | None = None


class ProviderSection(Section):
    api: AnyCase[str] | None = None
    base_url: BaseUrl | None = None
    api_key_env: VariableName | None = None
    max_concurrency: int | None = Field(None, ge=1)
    requests_per_minute: int | None = Field(None, ge=1)
    models: dict[str, ProfileSection] = Field(default_factory=dict)
    extra_body: JsonObject = Field(default_factory=dict)
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    stateful: Flag = False


class ModelSection(Section):
    key_for_text = "primary"

    primary: str | None = None
    fallback: Many[str] | None = None
    timeout: Timeout | None = None
    max_attempts: int | None = Field(None, ge=1, le=10)
    backoff: Seconds | None = None
    hedge_after: float | Literal["auto", "off"] | None = None
    deadline: Timeout | None = None
    max_tool_rounds: int | None = Field(None, ge=1, le=50)
    reasoning: Effort | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    context_window: int | None = Field(None, ge=1)
    tool_choice: str | None = None

    @field_validator("hedge_after", mode="before")
    @classmethod
    def _auto_off_or_duration(cls, value: Any) -> Any:
        if is_off(value):
            return "off"
        return "auto" if fold(value) == "auto" else seconds(value)

    @field_validator("reasoning", mode="before")
    @classmethod
    def _off_on_or_effort(cls, value: Any) -> Any:
        if is_off(value):
            return "off"
        return "medium" if fold(value) in ("on", "true") else fold(value)

    @field_validator("tool_choice")
    @classmethod
    def _keyword_or_name(cls, value: str) -> str:
        if is_off(value):
            return "none"
        return fold(value) if fold(value) in TOOL_CHOICES else value


class SpeechToSpeechSection(Section):
    key_for_text = "model"

    model: TextOrOff
    voice: str | None = None


class ProjectSection(ProjectKeys):
    name: str | None = None
    language: str | None = None
    languages: dict[LanguageCode, Wording] = Field(default_factory=dict)
    model: ModelSection = ModelSection()
    speech_to_speech: Many[SpeechToSpeechSection] = ()
    stt: Many[RecogniserSection] | None = None
    tts: Many[VoiceSection] | None = None
    embeddings: TextOrOff | None = None

    @classmethod
    def expand(cls, written: Any) -> Any:
        """Moves request settings that are written beside `model` into it."""
        if not isinstance(written, dict):
            return written
        loose = {key: value for key, value in written.items() if field_name(key) in SETTINGS}
        if not loose:
            return written
        model_key = next((key for key in written if field_name(key) == "model"), "model")
        model = ModelSection.expand(written.get(model_key) or {})
        if not isinstance(model, dict):
            return written
        for key in loose.keys() & model.keys():
            raise key_error(key, "this key is given twice")
        return {k: v for k, v in written.items() if k not in loose} | {model_key: model | loose}

    @field_validator("language")
    @classmethod
    def _auto_or_code(cls, value: str) -> str:
        return "auto" if fold(value) == "auto" else language_code(value)

    @field_validator("languages", mode="before")
    @classmethod
    def _codes_alone(cls, written: Any) -> Any:
        if isinstance(written, str):
            written = written.replace(",", " ").split()
        return dict.fromkeys(map(str, written)) if isinstance(written, list) else written


class RecordsSection(Section):
    retention: SecondsOrOff = 30 * 86_400
    transcripts: Flag = True
    audio: Flag = False

    @field_validator("retention", mode="before")
    @classmethod
    def _not_zero(cls, value: Any) -> Any:
        if not is_off(value) and seconds(value) == 0:
            raise ValueError("expected more than 0; `off` keeps records for ever")
        return value

    @model_validator(mode="after")
    def _no_words_in_audio(self) -> Self:
        if self.audio and not self.transcripts:
            problem = "`transcripts: off` keeps no words, but a recording holds them all"
            raise ValueError(f"{problem}; turn `audio` off, or `transcripts` on")
        return self


class FileSection(Section):
    providers: dict[Name, ProviderSection] = Field(default_factory=dict)
    aliases: dict[Name, str] = Field(default_factory=dict)
    digitalhuman: ProjectSection = ProjectSection()
    projects: dict[Name, ProjectSection] = Field(default_factory=dict)
    records: RecordsSection = RecordsSection()
    max_sessions: int = Field(100_000, ge=1)
