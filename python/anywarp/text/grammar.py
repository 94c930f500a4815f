"""What an answer must look like, in llguidance's dialect of Lark. Grammars are over text, never token ids."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import InvalidArgumentError
from .constraint import llguidance
from .formats import FALLBACK, CallSyntax, Tags
from .reasoning import USUAL_MARKS, Marks, Phase
from .schemas import ANNOTATIONS, Schema, properties_of, without

# No free whitespace: a model that is at a loss would write it without end.
_COMPACT = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
_PROSE = {"title", "description", "examples", "$comment"}  # most of a real schema's bytes
_NARROWING = {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri")  # llguidance's


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text else ""


def _asks_nothing(keyword: str, value: Any) -> bool:
    """To JSON Schema, a format that is not known is a note. pydantic writes many, such as "path" and "uuid4"."""
    if keyword == "format":
        return value not in _FORMATS
    return keyword in _PROSE or (keyword == "uniqueItems" and value is False)


def json_rule(schema: Mapping[str, Any], lenient: bool = False) -> str:
    """A keyword that cannot be enforced is an error, unless `lenient`."""
    return "%json " + json.dumps({**without(schema, _asks_nothing), "x-guidance": _COMPACT | {"lenient": lenient}})


@dataclass(frozen=True)
class ArgumentsRule:
    lark: str
    quoted: frozenset[str] = frozenset()  # the tagged arguments that it makes the model write as JSON


def arguments_rule(syntax: CallSyntax, schema: Mapping[str, Any], lenient: bool = False) -> ArgumentsRule:
    if syntax.tags:
        return _tagged_rule(syntax.tags, without(schema, _asks_nothing), lenient)
    return ArgumentsRule(json_rule(schema, lenient))


def _bare_value(alternatives: list[Any], value_end: str) -> str | None:
    """The rule for a value that is any string or one of some strings, or else null. None for other values."""
    choices, is_free = [], False
    for each in alternatives:
        keywords = each.keys() - ANNOTATIONS if isinstance(each, dict) else {"not a schema"}
        if not keywords or not keywords <= {"type", "enum", "const"}:
            return None
        values = [each["const"]] if "const" in each else each.get("enum")
        if values is None and each.get("type") in ("string", ["string"], ["string", "null"], ["null", "string"]):
            is_free = True
        elif values is None and each.get("type") == "null":
            choices.append("null")
        elif isinstance(values, list) and all(isinstance(value, str | None) for value in values):
            choices += ["null" if value is None else value for value in values]
        else:
            return None
    return "BARE_TEXT" if is_free else f"({choice_rule([c + value_end for c in choices])})" if choices else None


def _tagged_rule(tags: Tags, schema: Mapping[str, Any], lenient: bool) -> ArgumentsRule:
    """The properties in their order. A string with more to its schema than a list of choices is quoted, as JSON."""
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    unknown = schema.keys() - {"type", "properties", "required", "additionalProperties", *definitions, *ANNOTATIONS}
    if unknown and not lenient:
        raise InvalidArgumentError(f"This model's tool calls cannot be held to {min(unknown)}. Leave strict out.")
    if "properties" not in schema and schema.get("additionalProperties") is not False:
        before, after = tags.key.split("KEY")
        return ArgumentsRule(f"({_literal(before)} /[^<>\\n]+/ {_literal(after)} BARE_TEXT {_literal(tags.gap)})*")
    rules, quoted, required, whole = [], set(), schema.get("required"), Schema(schema)
    for key, own in properties_of(schema).items():
        if not (value := _bare_value(whole.alternatives(own), tags.value_end)):
            value = json_rule((own if isinstance(own, dict) else {}) | definitions, lenient) + _literal(tags.value_end)
            quoted.add(key)
        times = "" if isinstance(required, list) and key in required else "?"
        rules.append(f"({_literal(tags.key.replace('KEY', key))} {value} {_literal(tags.gap)}){times}")
    return ArgumentsRule(" ".join(rules) or '""', frozenset(quoted))


def loosened(schema: Any) -> Any:
    """Without the patterns and bounds, which are what llguidance most often cannot follow."""
    return without(schema, lambda keyword, _: keyword in _NARROWING)


def in_users_terms(error: str) -> str:
    """An error of llguidance without the place and the lines of our grammar, which the user has never seen."""
    error = re.split(r"\n *\d+ \| ", error)[0]
    error = re.sub(r"at \d+\(\d+\): |failed to compile JSON schema: |\. Enable 'coerce_one_of'.*", "", error)
    if unknown := re.search(r"Unimplemented keys: \[(.*)\]", error):
        advice = " In pydantic, use a list in place of a set." if "uniqueItems" in unknown[1] else ""
        return (
            f"The schema has {unknown[1]}, which cannot be enforced while an answer is written. Leave it out.{advice}"
        )
    return error


def choice_rule(choices: Sequence[str]) -> str:
    return " | ".join(map(_literal, choices))


def regex_rule(pattern: str) -> str:
    return f"/{llguidance().regex_to_lark(pattern, '')}/"


def _bare_text(tags: Tags) -> str:
    """One lexeme with its closing tag, since the lexer never gives back what it has read."""
    return f"BARE_TEXT: (TEXT & ~(TEXT {_literal(tags.value_end)} TEXT)) {_literal(tags.value_end)}"


def _head(syntax: CallSyntax, name: str) -> str:
    return " /[0-9]{1,4}/ ".join(_literal(part.replace("NAME", name)) for part in syntax.head.split("INDEX"))


def _name_starts_answer(syntax: CallSyntax) -> bool:
    return not syntax.trigger and syntax.head.startswith("NAME")


@dataclass
class Grammar:
    phase: Phase
    answer: str | None = None  # a rule; None: any text
    tools: Mapping[str, ArgumentsRule] = field(default_factory=dict)  # the rule of each one's arguments
    syntax: CallSyntax = FALLBACK.calls
    must_call: bool = False
    single_call: bool = False
    marks: Marks = USUAL_MARKS

    def lark(self) -> str:
        opener = _literal(self.marks.open) if self.phase is Phase.UNDECIDED else ""
        starts = {
            Phase.UNDECIDED: f"thoughts reply | {self._reply('_at_once')}",
            Phase.THINKING: "thoughts reply",
            Phase.ANSWERING: "reply",
        }
        rules = [
            f"start: {starts[self.phase]}",
            "thoughts: thinking /[ \\n]{1,2}/?",
            f"thinking[lazy]: {opener} TEXT {_literal(self.marks.close)}",
            "TEXT: /(?s:.*)/",
            f"THINKS: {_literal(self.marks.open)} TEXT",
            f"reply: {self._reply('')}",
        ]
        if self.answer:
            rules.append(f"answer: {self.answer}")
        return "\n".join(rules + self._call_rules())

    def _reply(self, variant: str) -> str:
        """The variant "_at_once" leaves out text that begins as thinking does, where a call may be only mentioned."""
        if not self.tools:
            return "answer"
        form = self.syntax
        calls = f"{_literal(form.opening + form.trigger)} calls"
        if self.must_call:
            return calls
        if self.answer:
            return f"answer | {calls}"
        return f"WORDS{variant.upper()} | " + (f"preamble{variant} calls" if form.trigger else "calls")

    def _call_rules(self) -> list[str]:
        if not self.tools:
            return []
        form = self.syntax
        more = "" if self.single_call or form.separator is None else f"({_literal(form.between)} call)*"
        if more and form.closing and not form.separator:
            # The next trigger and the closing begin alike. If nothing else could follow a call, llguidance would force
            # that common start as ordinary tokens, and the model could write neither as the one token that it is.
            more = f'"\\n"? ({_literal(form.between)} call "\\n"?)*'
        start = '" "? "[" ' if form.listed else ""
        heads = (f"HEAD_{i} arguments_{i}" for i in range(len(self.tools)))
        # The lexer would take the space after thinking for the start of WORDS, unless a head can begin with it too.
        space = "/[ \\n]{0,2}/ " if _name_starts_answer(form) else ""
        return [
            f"WORDS: {self._words()}",
            "WORDS_AT_ONCE: WORDS & ~THINKS",
            f"preamble[lazy]: TEXT {_literal(form.trigger)}",
            f"preamble_at_once[lazy]: (TEXT {_literal(form.trigger)}) & ~THINKS",
            f"calls: {start}call {more} {_literal(form.closing)}",
            f"call: ({' | '.join(heads)}) {_literal(form.tail)}",
            *(f"HEAD_{i}: {space}{_head(form, name)}" for i, name in enumerate(self.tools)),
            *(f"arguments_{i}: {rule.lark}" for i, rule in enumerate(self.tools.values())),
            *([_bare_text(form.tags)] if form.tags else []),
        ]

    def _words(self) -> str:
        """Text that the parser will not take for the start of a call."""
        form = self.syntax
        if _name_starts_answer(form):
            return f"TEXT & ~(/\\s*/ ({choice_rule(list(self.tools))}) / *\\n/ TEXT)"
        return "TEXT" if form.trigger else "/\\s*[^{\\s](?s:.*)/"
