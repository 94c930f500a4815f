"""/v1/chat/completions."""

import contextlib
import dataclasses
import secrets
import time
from typing import Any

from .._request import Logprobs
from ..errors import InvalidArgumentError
from ..stream import Piece
from ..text import grammar
from ..text.answer_parser import AnswerParser
from ..text.events import CallStart, Content, Event, Reasoning
from ..text.messages import text_of
from ..text.reasoning import Phase
from ..text.schemas import Schema
from ..text.tool_calls import Tools
from . import budget, limits
from .answer import Answer, Plan, Task
from .errors import ApiError
from .masks import Constraint
from .prompts import answer_rule, constrain, prompt_ids, render_chat, sampling_of
from .protocol import AllowedToolsChoice, ChatRequest, Function, Tool
from .service import Service


class ChatAnswer(Answer):
    """Sends an answer's events in OpenAI's shapes."""

    def __init__(self, service: Service, task: Task, index: int, tools: Tools | None, shows_reasoning: bool) -> None:
        super().__init__(service, task, index, variant=index)
        assert task.thinking
        self._parser = AnswerParser(*task.thinking, tools)
        self._shows_reasoning = shows_reasoning
        self._reasoning: list[str] = []  # unsent, as are the content and the arguments
        self._content: list[str] = []
        self._arguments: dict[int, list[str]] = {}  # by the call's index
        self._names: list[str] = []
        self._calls_sent = 0
        self._introduced = False

    def absorb(self, piece: Piece) -> str | None:
        parser, was_thinking = self._parser, self._parser.is_thinking
        self._add(parser.feed(piece.text))
        self.reasoning_tokens += was_thinking or parser.is_thinking
        if piece.finish_reason:
            self._add(parser.flush(is_cut=piece.finish_reason != "stop" or self.met_stop_string))
        if parser.done or (piece.finish_reason == "stop" and parser.has_whole_calls):
            return "tool_calls"
        return piece.finish_reason

    def take_choice(self, streaming: bool) -> dict[str, Any] | None:
        tokens, logprobs = self.take_tokens(streaming)
        news = {
            "reasoning_content": "".join(self._reasoning),
            "content": "".join(self._content),
            "tool_calls": self._take_calls(streaming),
        }
        self._reasoning, self._content = [], []
        message: dict[str, Any] = {name: value for name, value in news.items() if value}
        if not self._introduced:
            message = {"role": "assistant", "content": None if news["tool_calls"] else "", **message}
            self._introduced = True
        if not (message or self.finish_reason or logprobs or (tokens and self.task.return_token_ids)):
            return None
        return {
            "index": self.index,
            "delta" if streaming else "message": message,
            "logprobs": {"content": self._describe(tokens, logprobs), "refusal": None}
            if logprobs is not None
            else None,
            "finish_reason": self.sent_finish_reason,
            **self.token_id_fields(tokens),
        }

    def _add(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Reasoning):
                self._reasoning += [event.text] if self._shows_reasoning else []
            elif isinstance(event, Content):
                self._content.append(event.text)
            elif isinstance(event, CallStart):
                self._names.append(event.name)
            else:
                self._arguments.setdefault(len(self._names) - 1, []).append(event.text)

    def _take_calls(self, streaming: bool) -> list[dict[str, Any]]:
        entries = []
        for index, parts in self._arguments.items():
            entry: dict[str, Any] = {"index": index} if streaming else {}
            function = {"arguments": "".join(parts)}
            if index == self._calls_sent:
                self._calls_sent += 1
                entry |= {"id": f"call_{secrets.token_hex(12)}", "type": "function"}
                function = {"name": self._names[index], **function}
            entries.append(entry | {"function": function})
        self._arguments = {}
        return entries

    def _describe(self, tokens: list[int], logprobs: list[Logprobs]) -> list[dict[str, Any]]:
        def entry(token: int, logprob: float) -> dict[str, Any]:
            spelled = self.service.tokenizer.shown_bytes(token)
            return {"token": spelled.decode(errors="replace"), "logprob": logprob, "bytes": list(spelled)}

        if self.sent_finish_reason not in (None, "length") and tokens and tokens[-1] in self.service.end_tokens:
            tokens = tokens[:-1]
        return [
            entry(token, own.logprob) | {"top_logprobs": [entry(*other) for other in own.top.items()]}
            for token, own in zip(tokens, logprobs, strict=False)
        ]


def _chosen_tools(request: ChatRequest) -> tuple[list[Function], bool]:
    """The tools that the answer may call, and whether it must."""
    offered = {tool.function.name: tool.function for tool in request.tools}
    if len(offered) < len(request.tools):
        raise ApiError(400, "Two tools have the same name. Give each its own.", "tools")
    choice = request.tool_choice
    if choice == "none":
        return [], False
    if isinstance(choice, AllowedToolsChoice):
        named, must = choice.allowed_tools.tools, choice.allowed_tools.mode == "required"
    else:
        named, must = [choice] if isinstance(choice, Tool) else request.tools, choice != "auto"
    if must and not named:
        raise ApiError(400, "tool_choice requires a call, but there are no tools. List some.", "tool_choice")
    for tool in named:
        if tool.function.name not in offered:
            raise ApiError(400, f"tool_choice names {tool.function.name}, which is not among the tools.", "tool_choice")
    return [offered[tool.function.name] for tool in named], must


def _schema_of(tool: Function) -> dict[str, Any]:
    return {"type": "object", **(tool.parameters or {"properties": {}, "additionalProperties": False})}


def _tried(service: Service, tool: Function, exact: grammar.ArgumentsRule, deadline: float) -> grammar.ArgumentsRule:
    """For a tool without `strict`: as much of its schema as can be enforced. `deadline` is in CPU time."""
    syntax = service.style.traits.format.calls

    def compiles(rule: grammar.ArgumentsRule) -> bool:
        with contextlib.suppress(InvalidArgumentError):
            alone = grammar.Grammar(Phase.ANSWERING, None, {tool.name: rule}, syntax, must_call=True)
            service.constraint(alone.lark(), 1)
            return True
        return False

    has_time = time.process_time() < deadline
    if has_time and compiles(exact):
        return exact
    loosened = grammar.arguments_rule(syntax, grammar.loosened(_schema_of(tool)), lenient=True)
    return loosened if not has_time or compiles(loosened) else grammar.arguments_rule(syntax, {"type": "object"})


def _constrain(service: Service, request: ChatRequest, wanted: grammar.Grammar, tools: list[Function]) -> Constraint:
    """Sets the tools' rules in `wanted`. Compiling is slow, so tools are tried one by one only if all fail."""
    rules = {tool.name: grammar.arguments_rule(wanted.syntax, _schema_of(tool), not tool.strict) for tool in tools}
    wanted.tools = rules
    if not (loose := [tool for tool in tools if not tool.strict]):
        return constrain(service, request, wanted)
    if not service.is_retry:
        with contextlib.suppress(InvalidArgumentError):
            return constrain(service, request, wanted)
    # A fault that no loosening can mend is refused here, before the slow part.
    any_object = grammar.arguments_rule(wanted.syntax, {"type": "object"})
    wanted.tools = loosest = rules | {tool.name: any_object for tool in loose}
    last_resort = constrain(service, request, wanted)
    if service.is_retry:
        return last_resort

    service.allow_retry()
    deadline = time.process_time() + limits.TRYING_SECONDS
    wanted.tools = rules | {tool.name: _tried(service, tool, rules[tool.name], deadline) for tool in loose}
    with contextlib.suppress(InvalidArgumentError):
        return constrain(service, request, wanted)
    wanted.tools = loosest
    return last_resort


def plan_chat(service: Service, request: ChatRequest) -> Plan:
    name = service.name_for(request.model)
    if request.top_logprobs and not request.logprobs:
        raise ApiError(400, "top_logprobs needs logprobs to be true.", "top_logprobs")
    limit = request.max_completion_tokens or request.max_tokens
    sampling = sampling_of(service, request, limit, request.top_logprobs if request.logprobs else None)
    tools, must_call = _chosen_tools(request)
    with service.within(budget.SCHEMAS):  # before the rendering, so that a refusal does not wait for that
        parameters = {tool.name: Schema(tool.parameters).parameters() for tool in tools}
    text = render_chat(service, request, request.tools if tools else [])
    prompt = prompt_ids(service, request, text, request.add_special_tokens)
    traits, continued = service.style.traits, request.continue_final_message
    turn = text_of(request.messages[-1].for_template()) if continued else text.guarded
    phase, syntax = Phase.after(turn, continued, traits.marks), traits.format.calls

    single_call = not request.parallel_tool_calls or isinstance(request.tool_choice, Tool)
    with service.within(budget.SCHEMAS):
        rule, constraint = answer_rule(request), None
        if rule or must_call or 0 < len(tools) < len(request.tools) or any(tool.strict for tool in tools):
            if continued:
                message = "A format holds for a whole message, so it cannot be continued."
                raise ApiError(400, message, "continue_final_message")
            if phase is Phase.UNDECIDED and not traits.thinks:
                phase = Phase.ANSWERING
            wanted = grammar.Grammar(phase, rule, {}, syntax, must_call, single_call, traits.marks)
            constraint = _constrain(service, request, wanted, tools)
            parameters = {key: dataclasses.replace(p, quoted=wanted.tools[key].quoted) for key, p in parameters.items()}
    task = Task(
        prompt,
        sampling,
        constraint,
        continues_text=continued or constraint is not None,  # a grammar sees every space
        shown=service.markers if request.skip_special_tokens else range(service.model.vocab_size),
        return_token_ids=request.return_token_ids,
        thinking=(phase, traits.marks),
    )
    callable_tools = Tools(syntax, parameters, single_call, exact=constraint is not None) if tools else None
    answers: list[Answer] = [
        ChatAnswer(service, task, index, callable_tools, request.shows_reasoning) for index in range(request.n)
    ]
    return Plan(answers, name, "chatcmpl", "chat.completion", "chat.completion.chunk")
