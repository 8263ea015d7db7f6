"""One request to a model, with the retries, stall timeout and fallbacks that every provider shares."""

import asyncio
import dataclasses
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from bos.core.errors import BosError, ConfigError, ExtensionError, ProviderError, describe_exception, did_you_mean
from bos.core.extensions.modules import Extension
from bos.core.extensions.registry import Registry, resolved
from bos.core.extensions.settings import settings_of
from bos.core.extensions.signatures import signature_of
from bos.core.llm import CallStarted, LLMResponse, Message, Notice, Reasoning, ToolCallRequest
from bos.core.models.catalog import Catalog
from bos.core.models.progress import Report, StreamedText
from bos.core.models.provenance import for_model
from bos.core.models.routing import Route, default_model, route
from bos.core.models.settings import answer_limit, arguments, check_profile
from bos.core.models.window import TooLongForFallback, request_tokens, room_for_answer
from bos.core.spending import Request, current_spending
from bos.core.text import clean_json, clean_text
from bos.core.threads import run_in_thread

if TYPE_CHECKING:
    from bos.core.contexts import TurnContext

MAX_RETRIES = 3
STALL_TIMEOUT = 300.0
_FIRST_BACKOFF = 0.5
_LONGEST_WAIT = 60.0
_USABLE = 0.85  # of a window: code takes more tokens than the estimate says
_SMALLEST_CHAT_BUDGET = 256


class _Listener:
    def __init__(self, report: Report | None) -> None:
        self.report: Report = report or (lambda kind, text: None)
        self.text = StreamedText("text", self.report)
        self.reasoning = StreamedText("reasoning", self.report)

    def retry(self, notice: str) -> None:
        self.report("notice", notice)
        self.text.retry()
        self.reasoning.retry()


class LLMClient:
    def __init__(self, registry: Registry, env: Mapping[str, str]) -> None:
        self._registry = registry
        self._env = env
        self._checked: set[object] = set()
        self.catalog = Catalog()

    def resolve_model(self, model: str | None) -> str:
        """`model` or the default, never as an alias. Raises `ConfigError` if there is none, or nothing serves it."""
        model = model or default_model(self._registry, self._env)
        self.route(model)
        return self.catalog.aliases.get(model.strip(), model)

    def route(self, model: str) -> Route:
        return route(self._registry, model, self.catalog)

    def provider_of(self, model: str) -> Extension:
        return self.route(model).provider

    def check_settings(self, model: str) -> None:
        """Raise `ConfigError` if nothing serves the model, or its profile does not suit its provider."""
        if (to := self.route(model)).profile:
            check_profile(self._registry, to.profile, signature_of(to.provider.load().target))

    def prompt_limit(self, model: str) -> int | None:
        """The estimated tokens that a whole request may have, if the model's context window is known."""
        if not (self.catalog.limits and (window := (to := self.route(model)).limits.context_window)):
            return None
        answer = room_for_answer(window, answer_limit(self._registry, to))
        return int((window - answer) * _USABLE)

    def chat_budget(self, turn: "TurnContext") -> int:
        """The tokens that a turn's messages may have: `max_tokens`, or what its model's context window leaves."""
        if (limit := self.prompt_limit(turn.model)) is None:
            return turn.spec.max_tokens
        left = limit - request_tokens([{"content": turn.system_prompt}], turn.tools)
        if left < _SMALLEST_CHAT_BUDGET:
            self._registry.warn(
                f"The system prompt and tools of {turn.agent_name} leave no room for a chat in the context_window of "
                f"{turn.model}. Give the agent fewer tools, or use a larger window.",
                fault=False,
            )
        return min(turn.spec.max_tokens, max(left, _SMALLEST_CHAT_BUDGET))

    def check_arguments(self, model: str, names: Iterable[str]) -> None:
        """Raise `ConfigError` for a caller's own argument that the model's provider would not get."""
        for name in names:
            provider = self.provider_of(model)
            if problem := provider.why_unusable():
                raise ConfigError(problem)
            declaration = provider.load()
            signature, settings = signature_of(declaration.target), settings_of(declaration)
            if name not in (*settings, "reasoning_effort") and (
                name in signature.parameters or not signature.takes_any
            ):
                raise ConfigError(f"llm_args: {provider} has no setting {name!r}.{did_you_mean(name, settings)}")

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        model: str | None = None,
        fallback_models: Sequence[str] = (),
        max_retries: int = MAX_RETRIES,
        stall_timeout: float = STALL_TIMEOUT,
        report: Report | None = None,
        **options: Any,
    ) -> LLMResponse:
        """Return a whole reply, or raise `ProviderError`. A provider is given those `options` that it takes."""
        listener = _Listener(report)
        names = model or default_model(self._registry, self._env), *fallback_models
        name, *others = dict.fromkeys(self.catalog.aliases.get(each.strip(), each) for each in names)
        retries = 0
        while True:
            try:
                response = await self._attempt(self.route(name), messages, options, stall_timeout, listener)
                if spending := current_spending.get():
                    spending.add(Request(response.model or name, response.usage))
                return response
            except ProviderError as error:
                jitter = 0.75 + os.urandom(1)[0] / 512
                backoff = min(_FIRST_BACKOFF * 2**retries * jitter, _LONGEST_WAIT)
                wait = backoff if error.retry_after is None else max(error.retry_after, 0)
                if error.retryable and retries < max_retries and wait <= _LONGEST_WAIT:
                    retries += 1
                    listener.retry(f"{error} Retry {retries} of {max_retries} in {wait:.1f} s.")
                    await asyncio.sleep(wait)
                elif others:
                    fitting = [each for each in others if self._fits(each, messages, options.get("tools"))]
                    if not fitting:
                        listener.retry(f"{error} Falling back to {others[0]}.")
                        listener.text.finish("")  # the next request has a listener of its own
                        raise TooLongForFallback(error, others[0]) from error
                    name, retries = fitting[0], 0
                    others.remove(name)
                    listener.retry(f"{error} Falling back to {name}.")
                else:
                    if error.retryable:
                        when = f"in {wait:.0f} s" if wait > _LONGEST_WAIT else "later"
                        error.args = (f"{error} Try again {when}, or set `fallback_models`.",)
                    raise

    def _fits(self, model: str, messages: Sequence[Message], tools: Any) -> bool:
        """Some servers cut a prompt that is too long, and do not say so."""
        limit = self.prompt_limit(model)
        return limit is None or request_tokens(messages, tools) <= limit

    async def _attempt(
        self, to: Route, messages: Sequence[Message], options: dict[str, Any], stall_timeout: float, listener: _Listener
    ) -> LLMResponse:
        declaration, signature, _ = await self._registry.bound(to.provider)
        settings = await arguments(self._registry, to)
        offered = {**options, "messages": for_model(messages, to.identity), "model": to.model}
        kwargs = {name: value for name, value in offered.items() if value is not None and signature.accepts(name)}
        if offered.get("tools") and "tools" not in kwargs:
            self._registry.warn(f"{to.provider} has no `tools` parameter, so its models cannot call tools.")
        if to.provider not in self._checked:
            self._registry.require_settings(to.provider, {*kwargs, *settings})
            self._checked.add(to.provider)
        try:
            async with asyncio.timeout(stall_timeout) as stall:
                provider, kwargs = declaration.target, {**settings, **kwargs}
                reply = provider(**kwargs) if signature.is_async else await run_in_thread(provider, **kwargs)
                response = await _read(reply, listener, stall, stall_timeout)
        except BosError:
            raise
        except (Exception, SystemExit) as error:
            if stall.expired():
                message = f"{to.identity} sent nothing for {stall_timeout:g} s (`stall_timeout`)."
                raise ProviderError(message, retryable=True) from None
            message = f"{to.provider} failed: {describe_exception(error)}"
            raise ProviderError(message, retryable=isinstance(error, ConnectionError | TimeoutError)) from error
        if not isinstance(response, LLMResponse) or not isinstance(response.content, str | None):
            raise ExtensionError(f"{to.provider} must return an LLMResponse with text, or be an async generator.")
        if not all(isinstance(call, ToolCallRequest) for call in response.tool_calls or ()):
            raise ExtensionError(f"{to.provider} must give each of its tool_calls as a ToolCallRequest.")
        if response.finish_reason == "error":
            raise ProviderError(f"{to.identity} failed: {response.content or 'it gave no reason'}")
        content, reasoning = clean_text(response.content or ""), clean_text(response.reasoning_content or "")
        if reasoning:
            listener.reasoning.finish(reasoning)
        listener.text.finish(content)
        return LLMResponse(
            content=content,
            tool_calls=list(response.tool_calls or ()),
            finish_reason=response.finish_reason or "stop",
            usage={key: count for key, count in (response.usage or {}).items() if isinstance(count, int)},
            reasoning_content=reasoning or response.reasoning_content,
            thinking_blocks=clean_json(response.thinking_blocks),
            model=to.identity,
        )


async def _read(reply: Any, listener: _Listener, stall: asyncio.Timeout, stall_timeout: float) -> object:
    if not inspect.isasyncgen(reply := await resolved(reply)):
        return reply
    clock = asyncio.get_running_loop().time
    alive_at = clock()
    response = None
    async with aclosing(reply):
        async for item in reply:
            if isinstance(item, str):
                if item:
                    listener.text.add(item)
            elif isinstance(item, Reasoning):
                listener.reasoning.add(item.text)
            elif isinstance(item, CallStarted | Notice):
                listener.report("notice" if isinstance(item, Notice) else "tool_pending", clean_text(item[0]))
            else:
                response = item
            if (now := clock()) - alive_at > stall_timeout / 50:  # moving the timer for each token would be slow
                alive_at = now
                stall.reschedule(now + stall_timeout)
    if response is None:
        return LLMResponse(listener.text.text, reasoning_content=listener.reasoning.text or None)
    if isinstance(response, LLMResponse) and response.content is None and (text := listener.text.text):
        return dataclasses.replace(response, content=text)
    return response
