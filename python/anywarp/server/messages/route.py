"""/v1/messages and /v1/messages/count_tokens: their requests as chats."""

import re
from typing import Any

from ...images.prompt import place_tiles
from ...text.messages import as_json
from ..chat import chat_prompt, plan_answers
from ..errors import ApiError
from ..prompts import TooLongError
from ..protocol import ChatRequest
from ..service import Service
from ..tokenize import check_chat_length, check_length
from ..translation import Turns, as_chat, function_tool, unpack_reasoning
from ..writer import Plan
from . import request as fields
from .writer import MessageWriter

# Claude Code starts its system prompt with a line that changes between requests. No prefix would be reused.
_BILLING = re.compile(r"\Ax-anthropic-billing-header:[^\n]*\n?")


def _joined(content: str | list[fields.Text]) -> str:
    return content if isinstance(content, str) else "\n".join(block.text for block in content)


def _as_function(tool: fields.Tool) -> dict[str, Any]:
    return function_tool(tool.name, tool.description, tool.input_schema, tool.strict)


class _Conversation:
    """A tool that is loaded in mid-conversation is defined there. In the list at the top it would spoil the cache."""

    def __init__(self, request: fields.CountRequest, sees: bool) -> None:
        self.turns = Turns(sees)
        self.loaded: dict[str, fields.Tool] = {}  # those that messages define
        self._declared = {tool.name: tool for tool in request.tools}
        system = [request.system] if isinstance(request.system, str) else [block.text for block in request.system]
        self.turns.say("system", "\n".join(filter(None, (_BILLING.sub("", text) for text in system))))
        for index, message in enumerate(request.messages):
            if isinstance(message.content, str):
                self.turns.say(message.role, message.content)
            else:
                self._add(message.role, message.content, f"messages[{index}].content")

    def _add(self, role: str, blocks: list[fields.Block], place: str) -> None:
        """Results come before the text that is beside them, as they must follow their calls."""
        texts = []
        for index, block in enumerate(blocks):
            owner = "user" if isinstance(block, fields.ToolResult) else "assistant"
            if isinstance(block, fields.Thought | fields.ToolUse | fields.ToolResult) and role != owner:
                raise ApiError(400, f"{place}[{index}]: a {block.type} block belongs in a message of the {owner}.")
            if isinstance(block, fields.Document) and not block.is_text:
                raise ApiError(400, f"{place}[{index}]: the server reads no PDF or file. Send a text source.")
            if isinstance(block, fields.Thought):
                self.turns.think(block.thinking or unpack_reasoning(block.signature))
            elif isinstance(block, fields.ToolUse):
                self.turns.call(block.id, block.name, block.input)
            elif isinstance(block, fields.ToolResult):
                parts = [block.content] if isinstance(block.content, str) else map(self._text_of, block.content)
                self.turns.result(block.tool_use_id, "Error: " * block.is_error + "\n".join(parts))
            elif isinstance(block, fields.Image):
                texts.append(self.turns.image(block.url))
            else:
                texts.append(self._text_of(block))
        if texts or not blocks:
            self.turns.say(role, "\n".join(texts))

    def _text_of(self, block: object) -> str:
        if isinstance(block, fields.Text):
            return block.text
        if isinstance(block, fields.Document) and block.is_text:
            text = block.source.data or _joined(block.source.content)
            return "\n".join(filter(None, (block.title, block.context, text)))
        if isinstance(block, fields.SearchResult):
            return "\n".join((block.title, block.source, _joined(block.content)))
        if isinstance(block, fields.ToolReference):
            return self._load(block.tool_name)
        if isinstance(block, fields.ToolChange):
            if block.type == "tool_removal":
                return f"The tool {block.tool.name} can no longer be called."
            given = block.tool.definition
            return self._load(given.name if given else block.tool.name, given)
        return self.turns.result_image(block.url if isinstance(block, fields.Image) else None)

    def _load(self, name: str, given: fields.Tool | None = None) -> str:
        """Each definition is written once, so references cannot multiply a request's size."""
        declared = self._declared.get(name)
        tool = given or (declared if declared and declared.defer_loading and name not in self.loaded else None)
        if not tool:
            return f"The tool {name} {'can' if declared or name in self.loaded else 'cannot'} be called."
        self.loaded[name] = tool
        return f"This tool can now be called: {as_json(_as_function(tool)['function'])}"


def _as_chat(service: Service, request: fields.CountRequest, max_tokens: int | None) -> tuple[ChatRequest, set[str]]:
    """With the names of the tools that the messages define."""
    conversation, choice = _Conversation(request, service.sees), request.tool_choice
    listed = [tool for tool in request.tools if not tool.defer_loading or tool.name == choice.name]
    unlisted = conversation.loaded.keys() - {tool.name for tool in listed}
    tools = listed + [tool for name, tool in conversation.loaded.items() if name in unlisted]
    if choice.type == "tool" and choice.name not in (tool.name for tool in tools):
        raise ApiError(400, "tool_choice.name is not among the tools. Name one of them.", "tool_choice")
    messages = conversation.turns.messages()
    if messages and messages[-1] == {"role": "assistant", "content": ""}:
        messages.pop()
    form = request.output_config.format or request.output_format
    # In this protocol a model thinks only when asked, so clients take the first block for the text.
    unasked = None if service.style.thinking_is_preset else False
    thinks = request.thinking.type != "disabled" if request.thinking else unasked
    chat = as_chat(
        service,
        request,
        messages,
        max_tokens=max_tokens,
        stop=request.stop_sequences or request.stop,
        tools=list(map(_as_function, tools)),
        tool_choice={"type": "function", "function": {"name": choice.name}} if choice.type == "tool" else choice.type,
        parallel_tool_calls=not choice.disable_parallel_tool_use,
        enable_thinking=thinks,
        reasoning_effort=request.output_config.effort if thinks else None,
        response_format=form and {"type": "json_schema", "schema": form.definition},
        # A last message of the assistant is the start of the answer.
        continue_final_message=bool(messages)
        and messages[-1]["role"] == "assistant"
        and "tool_calls" not in messages[-1],
        chat_template_kwargs=request.chat_template_kwargs,
    )
    return chat, unlisted


def plan_message(service: Service, request: fields.MessagesRequest) -> Plan:
    name = service.name_for(request.model)
    try:
        answers = plan_answers(service, *_as_chat(service, request, request.max_tokens))
    except TooLongError as error:  # Claude Code looks for these words, and reads the numbers
        message = f"prompt is too long: {error.count} tokens > {service.context - 1} maximum. Shorten it."
        raise ApiError(400, message, code=error.code) from None
    shows_thinking = not request.thinking or request.thinking.display != "omitted"
    return Plan(answers, MessageWriter(answers[0], name, shows_thinking), request.stream)


def count_tokens(service: Service, request: fields.CountRequest) -> dict[str, int]:
    service.name_for(request.model)
    chat, unlisted = _as_chat(service, request, None)
    check_chat_length(chat)
    text = chat_prompt(service, chat, unlisted, must_fit=False)
    check_length(len(text), "messages")
    ids, _ = place_tiles(text, service.tokenizer.encode(text, add_special_tokens=False))
    return {"input_tokens": len(ids)}
