"""Every other model string, through the optional litellm package."""

import copy
import importlib
import os
import sys
from typing import Any

from bos.core import (
    ConfigError,
    Message,
    ProviderError,
    ProviderStream,
    Services,
    did_you_mean,
    ep_provider,
    run_in_thread,
)
from bos.exts.providers._chat_reply import ChatReply
from bos.exts.providers._endpoint import SECRET_NAME
from bos.exts.providers._failures import StreamFailure, excerpt, is_transient, retry_after
from bos.exts.providers._wire import Json, present

# Left alone, litellm downloads tables, and loads a .env file that the user has not trusted.
_QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_SPELLINGS = {"fireworks": "fireworks_ai", "openai-responses": "openai/responses", "together": "together_ai"}
# Retrying is the kernel's job, and a model that lacks a parameter should still answer.
_DEFAULTS = {"max_retries": 0, "drop_params": True, "stream_options": {"include_usage": True}}


@ep_provider(
    name="litellm",
    description="Any other model, through the litellm package.",
    fallback=True,
    requires={"litellm": "bos-framework[litellm]"},
)
async def litellm(
    messages: list[Message],
    model: str,
    *,
    services: Services,
    tools: list[Json] | None = None,
    tool_choice: str | None = None,
    response_format: Json | None = None,
    reasoning_effort: str | None = None,
    api_key_env: str | None = None,
    max_output_tokens: int | None = None,
    **settings: Any,
) -> ProviderStream:
    library = await _library()
    prefix, slash, name = model.partition("/")
    stem = prefix.removesuffix("-responses").upper().replace("-", "_")
    key_variable = api_key_env or f"{stem}_API_KEY"
    options = _DEFAULTS | _from_environment(services, stem, api_key_env, settings) | settings
    options |= present(
        model=f"{_SPELLINGS.get(prefix, prefix)}{slash}{name}",
        stream=True,
        tool_choice=tool_choice if tools else None,
        response_format=None if tools else response_format,
        reasoning_effort=reasoning_effort,
        max_tokens=max_output_tokens,
        tools=tools or None,
        messages=[_for_litellm(message) for message in messages],
    )
    reply, chunks = ChatReply(), []
    try:
        stream = await library.acompletion(**copy.deepcopy(options))  # it edits its arguments
        try:
            async for chunk in stream:
                chunks.append(chunk)
                for piece in reply.read(chunk.model_dump(warnings=False)):
                    yield piece
        finally:
            if close := getattr(stream, "aclose", None):
                await close()
        response = reply.response()
        if response and any(getattr(choice.delta, "thinking_blocks", None) for c in chunks for choice in c.choices):
            response.thinking_blocks = library.stream_chunk_builder(chunks).choices[0].message.thinking_blocks
    except Exception as error:  # noqa: BLE001 - litellm passes on the errors of many SDKs
        if "LLM Provider NOT provided" in str(error):
            raise ConfigError(f"{_why_here(model, services)} litellm does not know {model!r} either.") from None
        raise _failure(error, key_variable, [services.env.get(key_variable) or "", *_secrets(options)]) from None
    # When a stream just ends, litellm makes up the reason "stop".
    said_why = getattr(stream, "received_finish_reason", True) or getattr(stream, "intermittent_finish_reason", None)
    if response is None or not said_why:
        raise ProviderError(f"The reply from {model} ended before it was complete.", retryable=True)
    yield response


async def _library() -> Any:
    if "litellm" not in sys.modules:
        for name, value in _QUIET.items():
            os.environ.setdefault(name, value)
    library: Any = await run_in_thread(importlib.import_module, "litellm")  # the first import takes seconds
    library.telemetry = False
    library.suppress_debug_info = True  # it prints to stdout, which is for the answer
    return library


def _why_here(model: str, services: Services) -> str:
    names = [name for name in services.registry.names("ep_provider") if name != "litellm"]
    names += services.llm.catalog.profiles
    prefix, slash, _ = model.partition("/")
    if not slash:
        return f"The model {model!r} has no provider prefix. Write it as <provider>/{model}.{did_you_mean('', names)}"
    if prefix in names:
        return (
            f"The model {model!r} goes to litellm, because [exts.ep_provider.litellm] has settings or the model "
            "string starts with litellm/."
        )
    return f"The provider prefix {prefix!r} of {model!r} is unknown.{did_you_mean(prefix, names)}"


def _from_environment(services: Services, stem: str, api_key_env: str | None, settings: Json) -> Json:
    """litellm reads the process's environment, so hand it the key and the address that only this app has."""

    def own(name: str) -> str | None:
        value: str | None = services.env.get(name)
        return value if value != os.environ.get(name) else None

    key = services.env.get(api_key_env) if api_key_env else own(f"{stem}_API_KEY")
    if api_key_env and not (key or settings.get("api_key")):
        raise ProviderError(f"There is no API key for litellm. Set {api_key_env} to your API key.")
    has_address = "base_url" in settings or "api_base" in settings
    return present(api_key=key, api_base=None if has_address else own(f"{stem}_BASE_URL") or own(f"{stem}_API_BASE"))


def _for_litellm(message: Message) -> Message:
    """The same model string may have been served natively before, and only Anthropic's blocks mean the same here."""
    if "thinking_blocks" not in message:
        return message
    blocks = [block for block in message["thinking_blocks"] or () if "thinking" in block.get("type", "")]
    return present(**message | {"thinking_blocks": blocks or None})


def _secrets(options: Json) -> list[str]:
    named = [*options.items(), *options.get("extra_headers", {}).items(), *os.environ.items()]
    return [value for name, value in named if isinstance(value, str) and SECRET_NAME.search(name)]


def _failure(error: Exception, key_variable: str, secrets: list[str]) -> ProviderError:
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) else None
    headers = getattr(error, "litellm_response_headers", None) or {}
    detail = excerpt(str(error), secrets)
    about_key = status in (401, 403) or "api_key" in detail.lower()
    return ProviderError(
        f"litellm failed: {detail}{f' Check the key in {key_variable}.' if about_key else ''}",
        status=status,
        retryable=not about_key and (is_transient(status) if status else isinstance(error, StreamFailure)),
        retry_after=retry_after(headers.get),
    )
