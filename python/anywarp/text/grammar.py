"""What an answer must look like, in llguidance's dialect of Lark. Grammars are over text, never token ids."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import reasoning
from .reasoning import Phase
from .tool_formats import HERMES, ToolFormat

# No free whitespace: a model that is at a loss would write it without end.
_COMPACT = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text else ""


def json_rule(schema: Mapping[str, Any], lenient: bool = False) -> str:
    """A keyword that cannot be enforced is an error, unless `lenient`."""
    return "%json " + json.dumps({**schema, "x-guidance": _COMPACT | {"lenient": lenient}})


def choice_rule(choices: Sequence[str]) -> str:
    return " | ".join(map(_literal, choices))


def regex_rule(pattern: str) -> str:
    from .constraint import llguidance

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
        thoughts = {Phase.UNDECIDED: "thoughts? ", Phase.THINKING: "thoughts ", Phase.ANSWERING: ""}[self.phase]
        opener = _literal(reasoning.OPEN) if self.phase is Phase.UNDECIDED else ""
        rules = [
            f"start: {thoughts}reply",
            "thoughts: thinking /[ \\n]{1,2}/?",
            f"thinking[lazy]: {opener} TEXT {_literal(reasoning.CLOSE)}",
            "TEXT: /(?s:.*)/",
            f"reply: {self._reply()}",
        ]
        if self.answer:
            rules.append(f"answer: {self.answer}")
        return "\n".join(rules + self._call_rules())

    def _reply(self) -> str:
        if not self.tools:
            return "answer"
        form = self.tool_format
        calls = f"{_literal(form.opening + form.trigger)} calls"
        if self.must_call:
            return calls
        if self.answer:
            return f"answer | {calls}"
        return "TEXT | preamble calls" if form.trigger else "/\\s*[^{\\s](?s:.*)/ | calls"

    def _call_rules(self) -> list[str]:
        if not self.tools:
            return []
        form = self.tool_format
        more = (
            "" if self.single_call or form.separator is None else f"({_literal(form.separator + form.trigger)} call)*"
        )
        heads = (f"{_literal(form.head_of(name))} arguments_{i}" for i, name in enumerate(self.tools))
        return [
            f"preamble[lazy]: TEXT {_literal(form.trigger)}",
            f"calls: call {more} {_literal(form.closing)}",
            f"call: ({' | '.join(heads)}) {_literal(form.tail)}",
            *(f"arguments_{i}: {rule}" for i, rule in enumerate(self.tools.values())),
        ]
