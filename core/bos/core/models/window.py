"""How much of a model's context window a request may fill."""

import json
from collections.abc import Sequence
from typing import Any

from bos.core.errors import ProviderError
from bos.core.llm import Message

_MOST_FOR_AN_ANSWER = 32_000


class TooLongForFallback(ProviderError):
    """A model failed, and the request has to be shortened before `model` can take over."""

    def __init__(self, cause: ProviderError, model: str) -> None:
        super().__init__(f"{cause} The request does not fit in the context window of the fallback, {model}.")
        self.model = model


def room_for_answer(window: int, max_output_tokens: int | None) -> int:
    return min(max_output_tokens, window // 2) if max_output_tokens else min(window // 4, _MOST_FOR_AN_ANSWER)


def request_tokens(messages: Sequence[Message], tools: Any) -> int:
    from bos.core.agent.assembly import estimate_tokens  # at the top, it would import this package in turn

    return estimate_tokens([*messages, {"content": json.dumps(tools) if tools else ""}])
