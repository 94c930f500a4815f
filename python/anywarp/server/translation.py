"""What Responses and Anthropic's messages share on their way to a ChatRequest."""

import base64
import re
from typing import Any

from ..text.history import later_systems_as_users
from ..text.image_marks import IMAGE_MARK, parts_between_marks
from ..text.messages import Message
from .body import validate
from .protocol import ChatRequest, SamplingRequest
from .service import Service

# A refusal would end the agent's conversation for good, because it sends the result again with every later turn.
LEFT_OUT = "[The tool gave an image or a file. It is left out, because this model cannot read it.]"
_PACKED = "anywarp."
_NUMBERED_MARK = re.compile(rf"{IMAGE_MARK}(\d+);")


def pack_reasoning(text: str) -> str:
    """For the opaque field in which a client carries reasoning that it does not show. It is not a secret."""
    return _PACKED + base64.b64encode(text.encode()).decode()


def unpack_reasoning(packed: str) -> str:
    """Empty for what another service has made."""
    try:
        return base64.b64decode(packed.removeprefix(_PACKED)).decode() if packed.startswith(_PACKED) else ""
    except ValueError:
        return ""


class Turns:
    """Collects messages. What an assistant thought, said and called in a row becomes one, as the model wrote it.

    Every content without images is one string: agents send the same text now as a string and now as a list, and the
    prompt must not change with that.
    """

    def __init__(self, sees: bool = False) -> None:
        self._turns: list[Message] = []
        self._sees = sees
        self._urls: list[str] = []

    def image(self, url: str) -> str:
        """The text that holds its place in what is then said."""
        self._urls.append(url)
        return f"{IMAGE_MARK}{len(self._urls) - 1};"

    def result_image(self, url: str | None) -> str:
        return self.image(url) if url and self._sees else LEFT_OUT

    def say(self, role: str, text: str) -> None:
        if role == "assistant":
            self._assistant()["content"].append(text)
        elif text or role == "user":
            self._turns.append({"role": role, "content": [text]})

    def think(self, text: str) -> None:
        if text:
            self._assistant().setdefault("reasoning_content", []).append(text)

    def call(self, call_id: str, name: str, arguments: object) -> None:
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._assistant().setdefault("tool_calls", []).append(call)

    def result(self, call_id: str, text: str) -> None:
        self._turns.append({"role": "tool", "tool_call_id": call_id, "content": [text]})

    def messages(self) -> list[Message]:
        texts = ("content", "reasoning_content")
        turns = (
            turn | {key: "\n".join(filter(None, turn[key])) for key in texts if key in turn} for turn in self._turns
        )
        return [turn | {"content": self._with_images(turn["content"])} for turn in turns]

    def _with_images(self, text: str) -> str | list[dict[str, Any]]:
        images = [{"type": "image_url", "image_url": self._urls[int(n)]} for n in _NUMBERED_MARK.findall(text)]
        return parts_between_marks(_NUMBERED_MARK.sub(IMAGE_MARK, text), images) if images else text

    def _assistant(self) -> Message:
        if not self._turns or self._turns[-1]["role"] != "assistant":
            self._turns.append({"role": "assistant", "content": []})
        return self._turns[-1]


def function_tool(name: str, description: str, parameters: dict[str, Any], strict: bool) -> dict[str, Any]:
    described = {"description": description} if description else {}
    function = {"name": name, **described, "parameters": parameters or {"type": "object", "properties": {}}}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


def as_chat(service: Service, request: SamplingRequest, messages: list[Message], **fields: object) -> ChatRequest:
    """`fields` are those of a chat that the request's protocol has under other names."""
    if service.style.traits.moves_later_systems:  # agents add one with each turn, which would change the prompt's start
        first = next((i for i, m in enumerate(messages) if m["role"] not in ("system", "developer")), len(messages))
        messages = messages[:first] + later_systems_as_users(messages[first:])
    sampling = {name: getattr(request, name) for name in SamplingRequest.model_fields}
    del sampling["unknown_fields"]
    return validate(sampling | fields | {"messages": messages}, ChatRequest)
