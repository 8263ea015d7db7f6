"""A Chat Completions reply, built from its chunks."""

import re
from typing import Any

from bos.core import CallStarted, LLMResponse, Reasoning, Usage
from bos.exts.providers._chat_calls import Calls
from bos.exts.providers._failures import StreamFailure
from bos.exts.providers._wire import PROGRESS, Json, Piece, Pieces, string, token_usage

NAMED_REASONING = {"type": "reasoning"}
"""In `thinking_blocks`: the server calls the field `reasoning`, not `reasoning_content`."""

_CUT_SHORT = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "content_filter",
    "safety": "content_filter",
    "recitation": "content_filter",
}
_FAILURES = re.compile("error|abort|insufficient_system_resource|malformed_function_call")
_REASONING = frozenset({"reasoning", "reasoning_content", "reasoning_details"})


class ChatReply:
    def __init__(self) -> None:
        self.closed = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._named_reasoning = False
        self._details: list[Json] = []
        self._calls = Calls()
        self._finish = ""
        self._usage: Usage = {}

    def read(self, event: Json) -> Pieces:
        choice: Json = (event.get("choices") or ({},))[0]
        if choice.get("finish_reason") or event.get("usage") or "usage" in choice or "x_groq" in event:
            self._read_ending(event, choice)
        delta = choice.get("delta") or choice.get("message") or {}
        pieces: list[Piece] = []
        text = delta.get("content") or delta.get("refusal")
        if not _REASONING.isdisjoint(delta):
            pieces += self._think(self._thought_in(delta))
        if isinstance(text, list):  # Mistral
            pieces += self._think("".join(_text(part["thinking"]) for part in text if part["type"] == "thinking"))
            text = _text(text)
        if text is not None and string(text):
            self._text.append(text)
            pieces.append(text)
        if fragments := delta.get("tool_calls"):
            for position, fragment in enumerate(fragments):
                if name := self._calls.add(fragment if "delta" in choice else {**fragment, "index": position}):
                    pieces.append(CallStarted(name))
        return pieces or PROGRESS

    def _read_ending(self, event: Json, choice: Json) -> None:
        groq = event.get("x_groq") or {}
        if groq.get("error"):
            raise StreamFailure(groq)
        if usage := event.get("usage") or groq.get("usage") or choice.get("usage"):
            self._usage = _usage(usage)
        if finish := string(choice.get("finish_reason")).lower():
            if _FAILURES.search(finish):
                raise StreamFailure(choice.get("error") or f"the model stopped with the reason {finish!r}")
            if self._finish not in _CUT_SHORT:
                self._finish = finish

    def _thought_in(self, delta: Json) -> str:
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        thought = string(delta.get("reasoning_content"))
        if not thought and (thought := string(delta.get("reasoning"))):
            self._named_reasoning = True
        return thought

    def _think(self, thought: str) -> Pieces:
        self._reasoning.append(thought)
        return [Reasoning(thought)] if thought else ()

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed block in pieces, all with index 0, and takes it back only whole."""
        kind = detail.get("type")
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(string(kind))
        last = self._details[-1] if self._details else {}
        if key and last.get("type") == kind and not (last.get("signature") and detail.get(key)):
            text = string(last.get(key)) + string(detail.get(key))
            last |= {name: value for name, value in detail.items() if value} | {key: text}
        else:
            self._details.append(detail)

    def response(self) -> LLMResponse | None:
        if not self._finish:
            return None
        calls = self._calls.requests()
        return LLMResponse(
            content="".join(self._text) or None,
            tool_calls=calls,
            finish_reason=_CUT_SHORT.get(self._finish.partition(":")[0], "tool_calls" if calls else "stop"),
            usage=self._usage,
            reasoning_content="".join(self._reasoning) or None,
            thinking_blocks=self._details or ([dict(NAMED_REASONING)] if self._named_reasoning else None),
        )


def _text(parts: Any) -> str:
    return "".join(part["text"] for part in parts if part["type"] == "text")


def _usage(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens") or 0
    prompt_details = usage.get("prompt_tokens_details") or {}
    return token_usage(
        prompt,
        # Gemini and xAI count reasoning in the total alone.
        max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt),
        cached_tokens=prompt_details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        cache_write_tokens=prompt_details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"),
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    )
