"""The fields of /v1/messages."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from .. import limits
from ..fields import BY_TYPE, Items, KnownFields, OpenFields, Schema, ToolName, Values
from ..protocol import Effort, SamplingRequest, StopString


class Tool(OpenFields):
    type: str = "custom"
    name: ToolName
    description: str = ""
    input_schema: Schema
    strict: bool = False
    defer_loading: bool = False  # the model sees it only where a message refers to it

    @field_validator("type")
    @classmethod
    def _only_custom(cls, kind: str) -> str:
        if kind != "custom":
            raise ValueError(f"the server has no built-in tool {kind[:40]!a}. Give a tool with an input_schema")
        return kind


class Text(OpenFields):
    type: Literal["text"]
    text: str


class Thought(OpenFields):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str = ""


class ToolUse(OpenFields):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Any = {}


class Source(OpenFields):
    type: str
    data: str = ""
    content: str | Items[Text] = ""


class Document(OpenFields):
    type: Literal["document"]
    source: Source
    title: str = ""
    context: str = ""

    @property
    def is_text(self) -> bool:
        return self.source.type in ("text", "content")


class SearchResult(OpenFields):
    type: Literal["search_result"]
    title: str
    source: str
    content: Items[Text]


class ImageSource(OpenFields):
    type: str = ""
    data: str = ""
    url: str = ""


class Image(OpenFields):
    type: Literal["image"]
    source: ImageSource = ImageSource()

    @property
    def url(self) -> str:
        """The file's own bytes say what it is, so the media type is not needed."""
        return f"data:;base64,{self.source.data}" if self.source.type == "base64" else self.source.url


class ToolReference(OpenFields):
    type: Literal["tool_reference"]
    tool_name: str


_ResultPart = Annotated[Text | Document | SearchResult | Image | ToolReference, BY_TYPE]


class ToolResult(OpenFields):
    type: Literal["tool_result"]
    tool_use_id: str
    content: str | Items[_ResultPart] = ""
    is_error: bool = False


class ChangedTool(OpenFields):
    type: Literal["tool_reference", "tool_definition"]
    name: str = ""
    definition: Tool | None = None


class ToolChange(OpenFields):
    type: Literal["tool_addition", "tool_removal"]
    tool: ChangedTool


Block = Annotated[Text | Thought | ToolUse | ToolResult | Document | SearchResult | Image | ToolChange, BY_TYPE]


class Message(OpenFields):
    role: Literal["user", "assistant", "system"]
    content: str | Items[Block] = ""


class ToolChoice(KnownFields):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False


class Thinking(KnownFields):
    type: Literal["enabled", "disabled", "adaptive", "between_tools"]
    display: str = "summarized"


class Format(KnownFields):
    type: Literal["json_schema"]
    definition: Schema = Field(alias="schema")


class OutputConfig(KnownFields):
    effort: Effort | None = None
    format: Format | None = None


class CountRequest(SamplingRequest):
    without_effect = frozenset({"metadata", "cache_control", "service_tier", "speed", "inference_geo", "diagnostics"})
    neutral: ClassVar[Values] = {"mcp_servers": ([],), "container": ()}

    messages: Items[Message] = Field(min_length=1, max_length=limits.MESSAGES)
    system: str | Items[Text] = ""
    tools: Items[Tool] = Field([], max_length=limits.TOOLS)
    tool_choice: ToolChoice = ToolChoice(type="auto")
    thinking: Thinking | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: Format | None = None  # the place of output_config.format while it was in beta
    stop_sequences: Items[StopString] = Field([], max_length=limits.STOP_STRINGS)
    chat_template_kwargs: dict[str, Any] = {}


class MessagesRequest(CountRequest):
    max_tokens: int = Field(ge=1)
