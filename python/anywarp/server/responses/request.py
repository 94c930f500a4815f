"""The fields of /v1/responses."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator

from .. import limits
from ..fields import BY_TYPE, Items, KnownFields, OpenFields, Schema, ToolName, Values
from ..protocol import ContentPart, Effort, SamplingRequest

_OWN_TOOLS = ("function", "custom", "namespace")


class FunctionTool(OpenFields):
    type: Literal["function"]
    name: ToolName
    description: str = ""
    parameters: Schema = {}
    strict: bool = False


class InputFormat(OpenFields):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] = "lark"
    definition: str = ""


class CustomTool(OpenFields):
    """Its input is free text, not JSON."""

    type: Literal["custom"]
    name: ToolName
    description: str = ""
    format: InputFormat = InputFormat(type="text")


class Namespace(OpenFields):
    type: Literal["namespace"]
    name: ToolName
    description: str = ""
    tools: Items[Annotated[FunctionTool | CustomTool, BY_TYPE]]


class BuiltInTool(OpenFields):
    """Such as web_search, which Codex offers to every server. The model is not shown it, so it is never called."""

    type: Literal["built_in"]
    kind: str


def _mark_built_in(tool: Any) -> Any:
    if not isinstance(tool, dict) or not isinstance(kind := tool.get("type"), str):
        return tool
    if kind in _OWN_TOOLS and kind in tool and "name" not in tool:
        raise ValueError("this is a chat's form of a tool. Here it has its name at its top level")
    return tool if kind in _OWN_TOOLS else {"type": "built_in", "kind": kind}


Tool = Annotated[FunctionTool | CustomTool | Namespace | BuiltInTool, BY_TYPE, BeforeValidator(_mark_built_in)]


class Message(OpenFields):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Items[ContentPart]


class Part(OpenFields):
    type: str
    text: str | None = None
    image_url: str | None = None


class Thought(OpenFields):
    type: Literal["reasoning"]
    content: Items[Part] = []
    summary: Items[Part] = []
    encrypted_content: str = ""


class Call(OpenFields):
    type: Literal["function_call", "custom_tool_call"]
    call_id: str
    name: str
    namespace: str = ""
    arguments: Any = "{}"
    input: str = ""


class CallOutput(OpenFields):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str = ""
    output: str | Items[Part]


class Reference(OpenFields):
    type: Literal["item_reference"]
    id: str


class AdditionalTools(OpenFields):
    type: Literal["additional_tools"]
    tools: Items[Tool]


Item = Annotated[Message | Thought | Call | CallOutput | Reference | AdditionalTools, BY_TYPE]


class History(KnownFields):
    """Items from the store."""

    items: list[Item]


class NamedChoice(OpenFields):
    type: str
    name: str = ""
    namespace: str = ""


class AllowedChoice(KnownFields):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: Items[NamedChoice] = Field(min_length=1, max_length=limits.TOOLS)


class Format(OpenFields):
    type: Literal["text", "json_object", "json_schema"]
    definition: Schema | None = Field(default=None, alias="schema")


class TextOptions(KnownFields):
    without_effect = frozenset({"verbosity"})
    format: Format = Format(type="text")


class ReasoningOptions(KnownFields):
    without_effect = frozenset({"summary", "generate_summary", "context"})
    effort: Effort | None = None


def _with_type(item: Any) -> Any:
    if not isinstance(item, dict) or item.get("type"):
        return item
    return item | {"type": "item_reference" if "id" in item and "role" not in item else "message"}


class ResponsesRequest(SamplingRequest):
    without_effect = frozenset(
        {"user", "safety_identifier", "service_tier", "client_metadata", "stream_options", "max_tool_calls"}
        | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
    )
    neutral: ClassVar[Values] = {"background": (False,), "top_logprobs": (0,), "conversation": (), "prompt": ()}

    input: Items[Item] = Field([], max_length=limits.MESSAGES)
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool = True
    metadata: dict[str, str] = {}
    include: Items[str] = []
    max_output_tokens: int | None = Field(None, ge=1)
    tools: Items[Tool] = Field([], max_length=limits.TOOLS)
    tool_choice: Literal["none", "auto", "required"] | AllowedChoice | NamedChoice = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = TextOptions()
    reasoning: ReasoningOptions = ReasoningOptions()
    chat_template_kwargs: dict[str, Any] = {}

    @classmethod
    def _respell(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A `truncation` of "auto" stays, as a field that is ignored."""
        given = {name: value for name, value in given.items() if (name, value) != ("truncation", "disabled")}
        items = given.get("input")
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        return given | {"input": list(map(_with_type, items)) if isinstance(items, list) else items}

    @field_validator("include")
    @classmethod
    def _has_no_logprobs(cls, given: list[str]) -> list[str]:
        if "message.output_text.logprobs" in given:
            raise ValueError("this route gives no logprobs. Use /v1/chat/completions")
        return given

    @property
    def ignored(self) -> list[str]:
        return [*super().ignored, *(f"tools.{tool.kind}" for tool in self.tools if isinstance(tool, BuiltInTool))]
