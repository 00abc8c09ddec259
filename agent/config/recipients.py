"""Who is sent which of a project's data, for start-up and `doctor` to print.

Only a URL's host is shown, since the rest may hold a secret.
"""

from collections import defaultdict
from collections.abc import Iterator

from model_layer.network import is_loopback

from .environment import setting
from .operator_token import hostname_of
from .recordings import BucketSettings, chosen_place
from .settings import Config, Project, SpeechModel

_COLLECTORS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def data_sent(config: Config, project: Project) -> list[str]:
    """One line for each recipient, such as `openai (api.openai.com) gets the conversation`."""
    sent = defaultdict[str, list[str]](list)
    for recipient, data in _flows(config, project):
        if recipient and data not in sent[recipient]:
            sent[recipient].append(data)
    lines = [f"{recipient} gets {'; '.join(data)}" for recipient, data in sent.items()]
    return lines or ["no vendor gets any data"]


def _flows(config: Config, project: Project) -> Iterator[tuple[str | None, str]]:
    for spec in project.call_policy.chain:
        yield _provider(config, spec), "the conversation, with its pictures, passages and tools"
    for link in (*project.speech_to_speech, *project.stt):
        yield _speech_service(config, link), "the visitor's voice"
    for link in project.tts:
        yield _speech_service(config, link), "the agent's words"
    if project.embeddings:
        yield _provider(config, project.embeddings.spec), "all the knowledge, and each question"
    if project.face.plugin:
        yield f"the plugin {project.face.plugin}", "the agent's voice, and a place in the room"
    for server in project.mcp:
        yield f"the MCP server {server.label}", "its tools' arguments"
    for webhook in project.webhooks:
        has_words = config.keeps_transcripts and "call.ended" in webhook.events
        data = "each call's events" + (", with its transcript" if has_words else "")
        yield f"the webhook at {hostname_of(webhook.url)}", data
    if (host := hostname_of(setting("LIVEKIT_URL"))) and not is_loopback(host):
        yield f"LiveKit at {host}", "both voices, and all that is said or shown in a call"
    if project.phone.twilio:
        yield "Twilio", "both voices, the numbers and the keys of a telephone call"
    if project.phone.sip:
        yield "your SIP carrier", "both voices, the numbers and the keys of a telephone call"
    if config.records_audio:
        yield _keeper_of_recordings(), "each call's recording, with both voices"
    if collector := next(filter(None, map(setting, _COLLECTORS)), None):
        yield f"the collector at {hostname_of(collector)}", "timings and models' names"


def _keeper_of_recordings() -> str:
    if isinstance(place := chosen_place(), BucketSettings):
        host = hostname_of(place.endpoint) if place.endpoint else "Amazon S3"
        return f"the bucket {place.name} at {host}"
    return f"the folder {place}" if place else "the data directory"


def _speech_service(config: Config, link: SpeechModel) -> str | None:
    return f"the plugin {link.name}" if link.is_plugin else _provider(config, link.spec)


def _provider(config: Config, spec: str) -> str | None:
    """None if it is sent nothing for lack of a key, or is part of nevermute."""
    name = spec.partition(":")[0]
    if config.key_problem(spec) or (name == "local" and config.hosts_local_models):
        return None
    endpoint = config.endpoints.get(name)
    return f"{name} ({hostname_of(endpoint.base_url)})" if endpoint else name
