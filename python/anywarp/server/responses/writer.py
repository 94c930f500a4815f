"""An answer as a response with its output items, or as the events that build it."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..answer import Answer
from ..blocks import Block, BlockWriter
from ..chat import ChatAnswer
from ..errors import ApiError, to_json, with_member
from ..translation import pack_reasoning
from ..writer import Usage, stream_event
from .store import Stored
from .tools import Callee, CustomInput

_ERROR_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


def response_id_of(item_id: str) -> str:
    """An item's id is its kind, its response's key and its index."""
    return "resp_" + item_id[:100].partition("_")[2].partition("_")[0]


class Envelope:
    """The response around the output, and the events that are about all of it."""

    def __init__(self, settings: bytes) -> None:
        """`settings` is a JSON object: what the response repeats of its request."""
        self.key = secrets.token_hex(16)
        self.id = f"resp_{self.key}"
        self._settings = settings
        self._events = 0

    def response(self, status: str, **members: object) -> bytes:
        empty: dict[str, object] = {"output": [], "usage": None, "error": None, "incomplete_details": None}
        return b"%b,%b" % (to_json({"id": self.id, "status": status} | empty | members)[:-1], self._settings[1:])

    def event(self, kind: str, response: bytes = b"", **members: object) -> bytes:
        text = to_json({"type": kind, "sequence_number": self._events, **members})
        self._events += 1
        return stream_event(with_member(text, "response", response) if response else text, kind)

    def beginning(self) -> bytes:
        return b"" if self._events else self.event("response.created", self.response("in_progress")) + self.progress()

    def progress(self) -> bytes:
        return self.event("response.in_progress", self.response("in_progress"))

    def failure(self, error: ApiError) -> bytes:
        """OpenAI's client raises on the first event's `error`, and Codex reads the code in the second."""
        is_too_long = error.code == "context_length_exceeded"
        code = error.code if is_too_long else _ERROR_CODES.get(error.status, "server_error")
        told = {"code": code, "message": str(error)}
        return (
            self.beginning()
            + self.event("error", b"", **told, param=error.param, **error.body())
            + self.event("response.failed", self.response("failed", error=told))
        )


class ResponseWriter(BlockWriter):
    keep: Callable[[str, Stored], None]  # the server sets it. The history that it gets is this turn's alone

    def __init__(
        self,
        answer: ChatAnswer,
        envelope: Envelope,
        callees: Mapping[str, Callee],
        packs_reasoning: bool,
        stored_input: bytes | None,
    ) -> None:
        """Without `stored_input`, which is the JSON of the request's items, nothing is stored."""
        super().__init__(answer)
        self._envelope, self._callees = envelope, callees
        self._packs_reasoning, self._stored_input = packs_reasoning, stored_input
        self._output: list[dict[str, Any]] = []  # the items that are done
        self._custom: CustomInput | None = None  # while the block in hand calls a custom tool

    def whole(self) -> Iterator[bytes]:
        super().news(self._answer)
        yield self._finish()[1]

    def news(self, answer: Answer) -> bytes:
        return self._envelope.beginning() + super().news(answer)

    def keep_alive(self) -> bytes:
        return self._envelope.progress()

    def ending(self) -> bytes:
        status, response = self._finish()
        return self._envelope.event(f"response.{status}", response)

    def failure(self, error: ApiError) -> bytes:
        return self._envelope.failure(error)

    def _finish(self) -> tuple[str, bytes]:
        """The status and the response. It is stored before it is sent, because the next request may follow at once."""
        counts, is_cut = Usage.of([self._answer]), self._answer.finish_reason == "length"
        usage = {
            "input_tokens": counts.prompt,
            "input_tokens_details": {"cached_tokens": counts.cached, "cache_write_tokens": 0},
            "output_tokens": counts.output,
            "output_tokens_details": {"reasoning_tokens": counts.reasoning},
            "total_tokens": counts.prompt + counts.output,
        }
        status = "incomplete" if is_cut else "completed"
        end = {"incomplete_details": {"reason": "max_output_tokens"}} if is_cut else {"completed_at": int(time.time())}
        response = self._envelope.response(status, output=self._output, usage=usage, **end)
        if self._stored_input:
            self.keep(self._envelope.id, Stored((self._stored_input, to_json(self._output)), response))
        return status, response

    def _started(self, block: Block) -> bytes:
        self._custom = CustomInput() if self._callee(block).is_custom else None
        item = self._item(block, "in_progress", None)
        events = self._envelope.event("response.output_item.added", output_index=block.index, item=item)
        return (
            events if block.is_call else events + self._about(block, "content_part.added", part=self._part(block, ""))
        )

    def _grown(self, block: Block, text: str) -> bytes:
        return self._delta(block, self._custom.feed(text) if self._custom else text)

    def _stopped(self, block: Block) -> bytes:
        text, rest = self._custom.finish(block.text) if self._custom else (block.text, "")
        events = self._delta(block, rest)
        subject, member = self._subject(block)
        events += self._about(block, f"{subject}.done", **{member: text})
        if not block.is_call:
            events += self._about(block, "content_part.done", part=self._part(block, text))
        self._output.append(item := self._item(block, "incomplete" if block.is_cut else "completed", text))
        return events + self._envelope.event("response.output_item.done", output_index=block.index, item=item)

    def _delta(self, block: Block, text: str) -> bytes:
        return self._about(block, f"{self._subject(block)[0]}.delta", delta=text) if text else b""

    def _subject(self, block: Block) -> tuple[str, str]:
        """What the block's text is called in the types of events, and in their members."""
        if not block.is_call:
            return "reasoning_text" if block.is_reasoning else "output_text", "text"
        return ("custom_tool_call_input", "input") if self._custom else ("function_call_arguments", "arguments")

    def _about(self, block: Block, kind: str, **members: object) -> bytes:
        members |= {"item_id": self._id(block), "output_index": block.index}
        if not block.is_call:
            members["content_index"] = 0
        if kind.startswith("output_text"):
            members["logprobs"] = []
        if kind == "function_call_arguments.done":
            members["name"] = self._callee(block).name
        return self._envelope.event(f"response.{kind}", b"", **members)

    def _callee(self, block: Block) -> Callee:
        return self._callees.get(block.name, Callee(block.name))

    def _id(self, block: Block) -> str:
        kind = "rs" if block.is_reasoning else "msg" if block.is_text else "ctc" if self._custom else "fc"
        return f"{kind}_{self._envelope.key}_{block.index}"

    def _part(self, block: Block, text: str) -> dict[str, Any]:
        if block.is_reasoning:
            return {"type": "reasoning_text", "text": text}
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}

    def _item(self, block: Block, status: str, text: str | None) -> dict[str, Any]:
        """`text` is None at its start."""
        item: dict[str, Any] = {"id": self._id(block), "status": status}
        if block.is_call:
            callee = self._callee(block)
            item |= {"call_id": f"call_{self._envelope.key[:24]}{block.index}", "name": callee.name}
            item |= {"namespace": callee.namespace} if callee.namespace else {}
            kind = "custom_tool_call" if self._custom else "function_call"
            return item | {"type": kind, self._subject(block)[1]: text or ""}
        item["content"] = [] if text is None else [self._part(block, text)]
        if block.is_text:
            return item | {"type": "message", "role": "assistant"}
        if text and self._packs_reasoning:
            item["encrypted_content"] = pack_reasoning(text)
        return item | {"type": "reasoning", "summary": []}
