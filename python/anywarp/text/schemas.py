"""Reads JSON schemas. `referencing` resolves $ref, within the schema only: nothing is ever fetched."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import referencing
import referencing.exceptions
from referencing.jsonschema import DRAFT7, DRAFT202012

from .argument_types import JSON_TYPES, Parameters, ValueType
from .lenient_json import OTHER

ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$schema", "$comment"}

_MOST_STEPS = 50_000  # for one tool; a part that is not reached counts as allowing any type
_MOST_DEPTH = 100  # of allOf, anyOf and oneOf in one another. A chain of plain $refs has no depth
_MOST_INNER = 64  # different objects and arrays in one tool's arguments whose members get their types
_ANY, _NOTHING = ValueType(), ValueType(frozenset())
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", dict: "object", list: "array", type(None): "null"}
# Tools that were written by hand may use Python's names.
_OTHER_NAMES = {kind.__name__: name for kind, name in _TYPE_NAMES.items()} | {"str": "string"}
# A schema without a type that has one of these keywords surely means that type.
_HINTS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": ("items", "prefixItems"),
    "object": ("properties",),
}
_MALFORMED = (referencing.exceptions.Unresolvable, AttributeError, LookupError, TypeError, ValueError)

_Place = tuple[Any, Any]  # a part of a schema, and the resolver that is in force there

_ONE_SCHEMA = {"additionalProperties", "items", "contains", "propertyNames", "not", "if", "then", "else"}
_SCHEMA_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
_SCHEMA_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}


def properties_of(schema: Any, keyword: str = "properties") -> dict[str, Any]:
    properties = schema.get(keyword) if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _branches(schema: Mapping[str, Any], keyword: str) -> list[Any]:
    branches = schema.get(keyword)
    return branches if isinstance(branches, list) else []


def _schemas_of(schema: Mapping[str, Any], member: str) -> list[Any]:
    """Those that may apply to a member. A client's patterns could take very long to match, so any of them may."""
    if member in properties_of(schema):
        return [schema["properties"][member]]
    others = [*properties_of(schema, "patternProperties").values(), schema.get("additionalProperties")]
    if member == OTHER:
        others += [schema.get("items"), *_branches(schema, "items"), *_branches(schema, "prefixItems")]
    return [other for other in others if isinstance(other, dict)]


def without(schema: Any, is_dropped: Callable[[str, Any], bool]) -> Any:
    """A copy without some keywords, at any depth. Names of properties and values of const or enum are not keywords."""
    if not isinstance(schema, dict):
        return schema

    def copy(keyword: str, value: Any) -> Any:
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            return {name: without(inner, is_dropped) for name, inner in value.items()}
        if keyword in _SCHEMA_LISTS and isinstance(value, list):
            return [without(inner, is_dropped) for inner in value]
        return without(value, is_dropped) if keyword in _ONE_SCHEMA else value

    return {keyword: copy(keyword, value) for keyword, value in schema.items() if not is_dropped(keyword, value)}


def _named_types(names: list[Any]) -> ValueType:
    types = {_OTHER_NAMES.get(name, name) for name in (str(name).lower() for name in names)}
    types |= {"integer"} if "number" in types else set()
    return ValueType(frozenset(types)) if types and types <= JSON_TYPES else _ANY


def _own_type(schema: Mapping[str, Any]) -> ValueType:
    """From the keywords that do not lead to other schemas."""
    named = schema.get("type", [])
    allowed = _named_types(named if isinstance(named, list) else [named])
    if values := [schema["const"]] if "const" in schema else _branches(schema, "enum"):
        others = [_TYPE_NAMES[type(value)] for value in values if not isinstance(value, str)]
        strings = frozenset(value for value in values if isinstance(value, str))
        allowed &= ValueType(_named_types(others).types if others else frozenset(), strings)
    if schema.keys().isdisjoint({"type", "const", "enum", "$ref", "allOf", "anyOf", "oneOf"}):
        return _named_types([name for name, keywords in _HINTS.items() if not schema.keys().isdisjoint(keywords)])
    return allowed


class Schema:
    """One tool's parameters. Its methods take a part of the schema, and the resolver that is in force there.

    None stands for the root's resolver, which is slow to make and which most schemas never need.
    """

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._steps = 0
        self._known: dict[tuple[int, str | None], ValueType | None] = {}

    @functools.cached_property
    def _resolver(self) -> Any:
        # The two drafts name anchors differently, and schemas seldom say which they follow.
        resource = (DRAFT7 if "definitions" in self._root else DRAFT202012).create_resource(self._root)
        try:
            name = resource.id() or ""
            return referencing.Registry().with_resource(name, resource).crawl().resolver(name)
        except _MALFORMED:
            return referencing.Registry().with_resource("", referencing.Resource.opaque(self._root)).resolver()

    def parameters(self) -> Parameters:
        """Outer values come first, so that a schema too large to read loses only the types of inner ones."""
        parts = list(self._parts(self._root, None))
        top = self._members([(self._root, None)], parts)
        waiting, known = [(top, parts)], dict[frozenset[int], Parameters]()
        for owner, parts in waiting:
            for key in (*owner.named, OTHER):
                if owner.type_of(key).types.isdisjoint(("object", "array")) or len(known) >= _MOST_INNER:
                    continue
                places = [self._follow(each, resolver) for part, resolver in parts for each in _schemas_of(part, key)]
                if places and (identity := frozenset(id(part) for part, _ in places)) not in known:
                    inner_parts = [part for place in places for part in self._parts(*place)]
                    known[identity] = self._members(places, inner_parts)
                    waiting.append((known[identity], inner_parts))
                if places:
                    owner.inner[key] = known[identity]
        return top

    def _members(self, places: list[_Place], parts: list[_Place]) -> Parameters:
        """Of a value that follows one of the schemas in `places`. `parts` are all that describe it."""

        def type_of(name: str) -> ValueType:
            types = [allowed for place in places if (allowed := self._type(*place, name, 0))]
            allowed = functools.reduce(operator.or_, types) if types else _NOTHING
            return _ANY if allowed == _NOTHING else allowed

        names = dict.fromkeys(name for part, _ in parts for name in properties_of(part))
        return Parameters({name: type_of(name) for name in names}, type_of(OTHER))

    def alternatives(self, part: Any) -> list[Any]:
        """The schemas that `part` offers a choice of, through $ref and anyOf. Without a choice, just one."""
        found: list[Any] = []
        waiting: list[_Place] = [(part, None)]
        while waiting and len(found) + len(waiting) < _MOST_DEPTH:
            part, resolver = self._follow(*waiting.pop())
            if isinstance(part, dict) and part.keys() - ANNOTATIONS == {"anyOf"} and self._step():
                waiting += [(branch, resolver) for branch in reversed(_branches(part, "anyOf"))]
            else:
                found.append(part)
        return found + [part for part, _ in waiting]

    def _step(self) -> bool:
        self._steps += 1
        return self._steps < _MOST_STEPS

    def _look_up(self, part: Mapping[str, Any], resolver: Any) -> tuple[Any, Any]:
        """The target of its $ref; True, which allows anything, if there is none to be found."""
        try:
            target = (resolver or self._resolver).lookup(part["$ref"])
        except _MALFORMED:
            return True, resolver
        return target.contents, target.resolver

    def _follow(self, part: Any, resolver: Any) -> tuple[Any, Any]:
        """Goes along $refs that have only annotations beside them."""
        seen = set()
        while isinstance(part, dict) and "$ref" in part and all(key == "$ref" or key in ANNOTATIONS for key in part):
            if id(part) in seen or not self._step():
                return True, resolver
            seen.add(id(part))
            part, resolver = self._look_up(part, resolver)
        return part, resolver

    def _parts(self, part: Any, resolver: Any) -> Iterator[_Place]:
        """All the schemas that describe the same value as this one."""
        seen, waiting = set(), [(part, resolver)]
        while waiting and self._step():
            part, resolver = waiting.pop()
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part, resolver
                inner = [branch for key in ("allOf", "anyOf", "oneOf") for branch in _branches(part, key)]
                waiting += [(branch, resolver) for branch in (*inner, part.get("then"), part.get("else"))]
                waiting += [self._look_up(part, resolver)] if "$ref" in part else []

    def _type(self, part: Any, resolver: Any, member: str | None, depth: int) -> ValueType | None:
        """Of the value that `part` describes, or of that value's `member`. None if `part` does not name the member."""
        part, resolver = self._follow(part, resolver)
        if not isinstance(part, dict) or depth > _MOST_DEPTH or not self._step():
            return None if member is not None else _NOTHING if part is False else _ANY
        key = (id(part), member)
        if key not in self._known:
            self._known[key] = _NOTHING if member is None else None  # a cycle adds nothing to a choice
            self._known[key] = self._combine(part, resolver, member, depth + 1)
        return self._known[key]

    def _combine(self, part: dict[str, Any], resolver: Any, member: str | None, depth: int) -> ValueType | None:
        def any_of(branches: list[Any], member: str | None) -> ValueType | None:
            known = [each for branch in branches if (each := self._type(branch, resolver, member, depth))]
            return functools.reduce(operator.or_, known) if known else None

        if member is None:
            own: ValueType | None = _own_type(part)
        elif member in properties_of(part):
            own = self._type(part["properties"][member], resolver, None, depth)
        else:
            own = any_of(_schemas_of(part, member), None)
        rules = [own, any_of(_branches(part, "anyOf"), member), any_of(_branches(part, "oneOf"), member)]
        rules += [self._type(branch, resolver, member, depth) for branch in _branches(part, "allOf")]
        rules += [any_of([part.get("then", True), part.get("else", True)], member)] if "if" in part else []
        rules += [self._type(*self._look_up(part, resolver), member, depth)] if "$ref" in part else []
        known = [rule for rule in rules if rule]
        allowed = functools.reduce(operator.and_, known) if known else None
        return allowed | ValueType(frozenset({"null"})) if allowed and not member and part.get("nullable") else allowed
