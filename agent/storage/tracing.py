"""Exports each step as an OpenTelemetry span under the current span (LiveKit's, in a call)."""

import time
from typing import TYPE_CHECKING

from opentelemetry import trace

from ..config.environment import setting
from .schema import Step

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

_tracer = trace.get_tracer("nevermute")


def start_exporting() -> "TracerProvider | None":
    """Starts exporting spans, if OpenTelemetry's environment variables name a collector."""
    if not (
        setting("OTEL_EXPORTER_OTLP_ENDPOINT") or setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    ):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    service = {"service.name": setting("OTEL_SERVICE_NAME") or "nevermute"}
    provider = TracerProvider(resource=Resource.create(service))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider


def add_span(step: Step) -> None:
    """Adds a span for a step that has just ended."""
    began = time.time_ns() - int(step.duration * 1e9)
    span = _tracer.start_span(f"nevermute.{step.stage}", start_time=began)
    if span.is_recording():
        step = step.without_words()
        facts = step.model_dump(exclude_none=True, exclude={"started", "duration"})
        span.set_attributes({f"nevermute.{name}": value for name, value in facts.items()})
        if step.outcome in ("error", "timeout", "loop"):
            span.set_status(trace.StatusCode.ERROR, step.error)
    span.end()
