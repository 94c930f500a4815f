"""The grammar of one tool's arguments, in each notation that a format may write them in."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import InvalidArgumentError
from .formats import CallSyntax, Tags
from .lark import asks_nothing, choice_rule, json_rule, literal, text_without
from .marked_json import BARE_KEY, marked_key
from .schemas import ANNOTATIONS, Schema, properties_of, without

_DEFINITIONS = ("$defs", "definitions")
_OBJECT_KEYWORDS = {"type", "properties", "required", "additionalProperties"}
_MOST_DEPTH = 12  # of marked values in one another. Deeper ones are JSON


@dataclass(frozen=True)
class ArgumentsRule:
    lark: str
    quoted: frozenset[str] = frozenset()  # the tagged arguments that it makes the model write as JSON
    named: Mapping[str, str] = field(default_factory=dict)  # the rules that it uses. A name always means one rule

    @property
    def size(self) -> int:
        return len(self.lark) + sum(map(len, self.named.values()))


def arguments_rule(syntax: CallSyntax, schema: Mapping[str, Any], lenient: bool = False) -> ArgumentsRule:
    if syntax.tags:
        return _tagged_rule(syntax.tags, without(schema, asks_nothing), lenient)
    if syntax.string_mark:
        return _MarkedRules(syntax.string_mark, without(schema, asks_nothing), lenient).arguments()
    return ArgumentsRule(json_rule(schema, lenient))


def _definitions_in(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {key: schema[key] for key in _DEFINITIONS if key in schema}


def _strings_in(alternatives: list[Any]) -> tuple[list[str] | None, bool] | None:
    """For a value that is a string or null: the strings, or None for any; and whether it may be null."""
    choices: list[str | None] = []
    is_free = False
    for each in alternatives:
        keywords = each.keys() - ANNOTATIONS if isinstance(each, dict) else {"not a schema"}
        if not keywords or not keywords <= {"type", "enum", "const"}:
            return None
        values = [each["const"]] if "const" in each else each.get("enum")
        if values is None and each.get("type") in ("string", ["string"], ["string", "null"], ["null", "string"]):
            is_free = True
            choices += [None] * ("null" in each["type"])
        elif values is None and each.get("type") == "null":
            choices.append(None)
        elif isinstance(values, list) and all(isinstance(value, str | None) for value in values):
            choices += values
        else:
            return None
    if not is_free and not choices:
        return None
    return None if is_free else [choice for choice in choices if choice is not None], None in choices


def _bare_argument(tags: Tags, key: str, strings: list[str] | None, may_be_null: bool) -> str:
    start = tags.start(key, is_string=True)
    if strings is None:
        options = [f"{literal(start)} BARE_TEXT"]
    else:
        options = [literal(start + string + tags.value_end) for string in strings]
    if may_be_null and (strings is not None or any(tags.kinds)):
        options.append(literal(tags.start(key, is_string=False) + "null" + tags.value_end))
    return f"({' | '.join(options)})"


def _tagged_rule(tags: Tags, schema: Mapping[str, Any], lenient: bool) -> ArgumentsRule:
    """The properties in their order. A string with more to its schema than a list of choices is quoted, as JSON."""
    definitions = _definitions_in(schema)
    unknown = schema.keys() - {*_OBJECT_KEYWORDS, *definitions, *ANNOTATIONS}
    if unknown and not lenient:
        raise InvalidArgumentError(f"This model's tool calls cannot be held to {min(unknown)}. Leave strict out.")
    named = {"BARE_TEXT": f"{text_without(tags.value_end)} {literal(tags.value_end)}"}
    if "properties" not in schema and schema.get("additionalProperties") is not False:
        before, after = tags.key.split("KEY")
        ends = choice_rule([kind + after for kind in dict.fromkeys(tags.kinds)])
        return ArgumentsRule(f'({literal(before)} /[^<>"\\n]+/ ({ends}) BARE_TEXT {literal(tags.gap)})*', named=named)
    rules, quoted, required, whole = [], set(), schema.get("required"), Schema(schema)
    for key, own in properties_of(schema).items():
        if strings := _strings_in(whole.alternatives(own)):
            argument = _bare_argument(tags, key, *strings)
        else:
            value = json_rule((own if isinstance(own, dict) else {}) | definitions, lenient)
            argument = f"{literal(tags.start(key, is_string=False))} {value} {literal(tags.value_end)}"
            quoted.add(key)
        times = "" if isinstance(required, list) and key in required else "?"
        rules.append(f"({argument} {literal(tags.gap)}){times}")
    return ArgumentsRule(" ".join(rules) or '""', frozenset(quoted), named)


class _MarkedRules:
    """For marked_json.py's notation. A value with a keyword that is not followed here is JSON, which that reads too."""

    def __init__(self, mark: str, schema: Mapping[str, Any], lenient: bool) -> None:
        self._mark, self._root, self._lenient = mark, schema, lenient
        self._whole = Schema(schema)
        self._known: dict[int, str] = {}  # the rule's name, by the id of a part of the schema
        self._named = {
            "MARKED_TEXT": f"{literal(mark)} {text_without(mark)} {literal(mark)}",
            "BARE_KEY": f"/{BARE_KEY}/",
            "marked_any": " | ".join(
                (
                    "MARKED_TEXT",
                    json_rule({"type": ["number", "boolean", "null"]}),
                    '"[" (marked_any ("," marked_any)*)? "]"',
                    '"{" (BARE_KEY ":" marked_any ("," BARE_KEY ":" marked_any)*)? "}"',
                )
            ),
        }

    def arguments(self) -> ArgumentsRule:
        return ArgumentsRule(self._value(self._root, 0), named=self._named)

    def _name(self, rule: str, prefix: str = "marked") -> str:
        name = f"{prefix}_{int.from_bytes(hashlib.sha256(rule.encode()).digest()[:12], 'big')}"
        self._named[name] = rule
        return name

    def _value(self, part: Any, depth: int) -> str:
        options = []
        for each in self._whole.alternatives(part):
            if id(each) not in self._known:
                self._known[id(each)] = self._name(self._one(each, depth + 1))
            options.append(self._known[id(each)])
        return f"({' | '.join(options)})" if options else self._json(part)

    def _json(self, part: Any) -> str:
        return json_rule({"allOf": [part]} | _definitions_in(self._root), self._lenient)

    def _one(self, part: Any, depth: int) -> str:
        if not isinstance(part, dict):
            return "marked_any" if part is True else self._json(part)
        keywords, kind = part.keys() - ANNOTATIONS - set(_DEFINITIONS), part.get("type")
        rule = None
        if not keywords:
            rule = "marked_any"
        elif strings := _strings_in([part]):
            choices, may_be_null = strings
            words = [self._mark + each + self._mark for each in choices or () if self._mark not in each]
            rule = " | ".join(["MARKED_TEXT"] * (choices is None) + list(map(literal, words + ["null"] * may_be_null)))
        elif kind == "string" and keywords <= {"type", "minLength", "maxLength"}:
            if times := _times(part, "minLength", "maxLength"):
                text = f"(/(?s:.){{{times[0]},{times[1]}}}/ & {text_without(self._mark)})"
                rule = self._name(f"{literal(self._mark)} {text} {literal(self._mark)}", "MARKED")
        elif kind == "array" and keywords <= {"type", "items", "minItems", "maxItems"} and depth < _MOST_DEPTH:
            rule = self._array(part, depth)
        elif kind == "object" and keywords <= _OBJECT_KEYWORDS and depth < _MOST_DEPTH:
            rule = self._object(part, depth)
        return rule or (json_rule(part, self._lenient) if part is self._root else self._json(part))

    def _array(self, part: Mapping[str, Any], depth: int) -> str | None:
        times, items = _times(part, "minItems", "maxItems"), part.get("items", True)
        if not times or not (items is True or isinstance(items, dict)):
            return None
        (least, most), item = times, self._value(items, depth)
        more = "" if most == 1 else f'("," {item}){{{max(least - 1, 0)},{most and most - 1}}}'
        return f'"[" ({item} {more}){"" if least else "?"} "]"'

    def _object(self, part: Mapping[str, Any], depth: int) -> str | None:
        """The members are sorted, as the model has always seen them."""
        properties, required = properties_of(part), part.get("required", [])
        if not isinstance(required, list) or not all(isinstance(key, str) and key in properties for key in required):
            return None
        if not properties and (others := part.get("additionalProperties", True)) is not False:
            member = f'BARE_KEY ":" {self._value(others, depth)}'
            return f'"{{" ({member} ("," {member})*)? "}}"'
        first = rest = ""  # the members from this one on: with no member before them, and after one
        for key in sorted(properties, key=str.lower, reverse=True):
            member = f"{literal(marked_key(key, self._mark) + ':')} {self._value(properties[key], depth)}"
            is_optional = key not in required
            first = self._name(f"{member} {rest}" + (f" | {first}" if is_optional and first else ""))
            rest = self._name(f'("," {member}){"?" * is_optional} {rest}')
        return f'"{{" {first}{"?" if first and not required else ""} "}}"'


def _times(part: Mapping[str, Any], least_key: str, most_key: str) -> tuple[int, Any] | None:
    """The least count, and the most or else "". None if they are faulty, or allow only nothing."""
    least, most = part.get(least_key, 0), part.get(most_key, "")
    is_sound = type(least) is int and least >= 0 and (most == "" or (type(most) is int and most >= max(least, 1)))
    return (least, most) if is_sound else None
