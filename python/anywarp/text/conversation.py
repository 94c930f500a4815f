"""From a chat to its prompt, whatever the model's template knows of system messages, turns and tools."""

import contextlib
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import InvalidArgumentError
from . import history
from .channels import Channels
from .control_tokens import ChatPrompt, Guard
from .formats.results import in_call_order
from .messages import Message, as_json, normalise, text_of
from .reasoning import USUAL_MARKS
from .schemas import properties_of
from .template import ChatTemplate, check_variables
from .traits import PROBE_DESCRIPTION, PROBE_TOOL, Traits

_TAG = f"z{secrets.randbelow(10**12)}z"  # marks a place in a prompt. No filter of a template changes it
_END_TAG = f"{_TAG}end"


class _Plan(NamedTuple):
    """One way to give a chat to the template."""

    own_calls: bool  # the template writes calls and results; else we spell them out in plain messages
    own_listing: bool  # the template lists the tools; else we do, in the system message
    repairs: int = 0  # how many of history.REPAIRS are applied


def _with_default_as_text(schema: Any) -> Any:
    """gpt-oss's template joins the default of a choice to a string."""
    is_choice = isinstance(schema, dict) and "default" in schema and ("enum" in schema or "oneOf" in schema)
    return schema | {"default": as_json(schema["default"])} if is_choice else schema


def _completed(tool: Message) -> Message:
    """With what some templates take for granted, such as the optional keys."""
    given = {key: value for key, value in tool.get("function", tool).items() if value is not None}
    parameters = {"type": "object", **given.get("parameters", {})}
    parameters["properties"] = {key: _with_default_as_text(own) for key, own in properties_of(parameters).items()}
    return {"type": "function", "function": {"description": "", **given, "parameters": parameters}}


def _with_reasoning_apart(message: Message) -> Message:
    """LLM.chat gives reasoning between the usual marks, whatever the model's own are, and programs send that back."""
    content, (opener, closer) = message["content"], USUAL_MARKS
    if message["role"] != "assistant" or not isinstance(content, str) or not content.startswith(opener):
        return message
    reasoning, _, answer = content.removeprefix(opener).partition(closer)
    return {"reasoning_content": reasoning.strip()} | message | {"content": answer.lstrip()}


def _with_end_tag(chat: list[Message]) -> list[Message]:
    return [*chat[:-1], chat[-1] | {"content": text_of(chat[-1]) + _END_TAG}]


def _outline(messages: Sequence[Message], with_calls: bool) -> tuple[list[Message], dict[str, int]]:
    """The chat with a short tag in place of each text and each call's name, and the message that each tag is in."""
    tags: dict[str, int] = {}

    def tag(index: int) -> str:
        tags[name := f"{_TAG}{len(tags)}z"] = index
        return name

    def outline(index: int, message: Message) -> Message:
        message = message | ({"content": tag(index)} if text_of(message).strip() else {})
        if with_calls and "tool_calls" in message:
            calls = message["tool_calls"]
            message["tool_calls"] = [call | {"function": {"name": tag(index), "arguments": {}}} for call in calls]
        return message

    return [outline(index, message) for index, message in enumerate(messages)], tags


class ChatStyle:
    """Renders chats with one template."""

    def __init__(self, template: ChatTemplate, defaults: Mapping[str, Any] | None = None) -> None:
        """`defaults` are variables for every chat. A chat's own win."""
        self._template = template
        self._defaults = dict(defaults or {})
        self.traits = Traits(template)

    @property
    def thinking_is_preset(self) -> bool:
        """The defaults say whether to think."""
        return not self._defaults.keys().isdisjoint({"enable_thinking", *self.traits.thinking_variables(True, None)})

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Message] = (),
        variables: Mapping[str, Any] | None = None,
        continued: bool = False,
    ) -> ChatPrompt:
        """If `continued`, the prompt ends where the last message does, for the model to go on with it.

        `tools` are those whose calls will be parsed. A variable of that name is left to the template where we know
        nothing better.
        """
        chat, variables = normalise(messages), self._with_own_switch(check_variables(variables))
        variables = self._with_own_switch(self._defaults | variables)
        if "developer" not in self._template.text:
            chat = [message | {"role": "system"} if message["role"] == "developer" else message for message in chat]
        given = variables.get("tools")
        by_hand = not tools and isinstance(given, list | tuple) and bool(given)
        if by_hand or tools:
            tools = list(tools or given or ())
            variables.pop("tools", None)
        if not all(isinstance(tool, Mapping) for tool in tools):
            raise InvalidArgumentError("Each tool must be like {'type': 'function', 'function': {'name': ...}}.")

        variables |= {"add_generation_prompt": False} if continued else {}

        if "tool_call_id" not in self._template.keywords:
            chat = in_call_order(chat)
        if self.traits.marks != USUAL_MARKS:
            whole = len(chat) - continued
            chat[:whole] = map(_with_reasoning_apart, chat[:whole])
        makers = self.traits.format.tool_variables if tools else {}
        listings = {name: make(tools) for name, make in makers.items() if name in self._template.variables}

        guard = Guard(self._template.control, self._template.keywords, self._template.deleted)
        guarded = [self._guarded(message, guard) for message in chat]
        if continued:
            chat, guarded = _with_end_tag(chat), _with_end_tag(guarded)
        plan, prompt = self._fit(
            guarded, guard.value(tools), variables, {name: guard.text(text) for name, text in listings.items()}, by_hand
        )
        if guard.is_used and not guard.spelled and not self._template.control.is_guarded_in(prompt):
            # No guard was needed. Without them, the template cannot treat any string differently.
            prompt = self._render(plan, chat, tools, listings | variables)
        if continued and _END_TAG not in prompt:
            raise InvalidArgumentError("The model's chat template drops the last message, so it cannot be continued.")
        return ChatPrompt.of(prompt.partition(_END_TAG)[0])

    def _with_own_switch(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Clients send enable_thinking to every model, whatever its template calls that switch."""
        wish = variables.get("enable_thinking")
        return self.traits.thinking_variables(wish, None) | variables if isinstance(wish, bool) else variables

    def _guarded(self, message: Message, guard: Guard) -> Message:
        """An assistant's own reasoning, sent back at the start of its content, keeps its two marks."""
        content, (opener, closer) = message["content"], self.traits.marks
        has_marks = message["role"] == "assistant" and not isinstance(self.traits.marks, Channels)
        if has_marks and isinstance(content, str) and not message.get("reasoning_content"):
            opening = content[: content.index(opener) + len(opener)] if content.lstrip().startswith(opener) else ""
            if opening or self.traits.cuts_reasoning:
                reasoning, closing, answer = content[len(opening) :].partition(closer)
                kept = opening + guard.text(reasoning) + closing + guard.text(answer)
                return dict(guard.value(message | {"content": ""}), content=kept)
        return dict(guard.value(message))

    def _fit(
        self,
        chat: list[Message],
        tools: Sequence[Message],
        variables: dict[str, Any],
        listings: dict[str, str],
        by_hand: bool,
    ) -> tuple[_Plan, str]:
        """The first plan with which the template neither fails nor drops a message, and its prompt.

        `listings` are further variables, made from the tools.
        """
        outline, tags = _outline(chat, with_calls=self.traits.writes_calls or not by_hand)
        failure: InvalidArgumentError | None = None
        ignoring: _Plan | None = None  # one with which the template shows no message at all
        for plan in self._plans(chat, bool(tools), by_hand):
            try:
                sample = self._render(plan, outline, [PROBE_TOOL] if tools else [], variables)
                lost = tags.keys() - set(re.findall(rf"{_TAG}\d+z", sample))
                if tags and len(lost) == len(tags):
                    ignoring = ignoring or plan
                elif lost:
                    raise InvalidArgumentError(
                        f"The model's chat template leaves out message {min(tags[tag] for tag in lost)}, counted from "
                        "0. Merge it into another."
                    )
                elif not tools or PROBE_DESCRIPTION in sample or (by_hand and not self.traits.writes_calls):
                    return plan, self._render(plan, chat, tools, listings | variables)
            except InvalidArgumentError as error:
                failure = failure or error
        if ignoring:  # a template may take its whole prompt from variables
            return ignoring, self._render(ignoring, chat, tools, listings | variables)
        raise failure or InvalidArgumentError("The model's chat template leaves out the tools. Send the chat without.")

    def _plans(self, chat: list[Message], has_tools: bool, by_hand: bool) -> Iterator[_Plan]:
        """The least change first."""
        traits = self.traits
        # Calls in a syntax that we cannot read would teach the model to write them.
        may_be_own = traits.writes_calls or by_hand or not has_tools
        lists = traits.lists_tools or traits.lists_tools_in_message or not traits.writes_calls
        listings = [False] if not has_tools or not may_be_own or not lists else [True, False]
        has_calls = any(message["role"] == "tool" or "tool_calls" in message for message in chat)
        has_later_system = any(message["role"] == "system" for message in chat[1:])
        least = history.REPAIRS.index(history.later_systems_as_users) + 1
        counts = range(least if has_later_system and traits.lacks_system_role else 0, len(history.REPAIRS) + 1)
        for own_calls in [False] if not may_be_own else [True, False] if has_calls else [True]:
            for own_listing in listings:
                yield from (_Plan(own_calls, own_listing, count) for count in counts)

    def _render(self, plan: _Plan, chat: list[Message], tools: Sequence[Message], variables: dict[str, Any]) -> str:
        form = self.traits.format
        if not plan.own_calls:
            chat = history.spelled_out(chat, form.calls)
        if tools and not plan.own_listing:
            chat = history.with_guide(chat, tools, form.calls)
        for repair in history.REPAIRS[: plan.repairs]:
            chat = repair(chat)
        if self.traits.wants_reasoning_in_content:
            chat = list(map(self._with_reasoning_in_content, chat))
        texts: list[str] = []
        chat = [self._with_calls_as_wanted(m, texts) if "tool_calls" in m else m for m in form.history(chat)]
        if not tools or not plan.own_listing:
            prompt = self._template.run(chat, variables)
        elif form.declare_tools and self.traits.lists_tools_in_message:
            prompt = self._template.run(form.declare_tools(chat, tools), variables)
        else:
            prompt = self._run_with_tools(chat, tools, variables)
        return self._with_texts(prompt, texts) if texts else prompt

    def _run_with_tools(self, chat: list[Message], tools: Sequence[Message], variables: dict[str, Any]) -> str:
        with contextlib.suppress(InvalidArgumentError):
            return self._template.run(chat, variables | {"tools": list(tools)})
        return self._template.run(chat, variables | {"tools": list(map(_completed, tools))})

    def _with_reasoning_in_content(self, message: Message) -> Message:
        reasoning, (opener, closer) = message.get("reasoning_content"), self.traits.marks
        if message["role"] != "assistant" or not reasoning:
            return message
        return message | {"content": f"{opener}{reasoning}{closer}{text_of(message)}"}

    def _with_calls_as_wanted(self, message: Message, texts: list[str]) -> Message:
        """Text that the template would drop moves to `texts`, and a tag in the first call's name keeps its place."""
        traits, content = self.traits, message["content"]
        functions = [dict(call["function"]) for call in message["tool_calls"]]
        if traits.arguments_as_text:
            functions = [function | {"arguments": as_json(function["arguments"])} for function in functions]
        if text_of(message).strip() and traits.writes_calls and not traits.keeps_text_beside_calls:
            functions[0]["name"], content = f"{_TAG}text{len(texts)}z{functions[0]['name']}", ""
            texts.append(text_of(message))
        if not content and content not in traits.empty_contents:
            content = traits.empty_contents[0]
        calls = [call | {"function": function} for call, function in zip(message["tool_calls"], functions, strict=True)]
        return message | {"content": content, "tool_calls": calls}

    def _with_texts(self, prompt: str, texts: list[str]) -> str:
        """Puts each before its call, where the model wrote it. A template may print the name again with the result."""
        form, syntax = self.traits.format, self.traits.format.calls
        gap = "\n" if syntax.separator == "\n" and not syntax.opening else ""
        own_marker, wrapping = form.text_before_call or ("", f"TEXT{gap}")
        split = re.split(rf"{_TAG}text(\d+)z", prompt)
        parts, waiting = split[::2], dict(enumerate(texts))
        for i, number in enumerate(map(int, split[1::2])):
            starts = (parts[i].rfind(marker) for marker in (own_marker, syntax.opening, syntax.trigger) if marker)
            if number in waiting and (start := next((start for start in starts if start >= 0), None)) is not None:
                parts[i] = parts[i][:start] + wrapping.replace("TEXT", waiting.pop(number)) + parts[i][start:]
        return "".join(parts)
