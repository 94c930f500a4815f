"""What an answer must look like, in llguidance's dialect of Lark. Grammars are over text, never token ids."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .argument_rules import ArgumentsRule, arguments_rule
from .constraint import llguidance
from .formats import FALLBACK, CallSyntax
from .lark import choice_rule, json_rule, literal
from .reasoning import USUAL_MARKS, Marks, Phase
from .schemas import without

__all__ = [
    "ArgumentsRule",
    "Grammar",
    "arguments_rule",
    "choice_rule",
    "in_users_terms",
    "json_rule",
    "loosened",
    "regex_rule",
]

_NARROWING = {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}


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


def regex_rule(pattern: str) -> str:
    return f"/{llguidance().regex_to_lark(pattern, '')}/"


def _head(syntax: CallSyntax, name: str) -> str:
    return " /[0-9]{1,4}/ ".join(literal(part.replace("NAME", name)) for part in syntax.head.split("INDEX"))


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
        calls = self._calls() if self.tools else None
        starts = self.marks.start_rules(self.phase, not self.must_call, bool(self.answer), calls) or self._start_rules()
        rules = [*starts, "TEXT: /(?s:.*)/", f"THINKS: {literal(self.marks.open)} TEXT"]
        if self.answer:
            rules.append(f"answer: {self.answer}")
        return "\n".join(rules + self._call_rules())

    def _start_rules(self) -> list[str]:
        opener = literal(self.marks.open) if self.phase is Phase.UNDECIDED else ""
        starts = {
            Phase.UNDECIDED: f"thoughts reply | {self._reply('_at_once')}",
            Phase.THINKING: "thoughts reply",
            Phase.ANSWERING: "reply",
        }
        return [
            f"start: {starts[self.phase]}",
            "thoughts: thinking /[ \\n]{1,2}/?",
            f"thinking[lazy]: {opener} TEXT {literal(self.marks.close)}",
            f"reply: {self._reply('')}",
        ]

    def _calls(self) -> str:
        return f"{literal(self.syntax.opening + self.syntax.trigger)} calls"

    def _reply(self, variant: str) -> str:
        """The variant "_at_once" leaves out text that begins as thinking does, where a call may be only mentioned."""
        if not self.tools:
            return "answer"
        form, calls = self.syntax, self._calls()
        if self.must_call:
            return calls
        if self.answer:
            return f"answer | {calls}"
        return f"WORDS{variant.upper()} | " + (f"preamble{variant} calls" if form.trigger else "calls")

    def _call_rules(self) -> list[str]:
        if not self.tools:
            return []
        form = self.syntax
        more = "" if self.single_call or form.separator is None else f"({literal(form.between)} call)*"
        if more and form.closing and not form.separator and not form.grouped:
            # The next trigger and the closing begin alike. If nothing else could follow a call, llguidance would force
            # that common start as ordinary tokens, and the model could write neither as the one token that it is.
            more = f'"\\n"? ({literal(form.between)} call "\\n"?)*'
        start = '" "? "[" ' if form.listed else ""
        heads = (f"HEAD_{i} arguments_{i}" for i in range(len(self.tools)))
        # The lexer would take the space after thinking for the start of WORDS, unless a head can begin with it too.
        space = "/[ \\n]{0,2}/ " if _name_starts_answer(form) else ""
        named = {name: rule for tool in self.tools.values() for name, rule in tool.named.items()}
        return [
            f"WORDS: {self._words()}",
            "WORDS_AT_ONCE: WORDS & ~THINKS",
            f"preamble[lazy]: TEXT {literal(form.trigger)}",
            f"preamble_at_once[lazy]: (TEXT {literal(form.trigger)}) & ~THINKS",
            f"calls: {start}call {more} {literal(form.closing)}",
            f"call: ({' | '.join(heads)}) {literal(form.tail)}",
            *(f"HEAD_{i}: {space}{_head(form, name)}" for i, name in enumerate(self.tools)),
            *(f"arguments_{i}: {rule.lark}" for i, rule in enumerate(self.tools.values())),
            *(f"{name}: {rule}" for name, rule in named.items()),
        ]

    def _words(self) -> str:
        """Text that the parser will not take for the start of a call."""
        form = self.syntax
        if _name_starts_answer(form):
            return f"TEXT & ~(/\\s*/ ({choice_rule(list(self.tools))}) / *\\n/ TEXT)"
        return "TEXT" if form.trigger else "/\\s*[^{\\s](?s:.*)/"
