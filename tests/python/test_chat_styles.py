"""What each family's template needs of a chat. The templates here follow their rules, in short."""

import dataclasses
import random
import re

import pytest

import anywarp
from anywarp.text.reasoning import Phase, ReasoningParser
from anywarp.text.tokenizer import Tokenizer
from support.chats import tool, user
from support.devices import CARD, on_card
from support.family_models import FAMILY_MODELS
from support.templates import TEMPLATES
from support.texts import TOY_VOCAB, write_tokenizer

# An answer opens with a block of reasoning, which later turns leave out.
QWEN = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] | trim }}<|end|>\n{% endfor %}"
    "<|start|>assistant\n{{ '<think>\\n' }}"
)
GLM4_TURN = "{% if m.content %}<|{{ m.role }}|>{{ m.metadata }}{{ '\\n' + m.content }}{% endif %}"
GLM4_LISTS = {
    "in a message": "{% for m in messages %}{{ m.tools | tojson if m.tools }}" + GLM4_TURN + "{% endfor %}",
    "in a variable": "{{ tools | tojson if tools }}{% for m in messages %}" + GLM4_TURN + "{% endfor %}",
}
MISTRAL = (
    "[THINK]{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
    "[TOOL_CALLS]{{ c.function.name }}[CALL_ID]{{ c.id }}[ARGS]{% endfor %}{{ m.tool_call_id }}{% endfor %}"
)
CALL = {"id": "call_0123456789", "type": "function", "function": {"name": "dice", "arguments": '{"sides": 6}'}}
ROUND = [
    *user("Roll."),
    {"role": "assistant", "content": "Yes.", "tool_calls": [CALL]},
    {"role": "tool", "content": "4", "tool_call_id": CALL["id"]},
]


def style_of(folder, template):
    return Tokenizer(write_tokenizer(folder, chat_template=template)).chat_style


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
def test_the_second_turn_of_a_qwen3_5_chat_reuses_the_first(tmp_path, device):
    model = FAMILY_MODELS["qwen3_5"]
    model = dataclasses.replace(
        model, settings=model.settings | {"vocab_size": TOY_VOCAB, "max_position_embeddings": 999}
    )
    folder, first = write_tokenizer(model.write(tmp_path), chat_template=QWEN), user("Count to 100, " * 9)
    settings = {"max_tokens": 70, "temperature": 0, "ignore_eos": True, "logprobs": 0}
    with anywarp.LLM(folder, device, "float32") as llm:
        opening = llm.chat(first, **settings).prompt_token_ids
        second = [*first, {"role": "assistant", "content": "hm</think>1, 2"}, *user("Go on.")]
        reused = llm.chat(second, **settings)
        with pytest.raises(anywarp.InvalidArgumentError, match="only text, not image"):
            llm.chat(user([{"type": "image", "image": "cat.png"}]))
    with anywarp.LLM(folder, device, "float32") as llm:
        fresh = llm.chat(second, **settings)
    assert reused.prompt_token_ids[: len(opening)] != opening
    assert reused.cached_tokens > len(opening) - 40 > fresh.cached_tokens == 0
    assert reused.token_ids == fresh.token_ids
    assert [t.logprob for t in reused.logprobs] == pytest.approx([t.logprob for t in fresh.logprobs], abs=1e-3)


@pytest.mark.parametrize("where", GLM4_LISTS)
def test_glm4_gets_its_calls_as_metadata_and_results_as_observations(tmp_path, where):
    prompt = style_of(tmp_path, GLM4_LISTS[where]).render(ROUND, [tool("dice", faces={})], {})
    assert prompt.count('"faces": {}') == 1
    assert prompt.endswith('<|assistant|>\nYes.<|assistant|>dice\n{"sides": 6}<|observation|>\n4')


def test_mistral_gets_matching_ids_of_nine_characters_and_has_its_own_marks(tmp_path):
    style = style_of(tmp_path, MISTRAL)
    in_call, in_result = style.render(ROUND, [tool("dice")], {}).split("[CALL_ID]")[1].split("[ARGS]")
    assert (len(in_call), in_call.isalnum(), in_result) == (9, True, f"4{in_call}")
    assert (style.traits.thinks, style.traits.marks) == (True, ("[THINK]", "[/THINK]"))
    assert ReasoningParser(Phase.UNDECIDED, style.traits.marks).feed("[THINK]a</think>[/THINK]b") == ("a</think>", "b")


def random_chat(rng):
    """Each text is a word of its own, in order."""
    words, chat = (f"word{i}_" for i in range(99)), []
    for role in rng.choices(["system", "developer", "user", "user", "assistant", "call", "tool"], k=rng.randint(1, 7)):
        if role != "call":
            chat.append({"role": role, "content": next(words)})
            continue
        arguments = [
            "",
            "null",
            '{"a": "cu',
            "[1]",
            "{'a': 1}",
            '"{}"',
            '{"a": "\\ud83d',
            '{"a":' * 999,
            {"a": 1},
            None,
        ]
        content, count = rng.choice([None, "", next(words)]), rng.randint(1, 2)
        functions = [{"name": "dice", "arguments": rng.choice(arguments)} for _ in range(count)]
        calls = [{"id": f"id{i}", "function": function} for i, function in enumerate(functions)]
        chat.append({"role": "assistant", "content": content, "tool_calls": calls})
        chat += [{"role": "tool", "tool_call_id": call["id"], "content": next(words)} for call in calls]
    return chat


@pytest.mark.parametrize("name", TEMPLATES)
def test_any_history_renders_and_no_message_is_dropped(tmp_path, name):
    tokenizer, rng = Tokenizer(write_tokenizer(tmp_path, chat_template=TEMPLATES[name])), random.Random(name)
    for _ in range(60):
        chat, tools = random_chat(rng), rng.choice([[], [tool("listed")]])
        prompt = tokenizer.chat_style.render(chat, tools)
        assert sorted(re.findall(r"word\d+_", prompt)) == sorted(re.findall(r"word\d+_", str(chat))), chat
        assert prompt.count("dice") >= str(chat).count("dice")
        assert ("listed" in prompt) == bool(tools)
        assert not re.search(r"None|\d{12}", prompt)
        tokenizer.encode(prompt, add_special_tokens=False)


def said(*turns):
    roles = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}
    return [{"role": roles[turn[0]], "content": turn} for turn in turns]


@pytest.mark.parametrize(
    ("name", "turns", "expected"),
    [
        ("hermes", "s1 s2 u1 s3", "<|system|>s1<|end|><|system|>s2<|end|><|user|>u1<|end|><|system|>s3<|end|>"),
        ("qwen-xml", "s1 d2 u1 s3", "<|system|>s1\n\nd2<|end|><|user|>u1<|end|><|user|>s3<|end|>"),
        ("deepseek-v3", "s1 s2 u1", "s1\n\ns2<|user|>u1<|end|>"),
        ("deepseek-v3", "s1 u1 a1 s2", "s1<|user|>u1<|end|><|assistant|>a1<|end|><|user|>s2<|end|>"),
        ("gemma", "s1 u1 s2 u2", "<start_of_turn>user\ns1\n\nu1\n\ns2\n\nu2<|end|>"),
        ("gemma", "a1 a2", "<start_of_turn>user\n<|end|><start_of_turn>model\na1\n\na2<|end|>"),
        ("mixtral", "s1 u1 a1 u2", "[INST] s1\n\nu1 [/INST]a1<|end|>[INST] u2 [/INST]"),
    ],
)
def test_a_chat_is_changed_no_more_than_its_template_needs(tmp_path, name, turns, expected):
    tokenizer = Tokenizer(write_tokenizer(tmp_path, chat_template=TEMPLATES[name]))
    assert tokenizer.decode(tokenizer.encode_chat(said(*turns.split()))) == expected


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name not in ("gemma", "mixtral", "harmony")])
def test_each_format_is_recognised_and_its_history_is_what_the_model_wrote(tmp_path, name):
    style = style_of(tmp_path, TEMPLATES[name])
    syntax, prompt = style.traits.format.calls, style.render(ROUND, [tool("dice")])
    assert style.traits.format.name == name
    assert re.search(r"Yes\.\s*(<\|end\|><\|assistant\|>)?" + re.escape(syntax.opening + syntax.trigger), prompt)
    assert syntax.head_of("dice") + syntax.spell('{"sides": 6}') in prompt
    assert ("These tools are at hand" in prompt) == (name == "deepseek-v3")
    assert not name.startswith("kimi") or prompt.count("functions.dice:0") == 2


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_last_message_can_be_continued(tmp_path, name):
    prompt = style_of(tmp_path, TEMPLATES[name]).render([*said("s1", "u1"), *said("a <|end|> [")], continued=True)
    assert prompt.endswith("a <|end|> [")
    assert "s1" in prompt


def test_a_default_prompt_that_speaks_of_systems_changes_nothing(tmp_path):
    default = "{{ 'Mind the file system.' if messages[0].role != 'system' }}"
    style = style_of(tmp_path, default + "{% for m in messages %}[{{ m.role[0] }}]{{ m.content }}{% endfor %}")
    assert style.render(said("s1", "u1", "s2")) == "[s]s1[u]u1[s]s2"


def test_a_message_that_no_repair_brings_back_is_an_error(tmp_path):
    with pytest.raises(anywarp.InvalidArgumentError, match="leaves out message 0"):
        style_of(tmp_path, "{{ messages[-1].content }}").render(said("u1", "a1", "u2"))


EFFORTS = "{{ reasoning_effort if reasoning_effort in ('low', 'medium', 'xhigh') else raise_exception('?') }}"


@pytest.mark.parametrize(
    ("template", "effort", "expected"),
    [
        ("{{ thinking }}", "high", {"thinking": True}),
        ("{{ enable_thinking }}", "none", {"enable_thinking": False}),
        ("<think> {# thinking #}", "none", {}),
        (EFFORTS, "high", {"reasoning_effort": "xhigh"}),
        (EFFORTS, "none", {"reasoning_effort": "low"}),
        ("{{ enable_thinking }}" + EFFORTS, "minimal", {"enable_thinking": True, "reasoning_effort": "low"}),
        ("{{ enable_thinking }}" + EFFORTS, "none", {"enable_thinking": False}),
        # GLM-5.2's takes any other effort for its highest, and DeepSeek-V4's for its lowest.
        ("{{ 'high' if reasoning_effort == 'high' else 'max' }}", "low", {"reasoning_effort": "high"}),
        (".{{ reasoning_effort if reasoning_effort in ('high', 'max') }}", "xhigh", {"reasoning_effort": "max"}),
        (".{{ reasoning_effort if reasoning_effort in ('high', 'max') }}", "low", {"reasoning_effort": "low"}),
        (TEMPLATES["harmony"], "none", {"reasoning_effort": "low"}),
        (TEMPLATES["harmony"], "max", {"reasoning_effort": "high"}),
    ],
)
def test_an_effort_becomes_the_templates_own_variables(tmp_path, template, effort, expected):
    assert style_of(tmp_path, template).traits.thinking_variables(None, effort) == expected
