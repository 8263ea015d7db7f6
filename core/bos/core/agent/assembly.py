"""From stored records to messages that any provider accepts. It repairs a copy, and never changes the store."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import orjson

from bos.core.agent.spec import AgentSpec
from bos.core.contract import ChatRecord
from bos.core.llm import Message
from bos.core.models.provenance import mark
from bos.core.tables import copied
from bos.core.text import clean_json

INTERRUPTED = "Error: the call was interrupted, and may or may not have taken effect."
_WITHHELD = "The call ran, but its result is withheld: the request that carried it was refused."
_BYTES_PER_TOKEN = 4
_BYTES_PER_IMAGE = 4000
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def unique_call_id(given: object, used: set[str]) -> str:
    call_id = given if isinstance(given, str) and given and given.isascii() else ""
    while not call_id or call_id in used:
        call_id = f"call_{os.urandom(8).hex()}"
    used.add(call_id)
    return call_id


def safe_tool_name(name: object) -> str:
    return _NOT_IN_A_NAME.sub("_", str(name or "unnamed"))[:64]


class Assembly:
    """The context of a chat: its newest summary and what follows."""

    def __init__(self, records: Sequence[ChatRecord], spec: AgentSpec, turn_id: str = "") -> None:
        self.messages: list[Message] = []
        self.call_ids: set[str] = set()
        self.unanswered: list[tuple[str, Message]] = []
        """The last calls that have no stored result: each one's stored id, and the result that stands in for it."""
        self._answered = 0
        self._spec = spec
        self._turn_id = turn_id
        start = next((at for at in range(len(records) - 1, -1, -1) if records[at]["is_summary"]), 0)
        for record in records[start:]:
            self._add(record)

    def _add(self, record: ChatRecord) -> None:
        stored = record["llm_message"]
        role, content = stored.get("role"), stored.get("content")
        if type(content) is not str:
            content = _parts(content)
        if role == "tool":
            self._answer(stored.get("tool_call_id"), content or "")
        elif role == "assistant" and not record["is_summary"]:
            self._add_reply(record, content)
        elif content:
            if record["is_summary"]:
                role, content = "user", f"A summary of the conversation so far:\n{content}"
            self.unanswered = []
            self.messages.append({"role": "system" if role == "system" else "user", "content": content})
            if record["is_summary"]:
                self._answered = len(self.messages)

    def _add_reply(self, record: ChatRecord, content: Any) -> None:
        stored = record["llm_message"]
        if "left_out_input" in record["metadata"]:
            leave_out(self.messages, self.never_answered[:-1])
        if self._spec.history_attribution and isinstance(content, str) and content:
            speaker = record["metadata"].get("agent")
            if speaker and speaker != self._spec.agent_name:
                content = f"[{speaker}] {content}"
        self.unanswered = []
        message = {"role": "assistant", "content": content}
        if len(stored) > 2:
            calls = stored.get("tool_calls")
            if not (calls and self._spec.tool_noise_filter == "strip_all" and record["turn_id"] != self._turn_id):
                message = {**stored, **message}
                message.pop("tool_calls", None)
                if isinstance(calls, list) and (calls := [self._call(each) for each in calls if type(each) is dict]):
                    message["tool_calls"] = calls
                if "follows_notes" in record["metadata"]:
                    _drop_signed_thinking(message)
                mark(message, record["metadata"].get("model", ""))
        if content or self.unanswered:
            self.messages.append(message)
            self._answered = len(self.messages)
            for _, result in self.unanswered:
                self.messages.append(result)

    def _call(self, stored: dict[str, Any]) -> dict[str, Any]:
        function = stored["function"] if isinstance(stored.get("function"), dict) else {}
        arguments = _object_text(function.get("arguments"))
        # A replacement id is derived from the position, so that the prompt's prefix is the same on every turn.
        given = stored.get("id")
        usable = isinstance(given, str) and given and given.isascii() and given not in self.call_ids
        call_id = unique_call_id(given if usable else f"call_{len(self.call_ids)}_repaired", self.call_ids)
        self.unanswered.append((given or "", {"role": "tool", "tool_call_id": call_id, "content": INTERRUPTED}))
        function = {"name": safe_tool_name(function.get("name")), "arguments": arguments}
        return {**stored, "id": call_id, "type": "function", "function": function}

    def _answer(self, call_id: object, content: Any) -> None:
        for at, (given, result) in enumerate(self.unanswered):
            if given == (call_id or ""):
                result["content"] = content
                del self.unanswered[at]
                return

    @property
    def never_answered(self) -> list[Message]:
        """The prompts and results that no reply follows, because their turns failed."""
        return self.messages[self._answered :]


def _drop_signed_thinking(message: Message) -> None:
    """Its signature covers all that was sent before it, and so is void once the turn's notes are gone."""
    blocks = message.pop("thinking_blocks", ())
    if kept := [block for block in blocks if block.get("type") not in ("thinking", "redacted_thinking")]:
        message["thinking_blocks"] = kept


def leave_out(messages: list[Message], inputs: Sequence[Message]) -> None:
    """Take prompts out of `messages`, and empty results, which must still answer their calls."""
    for message in inputs:
        if message["role"] == "tool":
            message["content"] = _WITHHELD
        else:
            messages[:] = [each for each in messages if each is not message]


def estimate_tokens(messages: Sequence[Message]) -> int:
    """An estimate that needs no model's tokenizer."""
    size = 0
    for message in messages:
        content = message["content"]
        if type(content) is str:
            size += len(content) if content.isascii() else len(content.encode(errors="replace"))
        elif content:
            size += sum(len(part.get("text", "")) or _BYTES_PER_IMAGE for part in content)
        if "tool_calls" in message:
            size += sum(len(call["function"]["arguments"]) for call in message["tool_calls"])
    return size // _BYTES_PER_TOKEN + 4 * len(messages)


def note_tokens(notes: str) -> int:
    return len(notes.encode()) // _BYTES_PER_TOKEN


def _parts(content: Any) -> Any:
    if not isinstance(content, list):
        return None if content is None else str(content)
    return [clean_json(part) for part in content if isinstance(part, dict) and isinstance(part.get("text", ""), str)]


def _object_text(arguments: object) -> str:
    try:
        if isinstance(arguments, dict):
            return orjson.dumps(arguments).decode()
        if isinstance(arguments, str) and isinstance(orjson.loads(arguments), dict):
            return arguments
    except (ValueError, TypeError):
        pass
    return "{}"


def state_in(records: Sequence[ChatRecord]) -> dict[str, Any]:
    """The latest of each value that `TurnContext.save_state` stored."""
    saved = [record["metadata"]["state"] for record in records if "state" in record["metadata"]]
    state: dict[str, Any] = copied(
        {key: value for each in saved if isinstance(each, dict) for key, value in each.items()}
    )
    return state


def with_system_prompt(prompt: str, messages: list[Message]) -> list[Message]:
    """A chat's own opening system messages join the prompt, since many servers take only one."""
    opening = [*takewhile(lambda each: each["role"] == "system" and isinstance(each["content"], str), messages)]
    text = "\n\n".join(filter(None, [prompt, *(each["content"] for each in opening)]))
    return [{"role": "system", "content": text}, *messages[len(opening) :]] if text else messages
