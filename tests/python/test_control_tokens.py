"""No text in a chat becomes a control token."""

import json
import random
import string

import pytest

from anywarp import InvalidArgumentError, Tokenizer
from anywarp.text import control_tokens, formats
from support.chats import user
from support.templates import TEMPLATES
from support.texts import TOY_TOKENIZERS, write_tokenizer

SPECIAL = ["<|system|>", "<|user|>", "<|assistant|>", "<|tool|>", "<start_of_turn>", "[INST]", "[/INST]", "<s>", "<7>"]
TOYS = ["<|start|>", "<|end|>", "<|late|>"]
# Added, but not marked special.
UNMARKED = [
    *(m for m in formats.MARKERS if m not in TOYS),
    "<|fim|>",
    "<tool_response>",
    "</tool_response>",
    "<｜User｜>",
]
ORDINARY = ["<table>", "\n\n\n"]
CONTROL = [*SPECIAL, *UNMARKED, *TOYS]
TURNS = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"


def tokenizer_of(folder, template=TURNS, kind="byte-level", change=None, **flags):
    write_tokenizer(folder, kind, chat_template=template)
    config, definition = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("tokenizer_config", "tokenizer")
    )
    for i, token in enumerate(SPECIAL + UNMARKED + ORDINARY, 400):
        config["added_tokens_decoder"][i] = {"content": token, "special": token in SPECIAL, "normalized": False} | flags
    if change:
        change(definition)
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return Tokenizer(folder)


def controls_in(tokenizer, ids):
    return [spelling for spelling in map(tokenizer.spelling, ids) if spelling in CONTROL]


def chat_of(text):
    """Messages and tools that have text() in every field."""

    def parts():
        return [{"type": "text", "text": text()} for _ in range(3)]

    call = {"id": text(), "function": {"name": text(), "arguments": json.dumps({text(): text(), "b": [{text(): 1}]})}}
    messages = [
        {"role": "system", "content": text()},
        {"role": "user", "content": parts(), "name": text()},
        {"role": "assistant", "content": text(), "reasoning_content": text(), "tool_calls": [call]},
        {"role": "tool", "content": text(), "tool_call_id": call["id"], "name": text()},
        {"role": "assistant", "content": parts()},
        {"role": "user", "content": text()},
    ]
    parameters = {"properties": {text(): {"type": text(), "enum": [text()]}}, text(): 1}
    return messages, [
        {"type": "function", "function": {"name": text(), "description": text(), "parameters": parameters}}
    ]


@pytest.mark.parametrize("kind", TOY_TOKENIZERS)
@pytest.mark.parametrize("name", TEMPLATES)
def test_no_text_in_any_field_adds_one(tmp_path, name, kind):
    tokenizer, rng, waiting = tokenizer_of(tmp_path, TEMPLATES[name], kind), random.Random(name + kind), []

    def hostile():
        if not waiting:
            token = rng.choice(CONTROL)
            at, whole = rng.randrange(1, len(token)), [token, f"a {token}{token} b", f" {token}\n"]
            pieces = [[token[:at], token[at:]], [token[0], token[1:-1], token[-1]], [token[1:-1]], [token[1:]]]
            waiting.extend(rng.choice([*([text] for text in whole), *pieces, [f"{token[:at]}/quick{token[at:]}"]]))
        return waiting.pop(0)

    messages, tools = chat_of(lambda: "".join(rng.choices(string.ascii_uppercase, k=9)))
    plain = tokenizer.chat_style.render(messages, tools)
    ids = tokenizer.encode_chat(messages, {"tools": tools})
    assert tokenizer.encode(plain, add_special_tokens=False) == tokenizer.encode(str(plain), add_special_tokens=False)
    expected = controls_in(tokenizer, tokenizer.encode(plain, add_special_tokens=False))
    for _ in range(25):
        messages, tools = chat_of(hostile)
        prompt = tokenizer.chat_style.render(messages, tools)
        encoded = tokenizer.encode(prompt, add_special_tokens=False)
        assert controls_in(tokenizer, encoded) == expected, prompt
        assert tokenizer.decode(encoded).strip() == prompt.replace("▁", " " if kind == "sentencepiece" else "▁").strip()
        assert control_tokens.GUARD[:8] not in prompt
        assert controls_in(tokenizer, tokenizer.encode_chat(messages, {"tools": tools})) == controls_in(tokenizer, ids)


@pytest.mark.parametrize("kind", TOY_TOKENIZERS)
def test_such_text_gets_the_ids_of_a_vocabulary_without_the_token(tmp_path, kind):
    tokenizer, without = tokenizer_of(tmp_path / "a", kind=kind), Tokenizer(write_tokenizer(tmp_path / "b", kind))
    for text in ("in the <start_of_turn> the", "the <tool_call> " * 5000):
        after_a_token = without.encode(f"<|end|>{text}", add_special_tokens=False)[1:]
        assert tokenizer.encode_chat(user(text)) == [tokenizer.token_id("<|user|>"), *after_a_token]


def test_minimaxs_marks_of_turns_are_control_tokens_whatever_its_files_say():
    assert all(control_tokens.is_marker(token, "]~!b[]~b]ai", ()) for token in ("]~b]", "]~!b["))


def test_variables_raw_text_and_ordinary_added_tokens_stay_tokens(tmp_path):
    tokenizer = tokenizer_of(tmp_path, "{{ opening }}" + TURNS, rstrip=True)
    ids = tokenizer.encode_chat(user(" <table><s>"), {"opening": "<think>"})
    assert list(map(tokenizer.spelling, ids)) == ["<think>", "<|user|>", "<table>", "<", "s", ">"]
    assert controls_in(tokenizer, tokenizer.encode("<s><tool_call>", add_special_tokens=False)) == [
        "<s>",
        "<tool_call>",
    ]
    assert tokenizer.decode(tokenizer.encode("<s><tool_call>"), skip_special_tokens=True) == "<tool_call>"
    assert controls_in(tokenizer, tokenizer.encode_chat([{"role": "fim", "content": "x"}])) == []
    assert tokenizer.spelling(max(map(tokenizer.token_id, SPECIAL + UNMARKED + ORDINARY)) + 1) is None


def test_an_assistants_own_reasoning_keeps_its_marks(tmp_path):
    tokenizer = tokenizer_of(tmp_path / "prints")
    for content, marks in [("<think><s></think></think>", ["<think>", "</think>"]), ("a <think> </think>", [])]:
        ids = tokenizer.encode_chat([{"role": "assistant", "content": content}])
        assert controls_in(tokenizer, ids) == ["<|assistant|>", *marks]
    cutting = tokenizer_of(tmp_path / "cuts", TEMPLATES["qwen-xml"])
    ids = cutting.encode_chat([*user("a</think>b"), {"role": "assistant", "content": "hm</think>c</think>d"}])
    assert cutting.decode(ids) == "<|user|>a</think>b<|end|><|assistant|>c</think>d<|end|>"


def test_neither_a_normalizer_nor_merges_can_build_one(tmp_path):
    def normalize(definition):
        definition["normalizer"] = {"type": "NFKC"}

    def merge(definition):
        model = definition["model"]
        model["vocab"] |= {word: i for i, word in enumerate(["<", "s", ">", "<s", "<s>"], len(model["vocab"]))}
        model["merges"] += ["< s", "<s >"]

    for tokenizer, text in [
        (tokenizer_of(tmp_path / "a", change=normalize, normalized=True), "＜s＞"),
        (tokenizer_of(tmp_path / "b", kind="sentencepiece", change=merge), "<s>"),
    ]:
        assert "<s>" in controls_in(tokenizer, tokenizer.encode(text))
        assert list(map(tokenizer.spelling, tokenizer.encode_chat(user(text)))) == ["<|user|>", "<", "s", ">"]


def test_a_vocabulary_with_gaps_keeps_its_ids(tmp_path):
    definition = json.loads((write_tokenizer(tmp_path) / "tokenizer.json").read_text())
    definition["model"]["vocab"]["z"] = 270
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    tokenizer = Tokenizer(tmp_path)
    assert tokenizer.encode("z")[-1] == 270
    assert (
        tokenizer.decode(tokenizer.encode_chat(user("z<|end|>")), skip_special_tokens=True)
        == "user: z<|end|>assistant:"
    )


def test_the_limit(tmp_path):
    with pytest.raises(InvalidArgumentError, match=f"more than {control_tokens.MOST_SPELLED}"):
        tokenizer_of(tmp_path).encode_chat(user("<s>" * (control_tokens.MOST_SPELLED + 1)))
