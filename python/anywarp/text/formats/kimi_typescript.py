"""Tools as TypeScript, which Kimi-K2.5's tokenizer code gives to the template in place of their JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..messages import Message

_NUMBER_BOUNDS = ("maximum", "minimum")
_BOUNDS = {
    "string": ("maxLength", "minLength", "pattern"),
    "number": _NUMBER_BOUNDS,
    "integer": _NUMBER_BOUNDS,
    "array": ("maxItems", "minItems"),
}
_IN_UNIONS = {"integer": "number", "object": "{}", "array": "Array<any>"}


def _comment(text: str, indent: str = "") -> str:
    return "".join(f"{indent}// {line}\n" if line else "\n" for line in text.split("\n")) if text else ""


def _notes(schema: Any, indent: str) -> str:
    """The comments above a member or an item."""
    if isinstance(schema, bool):
        return ""
    kind = schema.get("type") if schema.keys().isdisjoint(("$ref", "anyOf", "enum")) else None
    bounds = ", ".join(f"{key}: {schema[key]}" for key in _BOUNDS.get(str(kind), ()) if key in schema)
    return _comment(schema.get("description"), indent) + (f"{indent}// {bounds}\n" if bounds else "")


class _Function:
    """Raises what Python does, where a schema has no such form."""

    def __init__(self, function: Mapping[str, Any]) -> None:
        self._function, self._parameters = function, function.get("parameters") or {}
        self._definitions: dict[str, Any] = {}
        self._is_recursive = False

    def declaration(self) -> str:
        arguments, interfaces = self._object(self._parameters, ""), []
        if self._is_recursive:
            closed = self._parameters | {"additionalProperties": None}
            arguments, interfaces = "parameters", [f"interface parameters {self._object(closed, '', by_name=True)}\n"]
        for name, schema in list(self._definitions.items()):
            interfaces.append(f"{_comment(schema.get('description'))}interface {name} {self._type(schema, '')}\n")
        signature = f"type {self._function['name']} = (_: {arguments}) => any;\n"
        return "".join(interfaces) + _comment(self._function.get("description", "")) + signature

    def _type(self, schema: Any, indent: str) -> str:
        if isinstance(schema, bool) or schema == {}:
            return "null" if schema is False else "any"
        if "$ref" in schema:
            return self._reference(schema["$ref"])
        if "anyOf" in schema:
            return " | ".join(self._type(each, indent) for each in schema["anyOf"])
        if "enum" in schema:
            return " | ".join(f'"{value}"' if isinstance(value, str) else str(value) for value in schema["enum"])
        match schema["type"]:
            case list(kinds):
                return " | ".join(_IN_UNIONS.get(kind, str(kind)) for kind in kinds)
            case "object":
                return self._object(schema, indent)
            case "array":
                item, inner = schema.get("items") or True, indent + "  "
                if notes := _notes(item, inner):
                    return f"Array<\n{notes}{inner}{self._type(item, inner)}\n{indent}>"
                return f"Array<{self._type(item, indent)}>"
            case kind:
                return "number" if kind == "integer" else str(kind)

    def _reference(self, reference: str) -> str:
        if reference == "#":
            self._is_recursive = True
            return "parameters"
        if (name := reference.removeprefix("#/$defs/")) == reference or name not in self._definitions:
            raise KeyError(reference)
        return name

    def _object(self, schema: Mapping[str, Any], indent: str, by_name: bool = False) -> str:
        """Required members come first, unless `by_name`."""
        self._definitions |= dict(sorted((schema.get("$defs") or {}).items()))
        properties, required, inner = schema.get("properties", {}), set(schema.get("required", ())), indent + "  "
        members = []
        for name in sorted(properties, key=lambda name: (by_name or name not in required, name)):
            own, notes = properties[name], _notes(properties[name], inner)
            if not isinstance(own, bool) and (default := own.get("default")) is not None:
                shown = (
                    default if isinstance(default, bool) else json.dumps(default, ensure_ascii=False, sort_keys=True)
                )
                notes += f"{inner}// Default: {shown}\n"
            members.append(f"{notes}{inner}{name}{'' if name in required else '?'}: {self._type(own, inner)}")
        if (others := schema.get("additionalProperties")) is not None:
            members.append(f"{inner}[k: string]: {'never' if others is False else self._type(others, inner)}")
        return "{\n" + ",\n".join(members) + f"\n{indent}}}" if members else "{}"


def as_typescript(tools: Sequence[Message]) -> str:
    """Empty if a schema has no such form. The template then lists the JSON, as it does for Kimi's own code."""
    try:
        functions = "".join(_Function(tool["function"]).declaration() for tool in tools)
    except (AttributeError, LookupError, RecursionError, TypeError):
        return ""
    return f"# Tools\n\n## functions\nnamespace functions {{\n{functions}}}\n"
