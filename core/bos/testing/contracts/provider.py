"""The contract of `ep_provider`."""

import copy
import inspect
import json
from collections.abc import Sequence
from typing import Any
from unittest import SkipTest

from bos.core import CallStarted, LLMResponse, Message, Notice, ProviderError, Reasoning, ToolCallRequest, run_in_thread
from bos.core.extensions.registry import resolved
from bos.testing.contracts.base import AWKWARD_JSON, AWKWARD_TEXT, Contract, check, skip_unless

_PARAMETERS = {"type": "object", "properties": {"city_name": {"type": "string"}}}
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"Looks up the {name}.", "parameters": _PARAMETERS}}
    for name in ("forecast", "population")
]


class ProviderContract(Contract):
    """A subclass plays the provider's back end, through `will_answer`, `will_fail` and `last_request`."""

    point = "ep_provider"

    model = "model"
    """The part of the model string after the slash."""
    question = "What is the weather in Oslo?"
    calls_tools = True
    reports_usage = True

    def will_answer(self, response: LLMResponse) -> None:
        """Make the back end give the content, tool calls, finish reason and usage of `response` next."""
        raise NotImplementedError(f"Add `def will_answer(self, response)` to {type(self).__name__}.")

    def will_fail(self, status: int) -> None:
        """Make the back end fail the next request with this HTTP status."""
        raise SkipTest(f"{type(self).__name__} has no will_fail()")

    def last_request(self) -> object:
        """What the back end last received, in any form whose `str()` shows its text."""
        raise SkipTest(f"{type(self).__name__} has no last_request()")

    def _expect(self, response: LLMResponse) -> None:
        response.usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
        self.will_answer(response)

    async def _request(self, history: Sequence[Message] = (), tools: Any = None) -> LLMResponse:
        """Call the provider directly: the kernel would retry it, and repair what it returns."""
        async with self._app() as app:
            declaration, signature, configured = app.registry.bind(app.registry.get(self.point, self._name))
            assert not tools or signature.accepts("tools"), "the provider needs a `tools` parameter to call tools"
            messages = list(history) or [{"role": "user", "content": self.question}]
            offered = {"messages": messages, "model": self.model, "tools": tools}
            given = copy.deepcopy({key: value for key, value in offered.items() if value and signature.accepts(key)})
            with app.registry.active():
                reply = await resolved(await run_in_thread(declaration.target, **{**configured, **given}))
                response = _whole([piece async for piece in reply]) if inspect.isasyncgen(reply) else reply
        assert given == {key: offered[key] for key in given}, "the provider must not change its messages or tools"
        assert isinstance(response, LLMResponse), "the provider must return an LLMResponse, or be an async generator"
        return response

    @check
    async def test_text_comes_back_unchanged(self) -> None:
        self._expect(LLMResponse(AWKWARD_TEXT))
        response = await self._request()
        assert response.content == AWKWARD_TEXT, "content must be the back end's text"
        assert not response.tool_calls, "a plain answer must have no tool calls"
        assert response.finish_reason == "stop", 'a complete answer must have the finish_reason "stop"'

    @check
    async def test_it_answers_in_a_real_turn(self) -> None:
        self._expect(LLMResponse("It is sunny."))
        async with self._app({"agents": {"main": {"system_prompt": "Be brief.", "max_retries": 0}}}) as app:
            result = await app.aask(self.question, model=f"{self._name}/{self.model}")
        assert result.output == "It is sunny.", "the turn's output must be the back end's text"

    @check
    async def test_usage_has_the_usual_names(self) -> None:
        skip_unless(self.reports_usage, "reports_usage is False")
        self._expect(LLMResponse("It is sunny."))
        usage = (await self._request()).usage
        counts = [usage.get(f"{kind}_tokens") for kind in ("prompt", "completion", "total")]
        assert counts == [11, 7, 18], f"usage must have prompt_tokens, completion_tokens and total_tokens: {usage}"

    @check
    async def test_an_answer_that_was_cut_short_says_so(self) -> None:
        skip_unless(self.reports_usage, "reports_usage is False")
        self._expect(LLMResponse("It is", finish_reason="length"))
        response = await self._request()
        assert response.finish_reason == "length", 'an answer that hit the output limit must end with "length"'

    @check
    async def test_tool_calls_come_back_whole_and_in_order(self) -> None:
        skip_unless(self.calls_tools, "calls_tools is False")
        expected = [("forecast", AWKWARD_JSON), ("population", {}), ("forecast", {"city_name": "Oslo"})]
        asked = [ToolCallRequest(f"call_{at}", *copy.deepcopy(call)) for at, call in enumerate(expected)]
        self._expect(LLMResponse(None, asked, "tool_calls"))
        response = await self._request(tools=_TOOLS)
        assert all(isinstance(each, ToolCallRequest) for each in response.tool_calls), "give each as a ToolCallRequest"
        given = [(each.name, _parsed(each.arguments)) for each in response.tool_calls]
        assert given == expected, "every call must come back in order, with its name and arguments"

    @check
    async def test_the_whole_chat_reaches_the_back_end(self) -> None:
        self._expect(LLMResponse("It is sunny."))
        texts = {"system": "Answer in rhyme", "user": "My name is Ada", "assistant": "Hello there Ada"}
        history = [{"role": role, "content": text} for role, text in texts.items()]
        await self._request([*history, {"role": "user", "content": [{"type": "text", "text": self.question}]}])
        received = str(self.last_request())
        for label, text in {**texts, "last": self.question, "model": self.model}.items():
            assert text in received, f"the {label} text did not reach the back end"

    @check
    async def test_tools_and_their_results_reach_the_back_end(self) -> None:
        skip_unless(self.calls_tools, "calls_tools is False")
        self._expect(LLMResponse("It is sunny."))
        call = {"id": "call_1", "type": "function", "function": {"name": "forecast", "arguments": '{"a": "Bergen"}'}}
        history: list[Message] = [
            {"role": "user", "content": self.question},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": "21 degrees"},
        ]
        await self._request(history, _TOOLS)
        received = str(self.last_request())
        parts = {"description": "Looks up the population", "schema": "city_name", "call": "Bergen", "result": "21 deg"}
        for label, text in parts.items():
            assert text in received, f"a tool's {label} did not reach the back end"

    @check
    async def test_a_passing_failure_is_retryable(self) -> None:
        for status in (429, 503):
            error = await self._failure(status)
            assert error.retryable, f"HTTP {status} must raise ProviderError(retryable=True), so that BOS retries"

    @check
    async def test_a_refusal_is_not_retryable_and_has_its_status(self) -> None:
        for status in (400, 401):
            error = await self._failure(status)
            assert not error.retryable, f"HTTP {status} must not be retryable: it would fail again"
            assert error.status == status, "ProviderError needs status=, by which BOS recovers a refused chat"

    async def _failure(self, status: int) -> ProviderError:
        self.will_fail(status)
        try:
            response = await self._request()
        except ProviderError as error:
            return error
        except Exception as error:
            raise AssertionError(f"HTTP {status} must raise ProviderError, not {type(error).__name__}") from error
        raise AssertionError(f"HTTP {status} must raise ProviderError, but the provider returned {response}")


def _whole(pieces: list[Any]) -> LLMResponse:
    response: LLMResponse = pieces.pop() if pieces and isinstance(pieces[-1], LLMResponse) else LLMResponse()
    strays = [each for each in pieces if not isinstance(each, str | Reasoning | Notice | CallStarted)]
    assert not strays, "a stream must yield text, Reasoning, Notice or CallStarted, and one LLMResponse last"
    text = "".join(each for each in pieces if isinstance(each, str))
    if text and response.content is not None:
        assert text == response.content, "the streamed pieces must add up to the response's content"
    response.content = response.content or text
    return response


def _parsed(arguments: Any) -> Any:
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {}
    except ValueError:
        return arguments
