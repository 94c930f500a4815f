"""What an answer must look like, in llguidance's dialect of Lark. Grammars are over text, never token ids."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import reasoning
from .constraint import llguidance
from .reasoning import Phase
from .tool_formats import HERMES, ToolFormat

# No free whitespace: a model that is at a loss would write it without end.
_COMPACT = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
_NARROWING = {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text else ""


def json_rule(schema: Mapping[str, Any], lenient: bool = False) -> str:
    """A keyword that cannot be enforced is an error, unless `lenient`."""
    return "%json " + json.dumps({**schema, "x-guidance": _COMPACT | {"lenient": lenient}})


def loosened(schema: Any) -> Any:
    """Without the patterns and bounds, which are what llguidance most often cannot follow."""
    if isinstance(schema, dict):
        return {
            key: loosened(value) for key, value in schema.items() if key not in _NARROWING or isinstance(value, dict)
        }
    return [loosened(item) for item in schema] if isinstance(schema, list) else schema


def choice_rule(choices: Sequence[str]) -> str:
    return " | ".join(map(_literal, choices))


def regex_rule(pattern: str) -> str:
    return f"/{llguidance().regex_to_lark(pattern, '')}/"


@dataclass
class Grammar:
    phase: Phase
    answer: str | None = None  # a rule; None: any text
    tools: Mapping[str, str] = field(default_factory=dict)  # the rule of each one's arguments
    tool_format: ToolFormat = HERMES
    must_call: bool = False
    single_call: bool = False

    def lark(self) -> str:
        opener = _literal(reasoning.OPEN) if self.phase is Phase.UNDECIDED else ""
        starts = {
            Phase.UNDECIDED: f"thoughts reply | {self._reply('_at_once')}",
            Phase.THINKING: "thoughts reply",
            Phase.ANSWERING: "reply",
        }
        rules = [
            f"start: {starts[self.phase]}",
            "thoughts: thinking /[ \\n]{1,2}/?",
            f"thinking[lazy]: {opener} TEXT {_literal(reasoning.CLOSE)}",
            "TEXT: /(?s:.*)/",
            f"THINKS: {_literal(reasoning.OPEN)} TEXT",
            f"reply: {self._reply('')}",
        ]
        if self.answer:
            rules.append(f"answer: {self.answer}")
        return "\n".join(rules + self._call_rules())

    def _reply(self, variant: str) -> str:
        """The variant "_at_once" leaves out text that begins as thinking does, where a call may be only mentioned."""
        if not self.tools:
            return "answer"
        form = self.tool_format
        calls = f"{_literal(form.opening + form.trigger)} calls"
        if self.must_call:
            return calls
        if self.answer:
            return f"answer | {calls}"
        return f"WORDS{variant.upper()} | " + (f"preamble{variant} calls" if form.trigger else "calls")

    def _call_rules(self) -> list[str]:
        if not self.tools:
            return []
        form = self.tool_format
        more = (
            "" if self.single_call or form.separator is None else f"({_literal(form.separator + form.trigger)} call)*"
        )
        heads = (f"{_literal(form.head_of(name))} arguments_{i}" for i, name in enumerate(self.tools))
        return [
            "WORDS: " + ("TEXT" if form.trigger else "/\\s*[^{\\s](?s:.*)/"),
            "WORDS_AT_ONCE: WORDS & ~THINKS",
            f"preamble[lazy]: TEXT {_literal(form.trigger)}",
            f"preamble_at_once[lazy]: (TEXT {_literal(form.trigger)}) & ~THINKS",
            f"calls: call {more} {_literal(form.closing)}",
            f"call: ({' | '.join(heads)}) {_literal(form.tail)}",
            *(f"arguments_{i}: {rule}" for i, rule in enumerate(self.tools.values())),
        ]
