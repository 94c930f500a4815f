"""/v1/chat/completions."""

import secrets
from typing import Any

from .._request import Logprobs
from ..text.events import Arguments, CallStart, Content, Event, Reasoning
from .chat import ChatAnswer, plan_answers
from .choices import count_repeated, plan_choices
from .protocol import ChatRequest
from .service import Service
from .writer import Plan


class _Choice:
    """An answer's events as a message, or as its deltas."""

    def __init__(self, answer: ChatAnswer, shows_reasoning: bool) -> None:
        self._answer, self._shows_reasoning = answer, shows_reasoning
        self._calls = 0  # that have been begun
        self._introduced = False

    def take(self, streaming: bool) -> dict[str, Any] | None:
        answer = self._answer
        (tokens, logprobs), events = answer.take_tokens(streaming), answer.take_events()
        reasoning = "".join(event.text for event in events if isinstance(event, Reasoning) and self._shows_reasoning)
        news = {
            "reasoning": reasoning,  # vLLM's and Ollama's name
            "reasoning_content": reasoning,  # DeepSeek's and llama-server's
            "content": "".join(event.text for event in events if isinstance(event, Content)),
            "tool_calls": self._calls_in(events, streaming),
        }
        message: dict[str, Any] = {name: value for name, value in news.items() if value}
        if not self._introduced:
            message = {"role": "assistant", "content": None if news["tool_calls"] else "", **message}
            self._introduced = True
        if not (message or answer.finish_reason or logprobs or (tokens and answer.task.return_token_ids)):
            return None
        described = None if logprobs is None else {"content": self._describe(tokens, logprobs), "refusal": None}
        return {
            "index": answer.index,
            "delta" if streaming else "message": message,
            "logprobs": described,
            "finish_reason": answer.sent_finish_reason,
            **answer.token_id_fields(tokens),
        }

    def _calls_in(self, events: list[Event], streaming: bool) -> list[dict[str, Any]]:
        calls: dict[int, dict[str, Any]] = {}
        for event in events:
            if isinstance(event, CallStart):
                function = {"name": event.name, "arguments": ""}
                calls[self._calls] = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
                self._calls += 1
            elif isinstance(event, Arguments):
                call = calls.setdefault(self._calls - 1, {"function": {"arguments": ""}})
                call["function"]["arguments"] += event.text
        return [{"index": index, **call} if streaming else call for index, call in calls.items()]

    def _describe(self, tokens: list[int], logprobs: list[Logprobs]) -> list[dict[str, Any]]:
        def entry(token: int, logprob: float) -> dict[str, Any]:
            spelled = self._answer.service.tokenizer.shown_bytes(token)
            return {"token": spelled.decode(errors="replace"), "logprob": logprob, "bytes": list(spelled)}

        has_ended = self._answer.sent_finish_reason not in (None, "length")
        if has_ended and tokens and tokens[-1] in self._answer.service.end_tokens:
            tokens = tokens[:-1]
        return [
            entry(token, own.logprob) | {"top_logprobs": [entry(*other) for other in own.top.items()]}
            for token, own in zip(tokens, logprobs, strict=False)
        ]


def plan_chat(service: Service, request: ChatRequest) -> Plan:
    name = service.name_for(request.model)
    answers = plan_answers(service, request, closes_cut_call=True)
    choices = [_Choice(answer, request.shows_reasoning).take for answer in answers]
    chunk_kind = ".chunk" if request.stream else ""
    repeated = count_repeated(service, request, answers[0].task)
    return plan_choices(request, answers, choices, repeated, "chatcmpl", f"chat.completion{chunk_kind}", name)
