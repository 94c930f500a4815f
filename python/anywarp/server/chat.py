"""From a chat to its answers. Every protocol with messages is translated into a ChatRequest, and planned here."""

import contextlib
import dataclasses
import heapq
import time
from collections.abc import Container
from typing import Any

from ..errors import InvalidArgumentError
from ..stream import Piece
from ..text import grammar
from ..text.answer_parser import AnswerParser
from ..text.control_tokens import ChatPrompt
from ..text.events import Arguments
from ..text.formats import CallSyntax
from ..text.messages import text_of
from ..text.reasoning import Phase
from ..text.schemas import Schema
from ..text.tool_calls import Tools
from . import budget, limits
from .answer import Answer, Task
from .errors import ApiError
from .masks import Constraint
from .prompts import answer_rule, chat_ids, check_chat_fits, constrain, render_chat, sampling_of
from .protocol import AllowedToolsChoice, ChatRequest, Function, Tool
from .service import Service

_LARGEST_TOOLS = 16


class ChatAnswer(Answer):
    def __init__(self, service: Service, task: Task, index: int, tools: Tools | None, closes_cut_call: bool) -> None:
        super().__init__(service, task, index, variant=index)
        assert task.thinking
        self._parser = AnswerParser(*task.thinking, tools)
        self._closes_cut_call = closes_cut_call

    @property
    def has_cut_call(self) -> bool:
        return self._parser.has_cut_call

    def absorb(self, piece: Piece) -> str | None:
        parser, was_thinking = self._parser, self._parser.is_thinking
        self.add(parser.feed(piece.text))
        self.reasoning_tokens += was_thinking or parser.is_thinking
        if piece.finish_reason:
            last = parser.flush(is_cut=piece.finish_reason != "stop" or bool(self.met_stop_string))
            while parser.has_cut_call and not self._closes_cut_call and last and isinstance(last[-1], Arguments):
                last.pop()
            self.add(last)
        if parser.done or (piece.finish_reason == "stop" and parser.has_whole_calls):
            return "tool_calls"
        return piece.finish_reason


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


def _rules_of(syntax: CallSyntax, tools: list[Function]) -> dict[str, grammar.ArgumentsRule]:
    rules, size = {}, 0
    named: dict[str, str] = {}  # which tools share
    for tool in tools:
        rule = rules[tool.name] = grammar.arguments_rule(syntax, _schema_of(tool), not tool.strict)
        size += len(rule.lark) + sum(len(text) for name, text in rule.named.items() if name not in named)
        named |= rule.named
        budget.check_grammar_size(size)
    return rules


def _compile_largest(service: Service, wanted: grammar.Grammar) -> None:
    """Many tools get more than a step's time. One that is too slow alone is refused without spending all of that."""
    if len(wanted.tools) * limits.GRAMMAR_SECONDS_PER_TOOL > limits.STEP_SECONDS:
        largest = dict(heapq.nlargest(_LARGEST_TOOLS, wanted.tools.items(), lambda tool: tool[1].size))
        with contextlib.suppress(InvalidArgumentError):
            service.constraint(dataclasses.replace(wanted, tools=largest).lark(), len(largest))


def _constrain(service: Service, request: ChatRequest, wanted: grammar.Grammar, tools: list[Function]) -> Constraint:
    """May loosen the tools' rules in `wanted`. Compiling is slow, so tools are tried one by one only if all fail."""
    rules = dict(wanted.tools)
    if not service.is_retry:
        _compile_largest(service, wanted)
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


def chat_prompt(
    service: Service, request: ChatRequest, unlisted: Container[str] = (), must_fit: bool = True
) -> ChatPrompt:
    """Tools in `unlisted` may be called, but the messages define them, so the template is not given them."""
    offered = request.tools if _chosen_tools(request)[0] else []
    return render_chat(
        service, request, [tool for tool in offered if tool.function.name not in unlisted] or offered, must_fit
    )


def plan_answers(
    service: Service, request: ChatRequest, unlisted: Container[str] = (), closes_cut_call: bool = False
) -> list[ChatAnswer]:
    """Agents run any call whose arguments parse, even half a command. So a cut one stays open unless asked."""
    if request.top_logprobs and not request.logprobs:
        raise ApiError(400, "top_logprobs needs logprobs to be true.", "top_logprobs")
    limit = request.max_completion_tokens or request.max_tokens
    sampling = sampling_of(service, request, limit, request.top_logprobs if request.logprobs else None)
    tools, must_call = _chosen_tools(request)
    traits, continued = service.style.traits, request.continue_final_message
    syntax = traits.format.calls
    check_chat_fits(service, request)
    with service.within(budget.SCHEMAS):  # before the rendering, so that a refusal does not wait for that
        rule = answer_rule(request)
        is_enforced = rule or must_call or 0 < len(tools) < len(request.tools) or any(tool.strict for tool in tools)
        if is_enforced and continued:
            message = "A format holds for a whole message, so it cannot be continued."
            raise ApiError(400, message, "continue_final_message")
        rules = _rules_of(syntax, tools) if is_enforced else {}
        parameters = {tool.name: Schema(tool.parameters).parameters() for tool in tools}
    text = chat_prompt(service, request, unlisted)
    prompt, tiles = chat_ids(service, request, text)
    turn = text_of(request.messages[-1].for_template()) if continued else text.guarded
    phase = Phase.after(turn, continued, traits.marks)

    single_call = not request.parallel_tool_calls or isinstance(request.tool_choice, Tool)
    constraint = None
    if is_enforced:
        if phase is Phase.UNDECIDED and not traits.thinks:
            phase = Phase.ANSWERING
        wanted = grammar.Grammar(phase, rule, rules, syntax, must_call, single_call, traits.marks)
        with service.within(budget.SCHEMAS):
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
        tiles=tiles,
    )
    callable_tools = Tools(syntax, parameters, single_call, exact=constraint is not None) if tools else None
    return [ChatAnswer(service, task, index, callable_tools, closes_cut_call) for index in range(request.n)]
