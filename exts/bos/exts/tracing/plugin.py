"""`[options.tracing]`. Without that table, OpenTelemetry is never imported."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typing_extensions import TypedDict

from bos.core import (
    About,
    AgentPlugin,
    ConfigError,
    HarnessPlugin,
    Services,
    TurnInterceptor,
    ep_plugin,
    hookimpl,
    run_in_thread,
)

SECTION = "options.tracing"


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    class Options(TypedDict, total=False):
        service_name: Annotated[str, About("The service's name in spans. By default, OTEL_SERVICE_NAME or `bos`.")]

    return {SECTION: Options}


@ep_plugin(name="Tracing", always=True, when=SECTION)
class Tracing(HarnessPlugin, AgentPlugin):
    """Reports turns, requests and tool calls as OpenTelemetry spans."""

    _own_provider: Any = None

    async def setup(self, services: Services) -> None:
        try:
            from opentelemetry import trace

            from bos.exts.tracing.spans import Spans

            provider = trace.get_tracer_provider()
            if isinstance(provider, trace.ProxyTracerProvider):  # the host program has set none
                name = services.sections[SECTION].get("service_name") or services.env.get("OTEL_SERVICE_NAME") or "bos"
                provider = self._own_provider = _exporting_provider(name)
        except ImportError as error:
            raise ConfigError(
                f"[{SECTION}] needs {error.name}. Install bos-framework with its `otel` extra, or remove the table."
            ) from None
        self._spans = Spans(provider.get_tracer("bos"))

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self._spans]

    async def teardown(self) -> None:
        if self._own_provider:
            await run_in_thread(self._own_provider.shutdown)  # it sends what is left


def _exporting_provider(service_name: str) -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service_name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
