"""Models know only functions with JSON arguments. Custom tools and namespaces are shown to them as such."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...text.lenient_json import members, repair
from ..errors import ApiError
from ..translation import function_tool
from . import request as fields

_INPUT_START = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# Inside a JSON string, up to its end or to an escape that is not whole. Half of a surrogate pair waits for the other.
_CHARACTERS = re.compile(r'(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})*')
_LONGEST_START = 64


class Callee(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str = ""
    is_custom: bool = False


def full_name(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


def _as_function(name: str, tool: fields.FunctionTool | fields.CustomTool, preface: str) -> dict[str, Any]:
    description = "\n\n".join(filter(None, (preface, tool.description)))
    if isinstance(tool, fields.FunctionTool):
        return function_tool(name, description, tool.parameters, tool.strict)
    form = tool.format
    text = {"type": "string", "description": "The tool's whole input, as plain text."}
    is_enforced = form.type == "grammar" and form.syntax == "regex"
    if is_enforced:
        text["pattern"] = f"^(?:{form.definition})$"
    elif form.type == "grammar":
        text["description"] += f" It must follow this Lark grammar:\n{form.definition}"
    schema = {"type": "object", "properties": {"input": text}, "required": ["input"], "additionalProperties": False}
    return function_tool(name, description, schema, is_enforced)


class Toolbox:
    def __init__(self, tools: Iterable[fields.Tool]) -> None:
        self.functions: list[dict[str, Any]] = []
        self.callees: dict[str, Callee] = {}  # by the function's name
        for tool in tools:
            if isinstance(tool, fields.Namespace):
                for index, inner in enumerate(tool.tools):
                    self._add(inner, tool.name, "" if index else tool.description)
            elif not isinstance(tool, fields.BuiltInTool):
                self._add(tool, "", "")

    def choice(self, given: str | fields.AllowedChoice | fields.NamedChoice) -> object:
        """As a chat's tool_choice."""
        if isinstance(given, fields.AllowedChoice):
            allowed = {"mode": given.mode, "tools": list(map(self.choice, given.tools))}
            return {"type": "allowed_tools", "allowed_tools": allowed}
        if isinstance(given, str):
            return given
        if (name := full_name(given.namespace, given.name)) not in self.callees:
            raise ApiError(400, "tool_choice must name a function or custom tool among the tools.", "tool_choice")
        return {"type": "function", "function": {"name": name}}

    def _add(self, tool: fields.FunctionTool | fields.CustomTool, namespace: str, preface: str) -> None:
        name = full_name(namespace, tool.name)
        self.functions.append(_as_function(name, tool, preface))
        self.callees[name] = Callee(tool.name, namespace, isinstance(tool, fields.CustomTool))


class CustomInput:
    """Takes a custom tool's text out of the arguments that the model writes for it, as they arrive."""

    def __init__(self) -> None:
        self._unread = ""
        self._is_inside = False
        self._is_streaming = True
        self._given = 0  # characters

    def feed(self, arguments: str) -> str:
        if not self._is_streaming:
            return ""
        self._unread += arguments
        if not self._is_inside:
            if not (start := _INPUT_START.match(self._unread)):
                self._is_streaming = len(self._unread) < _LONGEST_START
                return ""
            self._unread, self._is_inside = self._unread[start.end() :], True
        whole = _CHARACTERS.match(self._unread)
        assert whole
        self._unread = self._unread[whole.end() :]
        self._is_streaming = len(self._unread) < len(r"\ud83c\udf89") and not self._unread.startswith('"')
        text: str = json.loads(f'"{whole[0]}"')
        self._given += len(text)
        return text

    def finish(self, arguments: str) -> tuple[str, str]:
        """The whole text, and its end that `feed` has not given. A model may have chosen another name for it."""
        if start := _INPUT_START.match(arguments := repair(arguments or "{}")):
            text = json.JSONDecoder().raw_decode(arguments, start.end() - 1)[0]
            return text, text[self._given :]
        try:
            found = members(arguments)
        except RecursionError:
            return arguments, arguments
        value = found.get("input") or (next(iter(found.values())) if len(found) == 1 else arguments if found else "")
        text = json.loads(value) if value.startswith('"') else value
        return text, text
