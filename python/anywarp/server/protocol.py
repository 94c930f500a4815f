"""The fields of chats and completions. Other protocols are translated into these."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, Field, field_validator, model_validator

from .. import settings
from . import limits
from .fields import Items, KnownFields, OpenFields, Schema, ToolName, Values

StopString = Annotated[str, Field(min_length=1, max_length=limits.STOP_STRING_LENGTH)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

# Names that vLLM, SGLang and llama-server have, or had, for our fields.
_SPELLINGS = {"repeat_penalty": "repetition_penalty", "n_predict": "max_tokens"}
_FORMAT_SPELLINGS = {
    "guided_json": "json",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "json_schema": "json",
    "regex": "regex",
}


class StreamOptions(KnownFields):
    without_effect = frozenset({"include_obfuscation"})
    include_usage: bool = False
    continuous_usage_stats: bool = False


class JsonSchema(KnownFields):
    without_effect = frozenset({"name", "description", "strict"})
    definition: Schema = Field({}, alias="schema")


class ResponseFormat(KnownFields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None
    definition: Schema | None = Field(default=None, alias="schema")  # llama-server's place for it


class StructuredOutputs(KnownFields):
    neutral: ClassVar[Values] = {"grammar": ("",), "structural_tag": ("",)}
    definition: Schema | str | None = Field(default=None, alias="json")
    json_object: bool = False
    regex: str | None = None
    choice: Annotated[Items[Annotated[str, Field(min_length=1)]], Field(min_length=1)] | None = None


class ModelRequest(KnownFields):
    model: str = ""


class SamplingRequest(ModelRequest):
    """What every route that generates takes. settings.py checks the ranges."""

    stream: bool = False
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    min_tokens: int | None = None
    cache_salt: str = ""
    ignore_eos: bool = False
    stop: Items[StopString] = Field([], max_length=limits.STOP_STRINGS)
    stop_token_ids: Items[int] = Field([], max_length=limits.TOKEN_SETTINGS)
    logit_bias: dict[Annotated[str, Field(pattern="^[0-9]{1,9}$")], float] = Field({}, max_length=limits.TOKEN_SETTINGS)

    @field_validator("stop", mode="before")
    @classmethod
    def _list_a_lone_stop(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    def sampling(self, max_tokens: int | None, logprobs: int | None) -> dict[str, Any]:
        given = {name: getattr(self, name, None) for name in settings.Sampling.__annotations__}
        given |= {"max_tokens": max_tokens, "logprobs": logprobs}
        given["logit_bias"] = {int(token): bias for token, bias in self.logit_bias.items()}
        given["seed"] = None if self.seed in (None, -1) else (self.seed or 0) % 2**64  # -1 is llama-server's none
        if self.top_p == 0:  # legal with OpenAI
            given |= {"top_p": 1, "top_k": 1}
        return settings.check_sampling(given)


class GenerationRequest(SamplingRequest):
    without_effect = frozenset(
        {"user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "request_id"}
        | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_prompt", "timings_per_token"}
        # These only tune samplers that `neutral` keeps switched off.
        | {"mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold"}
        | {"dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"}
    )
    neutral: ClassVar[Values] = {
        **dict.fromkeys(("best_of", "length_penalty", "num_beams", "tfs_z"), (1,)),
        **dict.fromkeys(("priority", "mirostat", "mirostat_mode", "top_a", "n_probs", "no_repeat_ngram_size"), (0,)),
        **dict.fromkeys(("dry_multiplier", "dynatemp_range", "xtc_probability"), (0,)),
        **dict.fromkeys(("echo", "include_stop_str_in_output", "use_beam_search"), (False,)),
        **dict.fromkeys(("functions", "logit_bias", "bad_words", "allowed_token_ids", "documents", "lora"), ([],)),
        **dict.fromkeys(("stop", "suffix", "grammar", "guided_grammar", "ebnf", "chat_template"), ("",)),
        **dict.fromkeys(_FORMAT_SPELLINGS, ("",)),  # still there if the request has another format too
        **dict.fromkeys(("audio", "web_search_options", "prompt_logprobs"), ()),
        "function_call": ("none", "auto"),  # of `functions`, which must be empty
        "response_format": ({},),
        "modalities": (["text"],),
        "top_n_sigma": (0, -1),
        "typical_p": (0, 1),
    }

    n: int = Field(1, ge=1, le=limits.ANSWERS)
    stream_options: StreamOptions = StreamOptions()
    skip_special_tokens: bool = True
    return_token_ids: bool = False
    truncate_prompt_tokens: int | None = Field(None, ge=-1)  # -1: to what fits
    response_format: ResponseFormat = ResponseFormat(type="text")
    structured_outputs: StructuredOutputs = StructuredOutputs()

    @classmethod
    def _respell(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in given.items() if value is not None}
        for name, kind in _FORMAT_SPELLINGS.items():
            if given.get(name, "") != "" and "structured_outputs" not in given:
                given["structured_outputs"] = {kind: given.pop(name)}
        for name, ours in _SPELLINGS.items():
            if name in given:
                given.setdefault(ours, given.pop(name))
        if isinstance(given.get("do_sample"), bool) and not given.pop("do_sample"):
            given["temperature"] = 0
        if given.get("best_of") == given.get("n"):
            given.pop("best_of", None)
        return given


class CompletionRequest(GenerationRequest):
    prompt: str | Items[int] | Items[str] | Items[Items[int]]
    max_tokens: int = Field(16, ge=-1)  # -1: to the end of the context
    logprobs: int | None = None
    echo: bool = False
    suffix: str = ""
    add_special_tokens: bool = True


class ImageUrl(OpenFields):
    url: str


class ContentPart(OpenFields):
    type: str
    image_url: ImageUrl | str | None = None
    text: str = ""
    refusal: str = ""

    @field_validator("type")
    @classmethod
    def _only_text_and_images(cls, kind: str) -> str:
        if kind in ("input_text", "output_text"):  # as OpenAI's Responses call it
            return "text"
        if kind == "input_image":
            return "image_url"
        if kind not in ("text", "refusal", "image_url"):
            raise ValueError(f"the server takes only text and images, not {kind[:40]!a}. Send parts of those kinds")
        return kind

    @model_validator(mode="after")
    def _has_its_value(self) -> "ContentPart":
        if self.type not in self.model_fields_set:
            raise ValueError(f"the part lacks its {self.type}")
        return self

    @property
    def url(self) -> str | None:
        """None unless it is an image."""
        url = self.image_url.url if isinstance(self.image_url, ImageUrl) else self.image_url
        return url if self.type == "image_url" else None

    def for_template(self) -> dict[str, str]:
        kind = {"type": "text"} if self.url is None else {"type": "image_url", "image_url": self.url}
        return kind | {"text": self.text or self.refusal}


class FunctionCall(OpenFields):
    name: str
    arguments: Any = "{}"


class ToolCall(OpenFields):
    neutral: ClassVar[Values] = {"type": ("",)}  # a client's start value, as it joins a stream's chunks
    type: Literal["function"] = "function"
    function: FunctionCall


def _thought_in(part: Any) -> str | None:
    if not isinstance(part, dict) or part.get("type") != "thinking":
        return None
    thought = part.get("thinking")
    texts = (
        [each.get("text") if isinstance(each, dict) else None for each in thought]
        if isinstance(thought, list)
        else [thought]
    )
    return "".join(map(str, texts)) if all(isinstance(text, str) for text in texts) else None


class Message(OpenFields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Items[ContentPart] | None = None
    tool_calls: Items[ToolCall] = []
    function_call: None = None  # of the API before tools; no template reads it

    @classmethod
    def _respell(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Anthropic's and Mistral's clients keep an assistant's reasoning as parts of its content."""
        content = given.get("content")
        if given.get("role") != "assistant" or not isinstance(content, list):
            return given
        thoughts = [_thought_in(part) for part in content]
        if all(thought is None for thought in thoughts):
            return given
        return given | {
            "content": [part for part, thought in zip(content, thoughts, strict=True) if thought is None],
            "reasoning_content": given.get("reasoning_content") or "\n".join(filter(None, thoughts)),
        }

    @property
    def texts(self) -> list[str]:
        return [part.text for part in self.content] if isinstance(self.content, list) else [self.content or ""]

    def for_template(self) -> dict[str, Any]:
        message = self.model_dump(exclude_none=True)
        if isinstance(self.content, list):
            message["content"] = [part.for_template() for part in self.content]
        if thought := message.get("reasoning_content") or message.get("reasoning"):
            message |= {"reasoning_content": thought, "reasoning": thought}
        return message


class Function(OpenFields):
    name: ToolName
    parameters: Schema = {}
    strict: bool = False


class Tool(OpenFields):
    type: Literal["function"]
    function: Function
    as_sent: Schema  # a template prints its keys in the client's order

    @model_validator(mode="before")
    @classmethod
    def _keep_as_sent(cls, given: Any) -> Any:
        return given | {"as_sent": given} if isinstance(given, dict) else given


class AllowedTools(KnownFields):
    mode: Literal["auto", "required"]
    tools: Items[Tool] = Field(min_length=1)


class AllowedToolsChoice(KnownFields):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class Thinking(KnownFields):
    """As Anthropic, DeepSeek and Z.ai have it."""

    type: Literal["enabled", "disabled", "adaptive", "auto"] = "enabled"


class Reasoning(KnownFields):
    """As OpenRouter and OpenAI's Responses have it."""

    effort: Effort | None = None
    enabled: bool | None = None
    exclude: bool = False


class ChatFields(KnownFields):
    """What decides a chat's prompt."""

    messages: Items[Message] = Field(min_length=1, max_length=limits.MESSAGES)
    tools: Items[Tool] = Field([], max_length=limits.TOOLS)
    chat_template_kwargs: dict[str, Any] = {}
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    add_special_tokens: bool = False  # the template writes the start token
    reasoning_effort: Effort | None = None
    reasoning: Reasoning = Reasoning()
    enable_thinking: bool | None = None
    thinking: bool | Thinking | None = None
    think: bool | Effort | None = None  # Ollama's

    @property
    def wants_thinking(self) -> bool | None:
        """None leaves it to the effort, or else to the model."""
        kind = self.thinking.type if isinstance(self.thinking, Thinking) else None
        wishes = (self.enable_thinking, kind and kind != "disabled", self.thinking, self.think, self.reasoning.enabled)
        return next((wish for wish in wishes if isinstance(wish, bool)), None)

    @property
    def effort(self) -> Effort | None:
        return self.reasoning_effort or self.reasoning.effort or (self.think if isinstance(self.think, str) else None)


class ChatRequest(GenerationRequest, ChatFields):
    neutral: ClassVar[Values] = GenerationRequest.neutral | {
        "max_tokens": (-1,),
        "max_completion_tokens": (-1,),
        "reasoning_effort": ("", "default", "auto"),
        "tool_choice": ("", {"type": "auto"}),
    }

    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=settings.MAX_TOP_LOGPROBS)
    tool_choice: Literal["none", "auto", "required"] | Tool | AllowedToolsChoice = "auto"
    parallel_tool_calls: bool = True
    include_reasoning: bool = True

    @property
    def shows_reasoning(self) -> bool:
        return self.include_reasoning and not self.reasoning.exclude

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _check_tool_choice(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("type") == "function" and "function" not in given:
            raise ValueError('it lacks "function": {"name": ...}')
        return "required" if given == "any" else given  # Mistral's word


class TokenizeRequest(ModelRequest, ChatFields):
    neutral: ClassVar[Values] = {"with_pieces": (False,), "parse_special": (True,)}
    messages: Items[Message] = Field([], max_length=limits.MESSAGES)
    prompt: str | None = Field(None, validation_alias=AliasChoices("prompt", "content"))
    add_special: bool | None = None  # llama-server's name
    return_token_strs: bool = False


class DetokenizeRequest(ModelRequest):
    tokens: Items[int]


class MarkdownRequest(KnownFields):
    text: str
