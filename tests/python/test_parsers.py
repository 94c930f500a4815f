"""The parsers of reasoning and of tool calls: examples, and seeded tests that cuts in the text change nothing."""

import random

import pytest

from anywarp.text.reasoning import Phase, ReasoningParser
from anywarp.text.tool_calls import ToolCallParser
from anywarp.text.tool_formats import DEEPSEEK, HERMES, LLAMA


def parse(pieces, form=HERMES, phase=Phase.UNDECIDED):
    thoughts, calls = ReasoningParser(phase), ToolCallParser(form, {"f", "g"})
    parts = [*map(thoughts.feed, pieces), thoughts.flush()]
    content = "".join(calls.feed(text) for _, text in parts) + calls.flush()
    return "".join(text for text, _ in parts), content, [(call.name, call.arguments) for call in calls.calls]


def cut(text, rng):
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randint(0, len(text))))
    return [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def hermes(body):
    return f"<tool_call>\n{body}\n</tool_call>"


TRICKY = '{"a": "} </tool_call> \\\\", "b": [{"\\"": "```"}]}'
EXAMPLES = [
    (HERMES, "a < b <tool_ \n", "a < b <tool_ \n", []),
    (HERMES, f"Look. \n{HERMES.write([('f', TRICKY), ('new', '{}')])}\n", "Look.", [("f", TRICKY), ("new", "{}")]),
    (HERMES, hermes('{"arguments": {"a": "é"}, "name": "f"}'), "", [("f", '{"a": "é"}')]),
    (HERMES, hermes('{"name": "f", "arguments": "{\\"a\\": 1}"}'), "", [("f", '{"a": 1}')]),
    (HERMES, hermes('{"name": "f"}') + " Done.", "Done.", [("f", "{}")]),
    (HERMES, hermes('{"name": "f", "arguments": {}') + hermes('{"name": "g"}'), "", [("f", "{}"), ("g", "{}")]),
    (HERMES, '<tool_call>{"name": "f", "arguments": {}, "id": 1}', "", [("f", "{}")]),
    (HERMES, hermes('{"nome": "f"}'), hermes('{"nome": "f"}'), []),
    (HERMES, hermes('{"name": "f", "arguments": 3}'), hermes('{"name": "f", "arguments": 3}'), []),
    (HERMES, "Write <tool_call> first." + " And so on." * 40, "Write <tool_call> first." + " And so on." * 40, []),
    (HERMES, '<tool_call>\n{"name": "f", "argu', '<tool_call>\n{"name": "f", "argu', []),
    (
        HERMES,
        "I use <tool_call> tags.\n" + hermes('{"name": "f"}') + " So.",
        "I use <tool_call> tags.\nSo.",
        [("f", "{}")],
    ),
    (
        HERMES,
        hermes('{"name": "f", "arguments": {"a": 1') + hermes('{"name": "g"}'),
        "",
        [("f", '{"a": 1\n'), ("g", "{}")],
    ),
    (LLAMA, f' {{"name": "f", "parameters": {TRICKY}}}; more', "", [("f", TRICKY)]),
    (LLAMA, '{"type": "function", "name": "g", "parameters": {}}', "", [("g", "{}")]),
    (LLAMA, '{"name": "Ada", "parameters": {}}', '{"name": "Ada", "parameters": {}}', []),
    (LLAMA, 'Send {"name": "f", "parameters": {}}', 'Send {"name": "f", "parameters": {}}', []),
    (DEEPSEEK, f"So:\n{DEEPSEEK.write([('f', TRICKY), ('g', '{}')])}", "So:", [("f", TRICKY), ("g", "{}")]),
]


@pytest.mark.parametrize(("form", "text", "content", "calls"), EXAMPLES)
def test_tool_calls(form, text, content, calls):
    rng = random.Random(0)
    for pieces in ([text], text, *(cut(text, rng) for _ in range(10))):
        assert parse(pieces, form) == ("", content, calls)


def test_arguments_stream_before_the_call_is_whole():
    parser = ToolCallParser(HERMES, {"f"})
    assert parser.feed('Hi <tool_call>{"name": "f", "arguments": {"a": "lo') == "Hi"
    assert parser.calls[0].arguments == '{"a": "lo'


def test_cuts_never_change_the_result_and_plain_text_is_kept_whole():
    rng = random.Random(1)
    parts = ["<think>", "</think>", "<", "</", "think>", " ", "\n", "x", "好", "{", "}", '"', "\\", "[", "<tool_"]
    for _ in range(1500):
        form, phase = rng.choice([HERMES, LLAMA, DEEPSEEK]), rng.choice(list(Phase))
        more = [form.trigger, form.head_of("f"), form.tail, form.opening, form.write([("g", TRICKY)])]
        text = "".join(rng.choices(parts + more, k=rng.randint(0, 12)))
        reasoning, content, calls = parse([text], form, phase)
        assert parse(cut(text, rng), form, phase) == (reasoning, content, calls), text
        if phase is Phase.ANSWERING and not calls:
            assert content == text


@pytest.mark.parametrize(
    ("prompt", "continued", "phase"),
    [
        ("assistant\n<think>\n", False, Phase.THINKING),
        ("assistant\n<think>\n\n</think>\n\n", False, Phase.ANSWERING),
        ("user\nWhat is <think>?\nassistant\n", False, Phase.UNDECIDED),
        ("<think>Let me", True, Phase.THINKING),
        ("<think>a</think>So", True, Phase.ANSWERING),
    ],
)
def test_the_phase_comes_from_the_end_of_the_prompt(prompt, continued, phase):
    assert Phase.after(prompt, continued) is phase
