"""How OpenAI Realtime and Qwen-Omni differ. The stand-in itself uses OpenAI's names and shapes."""

import secrets
from typing import Any

Json = dict[str, Any]

_LONGEST_ID = 32
_CONTENT_TYPES = {
    "system": {"input_text"},
    "user": {"input_text", "input_audio", "input_image"},
    "assistant": {"output_text"},
}


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


class RefusedError(Exception):
    """The client's event is answered with an `error` event, and the session goes on."""

    def __init__(self, code: str | None, message: str) -> None:
        self.details = {"type": "invalid_request_error", "code": code, "message": message}


class OpenAI:
    input_rate = 24_000
    session_seconds = 3600
    refuses: tuple[str, ...] = ("input_image_buffer.append",)
    nothing_to_cancel: tuple[str | None, str] = (
        "response_cancel_not_active",
        "Cancellation failed: no active response found",
    )

    def defaults(self, expires_at: int) -> Json:
        pcm = {"type": "audio/pcm", "rate": 24_000}
        detection = {"type": "server_vad", "silence_duration_ms": 500}
        audio = {
            "input": {"format": pcm, "transcription": None, "turn_detection": detection},
            "output": {"format": pcm, "voice": "alloy"},
        }
        return {"type": "realtime", "expires_at": expires_at, "audio": audio}

    def check_settings(self, settings: Json) -> None:
        if "type" not in settings:
            raise RefusedError("missing_required_parameter", "Missing 'session.type'.")
        if len(settings.get("output_modalities") or ()) > 1:
            raise RefusedError("invalid_value", "Supported modalities are ['text'] or ['audio'].")

    def detection(self, settings: Json) -> Json | None:
        return settings["audio"]["input"]["turn_detection"] or None

    def transcribes(self, settings: Json) -> bool:
        return bool(settings["audio"]["input"]["transcription"])

    def accepted_item(self, item: Json) -> Json:
        for key in ("id", "call_id"):
            if len(item.get(key) or "") > _LONGEST_ID:
                raise RefusedError("string_above_max_length", f"'item.{key}' is too long.")
        for part in item.get("content", ()):
            if part["type"] not in _CONTENT_TYPES[item["role"]]:
                raise RefusedError("invalid_value", f"Invalid value: '{part['type']}'.")
        return item

    def response_options(self, options: Json) -> Json:
        if not all(isinstance(each, str) for each in (options.get("metadata") or {}).values()):
            raise RefusedError("invalid_type", "The values of 'response.metadata' must be strings.")
        return options

    def written(self, event: Json) -> Json | None:
        """The event as this service sends it, or None if it has no such event."""
        return event


class Qwen(OpenAI):
    """Where the vendor's docs promise nothing, this refuses an item or ignores an option."""

    input_rate = 16_000
    session_seconds = 7200
    refuses = ("conversation.item.truncate", "conversation.item.delete")
    nothing_to_cancel = (None, "Conversation has none active response")

    def defaults(self, expires_at: int) -> Json:
        return {
            "modalities": ["text", "audio"],
            "voice": "Tina",
            "input_audio_transcription": {"model": "qwen3-asr-flash-realtime"},
            "turn_detection": {"type": "server_vad", "silence_duration_ms": 800},
        }

    def check_settings(self, settings: Json) -> None:
        if settings.get("modalities") == ["audio"]:
            raise RefusedError("invalid_value", "Modalities are ['text'] or ['text', 'audio'].")
        if not all("function" in tool for tool in settings.get("tools", ())):
            raise RefusedError("invalid_value", "Each tool needs a 'function'.")

    def detection(self, settings: Json) -> Json | None:
        return settings["turn_detection"] or None

    def transcribes(self, settings: Json) -> bool:
        return bool(settings["input_audio_transcription"])

    def accepted_item(self, item: Json) -> Json:
        parts = {part["type"] for part in item.get("content", ())}
        is_typed = item.get("role") == "user" and parts == {"input_text"}
        if not is_typed and item["type"] != "function_call_output":
            raise RefusedError("invalid_value", "Only a user's text or a tool's output is taken.")
        return item | {"id": None}

    def response_options(self, options: Json) -> Json:
        return {}

    def written(self, event: Json) -> Json | None:
        if event["type"] == "conversation.item.done":
            return None
        if event["type"] == "response.done":
            usage = event["response"]["usage"]
            for side in ("input", "output"):
                details = usage.pop(f"{side}_token_details")
                kept = {key: details[key] for key in ("text_tokens", "audio_tokens")}
                usage[f"{side}_tokens_details"] = kept
        kind = event["type"].replace("conversation.item.added", "conversation.item.created")
        kind = kind.replace(".output_audio", ".audio").replace(".output_text", ".text")
        return event | {"type": kind}
