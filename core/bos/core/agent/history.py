"""One turn's hold on a chat: each step is stored as it happens."""

import json
from datetime import UTC, datetime
from typing import Any

from bos.core.agent.assembly import Assembly, estimate_tokens, leave_out, note_tokens, state_in
from bos.core.agent.prompts import Prompt
from bos.core.contexts import TurnContext
from bos.core.contract import ChatRecord
from bos.core.errors import BosError
from bos.core.llm import LLMResponse, Message
from bos.core.models.provenance import mark
from bos.core.secrets import Secrets
from bos.core.text import clean_json

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_NO_IMAGE = {"type": "text", "text": "[An image is left out here.]"}
_MAX_RESUMES = 3
_NOT_RUN = "Error: the turn was interrupted, and the call was not run."


class History:
    """Writes to the store, and to `context.messages`, the working copy that the model is sent."""

    def __init__(self, context: TurnContext) -> None:
        self._context = context
        self._store = context.services.chat_store
        self._revision = 1
        self._is_resumed = False
        self._steered: set[object] = set()
        self._stored_requests = 0
        self._unanswered: list[tuple[str, Message]] = []
        self._never_answered: list[Message] = []
        self._next_reply_metadata: dict[str, Any] = {}
        self.prompt: Message | None = None
        self.call_ids: set[str] = set()

    async def load(self) -> None:
        context = self._context
        records = context.earlier_records = await self._store.read(context.chat_id)
        self._is_resumed = bool(records) and records[-1]["turn_id"] == context.turn_id
        if records and isinstance(last := records[-1]["metadata"].get("chat_revision"), int):
            self._revision = last if self._is_resumed else last + 1
        assembly = self._use(Assembly(records, context.spec, context.turn_id))
        self.call_ids, self._unanswered = assembly.call_ids, assembly.unanswered
        context.state = state_in(records)
        context.store_state = lambda state: self._append_note(state=state)
        await self._close_calls()

    def stored_answer(self) -> str | None:
        """The answer, if this turn, or one that its message steered, already has one."""
        context = self._context
        if not context.is_repeatable:
            return None
        own = {
            r["turn_id"]
            for r in context.earlier_records
            if context.turn_id in (r["turn_id"], r["metadata"].get("steers"))
        }
        messages = (
            [record["llm_message"] for record in context.earlier_records if record["turn_id"] in own] if own else []
        )
        answers = [each for each in messages if each["role"] == "assistant" and not each.get("tool_calls")]
        return str(answers[-1]["content"]) if answers else None

    async def begin(self) -> None:
        """Store the prompt; or, in a turn that was cut off, take up the one that is there."""
        context = self._context
        own = (
            [record for record in context.earlier_records if record["turn_id"] == context.turn_id]
            if self._is_resumed
            else []
        )
        if not any(record["llm_message"]["role"] == "user" and not record["is_summary"] for record in own):
            await self.add_prompt()
            return
        # A turn that takes the process down must not do so at every start.
        if sum("resumed" in record["metadata"] for record in own) >= _MAX_RESUMES:
            raise BosError(
                f"This turn was cut off {_MAX_RESUMES + 1} times, so it is given up. Send the message again."
            )
        await self._append_note(resumed=True)
        self._steered = {record["metadata"].get("steers") for record in own}
        self._never_answered = []
        self.prompt = next(message for message in reversed(context.messages) if message["role"] == "user")

    async def add_steering(self, message_id: str, prompt: Prompt) -> None:
        self._context.is_steered = True
        if message_id not in self._steered:
            await self._append({"role": "user", "content": clean_json(prompt)}, steers=message_id)
            self._context.messages.append(message := {"role": "user", "content": clean_json(prompt)})
            self._context.tokens += estimate_tokens([message])

    def _use(self, assembly: Assembly) -> Assembly:
        context = self._context
        context.messages, context.tokens = (
            assembly.messages,
            estimate_tokens(assembly.messages) + note_tokens(context.notes),
        )
        self._never_answered, self._next_reply_metadata = assembly.never_answered, {}
        return assembly

    async def close(self) -> None:
        """Store a result for each call that has none, and what was spent since the last record."""
        self._context.store_state = None
        await self._close_calls()
        if self._stored_requests < len(self._context.spending.requests):
            await self._append_note()

    def lighten(self) -> bool:
        """After a refusal, leave out what earlier turns added and may be its cause. False if there is nothing."""
        messages, suspects = self._context.messages, []
        if self._never_answered:
            leave_out(messages, self._never_answered)
            self._never_answered, self._next_reply_metadata = [], {"left_out_input": True}
            suspects.append("the input of an earlier turn that failed")
        with_images = [each for each in messages if each is not self.prompt and _has_image(each)]
        for message in with_images:
            message["content"] = [_NO_IMAGE if part.get("type") == "image_url" else part for part in message["content"]]
        if with_images:
            suspects.append("earlier images")
        if suspects:
            self._context.emit("notice", f"The request was refused. Trying again without {' or '.join(suspects)}.")
        return bool(suspects)

    async def add_summary(self, summary: str) -> None:
        """The context becomes the summary, and then this turn's prompt again if it has been added."""
        record = await self._append({"role": "user", "content": summary}, True)
        self._use(Assembly([record], self._context.spec))
        if self.prompt:
            await self.add_prompt(repeated=True)

    async def add_prompt(self, **metadata: Any) -> None:
        context = self._context
        self.prompt = {"role": "user", "content": clean_json(context.prompt)}
        await self._append(clean_json(self.prompt), **{**clean_json(context.metadata), **metadata})
        context.messages.append(self.prompt)
        context.tokens += estimate_tokens([self.prompt])

    async def add_reply(self, response: LLMResponse) -> None:
        message: Message = {"role": "assistant", "content": response.content or None}
        if response.reasoning_content is not None:
            message["reasoning_content"] = response.reasoning_content
        if response.thinking_blocks:
            message["thinking_blocks"] = response.thinking_blocks
        if response.tool_calls:
            message["tool_calls"] = [
                {
                    **call.metadata,
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": _ENCODER.encode(call.arguments)},
                }
                for call in response.tool_calls
            ]
        noted = {"follows_notes": True} if self._context.notes and response.thinking_blocks else {}
        await self._append(clean_json(message), model=response.model, **self._next_reply_metadata, **noted)
        self._never_answered, self._next_reply_metadata = [], {}
        mark(message, response.model or "")
        # Results keep the order of the calls, whichever ends first, as they do when the chat is read again.
        self._unanswered = [
            (call.id, {"role": "tool", "tool_call_id": call.id, "content": _NOT_RUN}) for call in response.tool_calls
        ]
        self._context.messages += [message, *(result for _, result in self._unanswered)]
        self._context.tokens += estimate_tokens([message])

    def if_interrupted(self, call_id: str, text: str) -> None:
        """Set the result that the call gets if the turn ends before it does."""
        next(result for given, result in self._unanswered if given == call_id)["content"] = text

    async def add_result(self, call_id: str, text: str) -> None:
        at = next(at for at, (given, _) in enumerate(self._unanswered) if given == call_id)
        result = self._unanswered.pop(at)[1]
        result["content"] = text
        self._context.tokens += estimate_tokens([result])
        await self._append({**result, "tool_call_id": call_id})

    async def _close_calls(self) -> None:
        while self._unanswered:
            call_id, result = self._unanswered[0]
            await self.add_result(call_id, result["content"])

    async def _append_note(self, **metadata: Any) -> None:
        """A record that is all metadata. No model sees it."""
        await self._append({"role": "system", "content": ""}, **metadata)

    async def _append(self, message: Message, is_summary: bool = False, /, **metadata: Any) -> ChatRecord:
        context = self._context
        if requests := context.spending.requests[self._stored_requests :]:
            self._stored_requests += len(requests)
            metadata["spent"] = [request._asdict() for request in requests]
        _redact(message, context.services.secrets)
        record: ChatRecord = {
            "llm_message": message,
            "created_at": datetime.now(UTC).isoformat(),
            "turn_id": context.turn_id,
            "is_summary": is_summary,
            "metadata": {**metadata, "chat_revision": self._revision, "agent": context.agent_name},
        }
        await self._store.append(context.chat_id, [record])
        return record


def _redact(message: Message, secrets: Secrets) -> None:
    """Only what people and models wrote: an image or a signature could match a token's shape by chance."""
    content = message["content"]
    for holder, key in [
        (message, "content"),
        (message, "reasoning_content"),
        *((part, "text") for part in (content if isinstance(content, list) else ())),
        *((call["function"], "arguments") for call in message.get("tool_calls", ())),
    ]:
        if isinstance(text := holder.get(key), str) and (redacted := secrets.redact(text)) != text:
            holder[key] = redacted
            message.pop("thinking_blocks", None)  # signed, so it cannot be redacted, and it may hold the secret too


def _has_image(message: Message) -> bool:
    return isinstance(message["content"], list) and any(part.get("type") == "image_url" for part in message["content"])
