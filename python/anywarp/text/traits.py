"""What a chat template does with tools and thinking, as found by rendering small samples with it."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any

from ..errors import InvalidArgumentError
from .formats import FALLBACK, FORMATS, THINKING_MARKS, ChatFormat
from .messages import Message
from .reasoning import USUAL_MARKS
from .template import ChatTemplate

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

PROBE_DESCRIPTION = "Probes a template."
_PARAMETERS = {"type": "object", "properties": {}}
PROBE_TOOL = {
    "type": "function",
    "function": {"name": "probe", "description": PROBE_DESCRIPTION, "parameters": _PARAMETERS},
}
_QUESTION = {"role": "user", "content": "Go."}


def _round(content: str | None, arguments: object) -> list[Message]:
    call = {"id": "a00000001", "type": "function", "function": {"name": "probe", "arguments": arguments}}
    return [
        _QUESTION,
        {"role": "assistant", "content": content, "tool_calls": [call]},
        {"role": "tool", "content": "Done.", "tool_call_id": "a00000001"},
    ]


class Traits:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        mentioned = (marks for marks in THINKING_MARKS if marks != USUAL_MARKS and marks.tokens[0] in template.text)
        self.marks = next(mentioned, USUAL_MARKS)
        self.thinks = any(token in template.text for token in self.marks.tokens)

        self.writes_calls = False  # in a syntax that we can read back
        self.arguments_as_text = False  # it wants a call's arguments as JSON text, not as a dict
        self.empty_contents: list[str | None] = [""]  # the ways to say that no text is beside a call, best first
        self.format = self._recognise()
        # Gemma 4's template puts such text after the results, and then ends the turn.
        before_call = self._sample_round(self.format, "Let me.").rpartition("probe")[0]
        self.keeps_text_beside_calls = "Let me." in before_call and not self.format.text_before_call
        self.reads_reasoning = "reasoning_content" in template.keywords
        may_inline = self.format.reasoning_in_content and self.marks == self.format.marks
        self.wants_reasoning_in_content = (
            may_inline and not self.reads_reasoning and "reasoning" not in template.keywords
        )
        self.lists_tools = PROBE_DESCRIPTION in self._sample([_QUESTION], tools=[PROBE_TOOL])
        declare = self.format.declare_tools
        self.lists_tools_in_message = bool(
            declare and not self.lists_tools and PROBE_DESCRIPTION in self._sample(declare([_QUESTION], [PROBE_TOOL]))
        )
        earlier = {"role": "assistant", "content": f"Pondered.{self.marks.close}Said."}
        sample = self._sample([_QUESTION, earlier, _QUESTION])
        self.cuts_reasoning = "Said." in sample and earlier["content"] not in sample  # out of a message's content
        # Gemma has no system role. Its template folds a first system message into the user's, but prints a later one.
        system = {"role": "system", "content": "Be brief."}
        first, later = self._sample([system, _QUESTION]), self._sample([_QUESTION, system])
        self.lacks_system_role = "system" not in first and later.count("system") > sample.count("system")
        # DeepSeek's templates gather all system messages at the top.
        gathered = self._sample([_QUESTION, {"role": "assistant", "content": "Said."}, system, _QUESTION])
        self.moves_later_systems = "Said." in gathered.partition(system["content"])[2]

    def thinking_variables(self, thinking: bool | None, effort: str | None) -> dict[str, Any]:
        """The template's own variables for a wish. What the model cannot vary gives none."""
        if thinking is None and effort is not None:
            thinking = effort != "none"
        variables: dict[str, Any] = {}
        if thinking is not None:
            switches = {name: switch for form in (*FORMATS, self.format) for name, switch in form.switches.items()}
            read = switches.keys() & self._template.variables
            variables = {name: switches[name].on if thinking else switches[name].off for name in read}
        if thinking is False:
            effort = None if variables else "none"
        if effort is not None and self._efforts:
            wanted = EFFORTS.index(effort) + 0.25  # of two that are equally near, the higher
            fitting = [each for each in self._efforts if each != "none" or effort == "none"] or self._efforts
            variables["reasoning_effort"] = min(fitting, key=lambda each: abs(EFFORTS.index(each) - wanted))
        return variables

    @functools.cached_property
    def _efforts(self) -> list[str]:
        """Those that the template takes. Some refuse all but a few.

        Others take any that they do not know for their default, which may be their highest or their lowest. So of
        efforts that give the same prompt, those count that the template names, or else the lowest run of them.
        """
        if "reasoning_effort" not in self._template.variables:
            return []
        on, known = self.thinking_variables(True, None), self.format.efforts or EFFORTS
        prompts = {effort: self._sample([_QUESTION], reasoning_effort=effort, **on) for effort in known}
        efforts = [effort for effort in known if effort in self._template.keywords and prompts[effort]]
        seen = {"", *map(prompts.get, efforts)}
        for prompt, run in itertools.groupby(known, prompts.get):
            efforts += [] if prompt in seen else run
            seen.add(prompt)
        return efforts

    def _recognise(self) -> ChatFormat:
        samples: dict[object, str] = {}  # most formats leave the history as it is, and so share theirs

        def shows(form: ChatFormat, content: str | None) -> bool:
            key = (form.history, content, self.arguments_as_text)
            if key not in samples:
                samples[key] = self._sample_round(form, content)
            turn = samples[key].rpartition(_QUESTION["content"])[2]
            prints_python = "{'x': 1}" in turn or (content is None and "None" in turn)
            return bool(re.search(form.sign, samples[key])) and not prints_python

        candidates = [form for form in FORMATS if form.known_by in self._template.text]
        for self.arguments_as_text in (False, True):
            for form in candidates:
                if contents := [content for content in ("", None) if shows(form, content)]:
                    self.writes_calls, self.empty_contents = True, contents
                    return form
        self.arguments_as_text = False
        return next((form for form in candidates if form.known_by), FALLBACK)

    def _sample_round(self, form: ChatFormat, content: str | None) -> str:
        messages = _round(content, '{"x": 1}' if self.arguments_as_text else {"x": 1})
        return self._sample(form.history(messages), tools=[PROBE_TOOL])

    def _sample(self, messages: Sequence[Message], **variables: object) -> str:
        try:
            return self._template.run(messages, variables)
        except InvalidArgumentError:
            return ""
