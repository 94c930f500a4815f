"""Tokenizers into GGUF metadata and back."""

import json
from pathlib import Path

import pytest

from anywarp import LLM, BadModelError, Tokenizer, UnsupportedError
from anywarp.text.from_gguf import from_gguf
from anywarp.text.gguf_vocabulary import WHOLE_DEFINITION
from anywarp.text.pre_tokenizers import PRE_TOKENIZERS, name_of
from anywarp.text.to_gguf import to_gguf
from support import trained
from support.quantizing import edit_json, quantize
from support.texts import CHATS, CORPUS, RICH_TEMPLATE, TOY_VOCAB, write_tokenizer

EXPECTED = trained.expected("texts")
HI = [{"role": "user", "content": "Hi"}]


def rebuilt(metadata):
    return Tokenizer(from_gguf(Path("model.gguf"), json.loads(json.dumps(metadata))))


def from_keys(**keys):
    return rebuilt({f"tokenizer.ggml.{key}": value for key, value in keys.items()})


def test_the_trained_tokenizer_needs_only_the_usual_keys(trained_model):
    metadata = to_gguf(Tokenizer(trained_model), 49152)
    assert (metadata["tokenizer.ggml.pre"], WHOLE_DEFINITION in metadata) == ("smollm", False)
    tokenizer = rebuilt(metadata)
    assert [tokenizer.encode(text) for text in CORPUS] == EXPECTED["trained ids"]
    assert [tokenizer.decode(ids) for ids in EXPECTED["trained ids"]] == EXPECTED["trained decoded"]
    for chat, arguments in CHATS.items():
        assert tokenizer.encode_chat(*arguments) == EXPECTED[f"trained {chat}"]["ids"]


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_a_file_gives_the_ids_of_its_source(toy_copy, tmp_path, caplog, kind):
    write_tokenizer(toy_copy, kind)
    (tmp_path / "alone").mkdir()
    file = quantize(toy_copy, tmp_path / "alone/model.gguf")
    # This SentencePiece puts no space after a special token, which GGUF has no key for.
    assert ("llama.cpp may give others" in caplog.text) == (kind == "sentencepiece")
    for tokenizer in (Tokenizer(file), Tokenizer(file.parent), Tokenizer(file.rename(tmp_path / "sha256-0123"))):
        assert [tokenizer.encode(text) for text in CORPUS] == EXPECTED[f"{kind} ids"]
        assert [tokenizer.decode(ids) for ids in EXPECTED[f"{kind} ids"]] == EXPECTED[f"{kind} decoded"]
        assert tokenizer.encode_chat(HI).count(tokenizer.bos_token_id) == 1
        assert tokenizer.token_bytes(TOY_VOCAB - 1) == tokenizer.token_bytes(tokenizer.eos_token_id) == b""
        assert tokenizer.token_bytes(0) == b"<think>"


def test_named_templates(tmp_path):
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": RICH_TEMPLATE}]
    template = rebuilt(to_gguf(Tokenizer(write_tokenizer(tmp_path, chat_template=named)), TOY_VOCAB)).chat_template
    assert template.render(HI, {"tools": []}) == "tools"
    assert template.render(HI).startswith("<|start|>")


PIECES = {"▁": -9, "a": -9, "b": -9, "c": -9, "ab": -2, "bc": -1, "▁a": -3, "▁▁": -20, "▁▁▁": -20}
SENTENCEPIECE = {
    "model": "llama",
    "tokens": ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *PIECES],
    "token_type": [2, 3, 3] + [6] * 256 + [1] * len(PIECES),
    "scores": [0] * 259 + list(PIECES.values()),
}


@pytest.mark.parametrize(
    ("keys", "text", "expected"),
    [
        ({}, "abc", "<s> ▁a bc"),
        ({}, "é", "<s> ▁ <0xC3> <0xA9>"),
        ({}, "b     b", "<s> ▁ b ▁▁▁ ▁▁ b"),
        ({}, "a</s>a", "<s> ▁a </s> ▁a"),
        ({"scores": [-1000.0] * 268}, "abc", "<s> ▁ ab c"),
        ({"add_space_prefix": False}, "a a", "<s> a ▁a"),
        ({"add_bos_token": False, "add_eos_token": True}, "a", "▁a </s>"),
    ],
)
def test_sentencepiece(keys, text, expected):
    tokenizer = from_keys(**SENTENCEPIECE | keys)
    ids = tokenizer.encode(text)
    assert [tokenizer.spelling(token) for token in ids] == expected.split()
    assert "</s>" in text or tokenizer.decode(ids, skip_special_tokens=True) == text


def with_tokens(kind, *tokens):
    """SENTENCEPIECE with more."""
    more = {"tokens": list(tokens), "token_type": [kind] * len(tokens), "scores": [0] * len(tokens)}
    return SENTENCEPIECE | {key: SENTENCEPIECE[key] + entries for key, entries in more.items()}


def test_gemma_4_follows_its_merges_and_is_written_as_it_was_read():
    keys = with_tokens(1, "<bos>", "<|turn>", "<turn|>", "<|tool_response>") | {"add_bos_token": False}
    keys["token_type"][268] = 3
    tokenizer = from_keys(**keys | {"model": "gemma4", "merges": ["a b", "b c", "▁ a"], "bos_token_id": 268})
    metadata = to_gguf(tokenizer, 272)
    assert (metadata["tokenizer.ggml.model"], WHOLE_DEFINITION in metadata) == ("gemma4", False)
    for each in (tokenizer, rebuilt(metadata)):
        ids = each.encode("<|turn>abc a é")
        assert " ".join(map(each.spelling, ids)) == "<bos> <|turn> ab c ▁a ▁ <0xC3> <0xA9>"
        assert each.decode(ids, skip_special_tokens=True) == "abc a é"
        assert list(map(each.spelling, each.end_token_ids)) == ["<turn|>", "<|tool_response>"]


def test_phi_3s_tokens_swallow_the_line_break_after_them_and_one_ends_a_turn():
    tokenizer = from_keys(**with_tokens(3, "<|assistant|>", "<|placeholder1|>", "<|end|>"))
    assert (
        " ".join(map(tokenizer.spelling, tokenizer.encode("<|assistant|>\na<|end|>\n")))
        == "<s> <|assistant|> ▁a <|end|>"
    )
    assert list(map(tokenizer.spelling, tokenizer.end_token_ids)) == ["</s>", "<|end|>"]


def test_harmonys_end_of_a_message_does_not_end_the_answer():
    tokenizer = from_keys(**with_tokens(3, "<|channel|>", "<|end|>", "<|call|>", "<|return|>"))
    assert list(map(tokenizer.spelling, tokenizer.end_token_ids)) == ["</s>", "<|return|>", "<|call|>"]
    assert list(map(tokenizer.spelling, tokenizer.marker_ids)) == ["<|channel|>", "<|end|>"]
    assert from_keys(**with_tokens(3, "<|end|>")).marker_ids == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpt-2", "We|'|LL| 12345| camelCase|.|x|(|y|)|\n|/"),
        ("smollm", "We|'|LL| |1|2|3|4|5| camelCase|.|x|(|y|)|\n|/"),
        ("llama3", "We|'LL| |123|45| camelCase|.x|(y|)\n|/"),
        ("glm4", "We|'LL| |123|45| camelCase|.x|(y|)\n|/"),
        ("qwen2", "We|'LL| |1|2|3|4|5| camelCase|.x|(y|)\n|/"),
        ("deepseek-r1-qwen", "We|'LL| |1|2|3|4|5| camelCase|.x|(y|)\n|/"),
        ("qwen35", "We|'LL| |1|2|3|4|5| camelCase|.x|(y|)\n|/"),
        ("deepseek-v3", "We|'LL| |123|45| camelCase|.x|(y|)\n|/"),
        ("deepseek-llm", "We|'|LL| |12345| camelCase|.|x|(|y|)|\n|/"),
        ("kimi-k2", "We'LL| |123|45| camel|Case|.x|(y|)\n|/"),
        ("tekken", "We|'LL| |1|2|3|4|5| camel|Case|.x|(y|)\n/"),
        ("gpt-4o", "We'LL| |123|45| camel|Case|.x|(y|)\n/"),
        ("minimax-m2", "We'LL| |123|45| camel|Case|.x|(y|)\n/"),
        ("joyai-llm", "We|'LL| |123|45| camelCase|.x|(y|)\n|/"),
        # As tiktoken cuts them with the pattern in Kimi-K2's tokenization_kimi.py.
        ("kimi-k2", "你好|，|世界|！| |用|GPU|跑|Kimi|模型|202|5|年"),
        ("kimi-k2", "二〇二五年々|、ひらがなと|漢字| 한국어"),
        ("kimi-k2", "I'm| sure| they'RE| HTTPServer's| | users|\n\n| | ok| "),
        ("kimi-k2", "if| (|x|_|1| >=| |0|.|5|)| {\r\n|\treturn| a|/b|;\n|}"),
        ("kimi-k2", "123|456|7| |3|.|141|59| |１２３|４| x|²"),
        ("kimi-k2", "ok|👍🏽| 🎉🎉| 👨\u200d👩| e\u0301t"),
    ],
)
def test_where_each_pre_tokenizer_cuts(name, expected):
    text = expected.replace("|", "")
    unprintable = [*range(33), *range(127, 161), 173]
    spelled = text.encode().decode("latin-1").translate({byte: 256 + i for i, byte in enumerate(unprintable)})
    # Any stretch of the text is a token that merges reach, so each word becomes one.
    tokens = sorted({spelled[i:j] for j in range(len(spelled) + 1) for i in range(j)}, key=lambda t: (len(t), t))
    merges = [f"{token[:cut]} {token[cut:]}" for token in tokens for cut in range(1, len(token))]
    tokenizer = from_keys(model="gpt2", pre=name, tokens=["<s>", *tokens], merges=merges, bos_token_id=0)
    ids = tokenizer.encode(text)
    assert (ids[0] == 0) == (name in ("llama3", "tekken"))
    assert "|".join(tokenizer.decode([token]) for token in ids if token) == expected


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_each_pre_tokenizer_is_recognised_again(name):
    source = from_keys(model="gpt2", pre=name, tokens=["a"], merges=[]).source
    found, exact = name_of(json.loads(source.definition))
    assert exact
    assert PRE_TOKENIZERS[found][:3] == PRE_TOKENIZERS[name][:3]


def test_a_pre_tokenizer_without_a_name_travels_whole(toy_copy, tmp_path):
    edit_json(toy_copy / "tokenizer.json", lambda definition: definition["pre_tokenizer"].update(add_prefix_space=True))
    before, after = Tokenizer(toy_copy), Tokenizer(quantize(toy_copy, tmp_path / "model.gguf"))
    assert [after.encode(text) for text in CORPUS] == [before.encode(text) for text in CORPUS]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"pre": "klingon"}, r"pre-tokenizer 'klingon'.* qwen2"),
        ({"pre": None}, "names no pre-tokenizer"),
        ({"model": "rwkv"}, "kind 'rwkv'"),
        ({"model": None}, "holds no tokenizer"),
    ],
)
def test_an_unknown_tokenizer_leaves_token_ids_working(toy_model, tmp_path, keys, cause):
    with LLM(quantize(toy_model, tmp_path / "model.gguf", **keys), "cpu") as llm:
        assert len(llm.generate([5, 6], max_tokens=3, ignore_eos=True).token_ids) == 3
        with pytest.raises(UnsupportedError, match=cause):
            llm.generate("Hi")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"tokens": "a"}, "tokens is not a list of strings"),
        ({"scores": [0.0]}, "scores is not a list of 268"),
        ({"add_bos_token": "yes"}, "add_bos_token is not a bool"),
        ({"model": "gpt2", "pre": "qwen2"}, "merges is not a list"),
        ({"model": "gpt2", "pre": "qwen2", "merges": ["x y"]}, r"Cannot make a tokenizer of model\.gguf"),
    ],
)
def test_damaged_keys(keys, cause):
    with pytest.raises(BadModelError, match=cause):
        from_keys(**SENTENCEPIECE | keys)
