"""An answer as Anthropic's message, or as the events that build it."""

import secrets
from collections.abc import Iterator
from typing import Any

from ..answer import Answer
from ..blocks import Block, BlockWriter
from ..chat import ChatAnswer
from ..errors import ApiError, to_json, with_member
from ..translation import pack_reasoning
from ..writer import Usage, stream_event


def _event(kind: str, **members: object) -> bytes:
    return stream_event(to_json({"type": kind, **members}), kind)


class MessageWriter(BlockWriter):
    def __init__(self, answer: ChatAnswer, model: str, shows_thinking: bool) -> None:
        super().__init__(answer)
        self._key = secrets.token_hex(12)
        self._head = {"id": f"msg_{self._key}", "type": "message", "role": "assistant", "model": model}
        self._shows_thinking = shows_thinking
        self._has_begun = False

    def whole(self) -> Iterator[bytes]:
        super().news(self._answer)
        content = b"[%b]" % b",".join(map(self._whole_block, self._blocks))
        yield with_member(to_json(self._head | self._stop() | {"usage": self._usage()}), "content", content)

    def news(self, answer: Answer) -> bytes:
        """The first event has the count of cached tokens, which comes with the first token."""
        return self._beginning() + super().news(answer) if answer.tokens or answer.finish_reason else b""

    def keep_alive(self) -> bytes:
        return self._beginning() + _event("ping")

    def ending(self) -> bytes:
        return _event("message_delta", delta=self._stop(), usage=self._usage()) + _event("message_stop")

    def failure(self, error: ApiError) -> bytes:
        return stream_event(to_json(error.anthropic_body()), "error")

    def _beginning(self) -> bytes:
        if self._has_begun:
            return b""
        self._has_begun = True
        usage = self._usage() | {"output_tokens": 0, "output_tokens_details": None}
        empty: dict[str, object] = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        return _event("message_start", message=self._head | empty)

    def _started(self, block: Block) -> bytes:
        content: dict[str, Any]
        if block.is_reasoning:
            content = {"type": "thinking", "thinking": "", "signature": ""}
        else:
            content = {"type": "text", "text": ""} if block.is_text else self._call(block) | {"input": {}}
        return _event("content_block_start", index=block.index, content_block=content)

    def _grown(self, block: Block, text: str) -> bytes:
        if block.is_reasoning:
            return self._delta(block, "thinking_delta", thinking=text) if self._shows_thinking else b""
        if block.is_text:
            return self._delta(block, "text_delta", text=text)
        return self._delta(block, "input_json_delta", partial_json=text)

    def _stopped(self, block: Block) -> bytes:
        signed = self._delta(block, "signature_delta", signature=self._signature(block)) if block.is_reasoning else b""
        return signed + _event("content_block_stop", index=block.index)

    def _delta(self, block: Block, kind: str, **members: str) -> bytes:
        return _event("content_block_delta", index=block.index, delta={"type": kind, **members})

    def _whole_block(self, block: Block) -> bytes:
        if block.is_reasoning:
            shown = block.text if self._shows_thinking else ""
            return to_json({"type": "thinking", "thinking": shown, "signature": self._signature(block)})
        if block.is_text:
            return to_json({"type": "text", "text": block.text})
        # The arguments go in as the model wrote them: no number is rounded, and no depth is too great.
        return with_member(to_json(self._call(block)), "input", b"{}" if block.is_cut else block.text.encode())

    def _call(self, block: Block) -> dict[str, Any]:
        return {"type": "tool_use", "id": f"toolu_{self._key}{block.index}", "name": block.name}

    def _signature(self, block: Block) -> str:
        """Thinking that is not shown travels here, so that the next turn's prompt has it."""
        return pack_reasoning("" if self._shows_thinking else block.text)

    def _stop(self) -> dict[str, str | None]:
        answer = self._answer
        if answer.finish_reason == "tool_calls":
            return {"stop_reason": "tool_use", "stop_sequence": None}
        if answer.finish_reason == "length":
            has_all = len(answer.tokens) >= answer.task.sampling["max_tokens"]
            return {"stop_reason": "max_tokens" if has_all else "model_context_window_exceeded", "stop_sequence": None}
        met = answer.met_stop_string
        return {"stop_reason": "stop_sequence" if met else "end_turn", "stop_sequence": met or None}

    def _usage(self) -> dict[str, Any]:
        usage = Usage.of([self._answer])
        return {
            "input_tokens": usage.prompt - usage.cached,  # clients add the three together
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
        }
