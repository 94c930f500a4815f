"""tekken.json, tiktoken.model and the traits of Gemma's and Mistral's SentencePiece vocabularies.

The prompts are those of mistral-common 1.13, and the stored ids are tiktoken's.
"""

import json
import random
import struct

import pytest

import anywarp
from anywarp import Tokenizer
from anywarp.text.pre_tokenizers import PRE_TOKENIZERS
from support import trained
from support.quantizing import quantize
from support.tokenizer_models import PIECES, TEXTS, write_tokenizer_model

IDS = trained.expected("tokenizer_models")
RANKS = (trained.EXPECTED / "ranks.model").read_text()
TOKENS = [line.split()[0] for line in RANKS.splitlines()]
MARKS = "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS]"
LATER_MARKS = [*MARKS.split(), "[ARGS]", "[CALL_ID]", "[TOOL_CONTENT]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"]


def write_tekken(folder, version=3, ranks_used=None):
    config = {
        "pattern": PRE_TOKENIZERS["glm4"].patterns[0],  # that of the stored ids, and not Mistral's usual one
        "default_vocab_size": 30 + (ranks_used or len(TOKENS)),
        "default_num_special_tokens": 30,
        "version": f"v{version}",
    }
    content = {"config": config, "vocab": [{"rank": i, "token_bytes": t} for i, t in enumerate(TOKENS)]}
    if version > 7:
        content["special_tokens"] = [{"rank": i, "token_str": t, "is_control": True} for i, t in enumerate(LATER_MARKS)]
    (folder / "tekken.json").write_text(json.dumps(content))
    return folder


def write_kimi(folder, **config):
    named = {0: "[BOS]", 1: "[EOS]", 2: "<|im_end|>", 11: "<|tool_calls_section_begin|>", 255: "[PAD]"}
    added = {len(TOKENS) + i: {"content": token, "special": "tool" not in token} for i, token in named.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added, **config}))
    (folder / "tiktoken.model").write_text(RANKS)
    return folder


def test_tekken_ids(tmp_path):
    tokenizer = Tokenizer(write_tekken(tmp_path))
    for text, ranks in zip(TEXTS, IDS["ranks"], strict=True):
        assert tokenizer.encode(text) == [1, *(30 + rank for rank in ranks)]
        assert tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True) == text
    assert [tokenizer.spelling(i) for i in (3, 19, 20)] == ["[INST]", "[TOOL_CONTENT]", "<SPECIAL_20>"]
    assert tokenizer.end_token_ids == [2]


def test_a_tekken_model_answers_and_keeps_its_ids_as_gguf(toy_copy, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (toy_copy / name).unlink()
    write_tekken(toy_copy, 13, ranks_used=270)  # the model has 300 ids
    chat = [{"role": "user", "content": " ".join(TEXTS)}]
    with anywarp.LLM(toy_copy, "cpu") as llm:
        ids = llm.chat(chat, max_tokens=1).prompt_token_ids
    assert (ids[:2], ids[-1]) == ([1, 3], 4)
    assert Tokenizer(quantize(toy_copy, tmp_path / "model.gguf")).encode_chat(chat) == ids


CALLS = [{"id": f"call0000{i}", "function": {"name": "f", "arguments": {"x": "北"}}} for i in (1, 2)]
CHAT = [
    {"role": "system", "content": "S"},
    {"role": "user", "content": "a"},
    {"role": "assistant", "content": "b "},
    {"role": "user", "content": [{"type": "text", "text": "c"}, {"type": "text", "text": "d"}]},
    {"role": "assistant", "content": "", "tool_calls": CALLS},
    {"role": "tool", "content": "two", "tool_call_id": "call00002"},
    {"role": "tool", "content": '{"n": 1}', "tool_call_id": "call00001"},
]
TOOL = {"type": "function", "function": {"name": "f", "description": "", "parameters": {"type": "object"}}}
TOOLS = f"[AVAILABLE_TOOLS]{json.dumps([TOOL])}[/AVAILABLE_TOOLS]"
SYSTEM, FIRST, LAST = "<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT]", "[INST]a[/INST]b</s>", "[INST]c\n\nd[/INST]"
LISTED = (
    '[TOOL_CALLS][{"name": "f", "arguments": {"x": "北"}, "id": "call00001"}, '
    '{"name": "f", "arguments": {"x": "北"}, "id": "call00002"}]</s>'
)
ONE, TWO = 'call00001[TOOL_CONTENT]{"n": 1}', "call00002[TOOL_CONTENT]two"


@pytest.mark.parametrize(
    ("version", "start", "results"),
    [
        (
            3,
            f"<s>{FIRST}{TOOLS}[INST]S\n\nc\n\nd[/INST]{LISTED}",
            ['{"content": "two", "call_id": "call00002"}', '{"content": {"n": 1}, "call_id": "call00001"}'],
        ),
        (7, SYSTEM + FIRST + TOOLS + LAST + LISTED, [TWO, ONE]),
        (
            11,
            SYSTEM + FIRST + TOOLS + LAST + '[TOOL_CALLS]f[CALL_ID]call00001[ARGS]{"x": "北"}'
            '[TOOL_CALLS]f[CALL_ID]call00002[ARGS]{"x": "北"}</s>',
            [ONE, TWO],
        ),
        (13, SYSTEM + TOOLS + FIRST + LAST + '[TOOL_CALLS]f[ARGS]{"x": "北"}' * 2 + "</s>", ['{"n": 1}', "two"]),
    ],
)
def test_tekken_chats(tmp_path, version, start, results):
    tokenizer = Tokenizer(write_tekken(tmp_path, version))
    expected = start + "".join(f"[TOOL_RESULTS]{result}[/TOOL_RESULTS]" for result in results)
    assert tokenizer.encode_chat(CHAT, {"tools": [TOOL]}) == tokenizer.encode(expected, add_special_tokens=False)


def test_a_folders_template_wins_and_an_unknown_version_has_none(tmp_path):
    with pytest.raises(anywarp.BadModelError, match=r"add a chat_template\.jinja"):
        Tokenizer(write_tekken(tmp_path, 99)).encode_chat(CHAT[1:2])
    (write_tekken(tmp_path, 13) / "chat_template.jinja").write_text("{{ eos_token + messages[0].content }}")
    tokenizer = Tokenizer(tmp_path)
    assert tokenizer.decode(tokenizer.encode_chat(CHAT[1:2])) == "</s>a"


def test_kimi_ids(tmp_path):
    tokenizer, first = Tokenizer(write_kimi(tmp_path)), len(TOKENS)
    for i in (0, 1, 2):  # texts that Kimi cuts as the stored ids' pattern does, or where no token spans the difference
        assert tokenizer.encode(TEXTS[i]) == IDS["ranks"][i]
    text = f"[BOS]<|im_end|><|reserved_token_{first + 5}|><|tool_calls_section_begin|>[PAD]"
    assert tokenizer.encode(text) == [first + i for i in (0, 2, 5, 11, 255)]
    assert tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True) == "<|tool_calls_section_begin|>"
    assert (tokenizer.bos_token_id, tokenizer.end_token_ids) == (first, [first + 1])


def test_a_tiktoken_model_that_other_code_reads_leaves_token_ids(tmp_path):
    assert Tokenizer.find(write_kimi(tmp_path, auto_map={"AutoTokenizer": ["tokenization_kimi.TikToken", None]}))
    assert not Tokenizer.find(write_kimi(tmp_path, auto_map={"AutoTokenizer": ["tokenization_x.X", None]}))


@pytest.mark.parametrize(("write", "name"), [(write_tekken, "tekken.json"), (write_kimi, "tiktoken.model")])
def test_files_as_they_are_saved_or_damaged(tmp_path, write, name):
    file = write(tmp_path) / name
    whole, ids, rng = file.read_bytes(), Tokenizer(tmp_path).encode(TEXTS[0]), random.Random(0)
    file.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n") + b" \r\n")
    assert Tokenizer(tmp_path).encode(TEXTS[0]) == ids
    halves = [whole[: rng.randrange(len(whole) // 3)] for _ in range(10)]
    for content in (b"", b"{}", b'{"config": []}', b"version https://git-lfs.github.com/spec/v1\n", *halves):
        file.write_bytes(content)
        with pytest.raises(anywarp.BadModelError, match=name):
            Tokenizer(tmp_path)


def field(number, value):
    """Of a protocol buffer, for short values."""
    key = number << 3 | {int: 0, float: 5, bytes: 2}[type(value)]
    head = bytes([key] if key < 128 else [key & 127 | 128, key >> 7])
    if isinstance(value, bytes):
        return head + bytes([len(value)]) + value
    return head + (struct.pack("<f", value) if isinstance(value, float) else bytes([value]))


def write_gemma(folder):
    """No space before a text, the start token at 2, and runs of white space as user-defined pieces."""
    kinds = {"<pad>": 3, "<eos>": 3, "<bos>": 3, "<unk>": 2}
    kinds |= dict.fromkeys(["<start_of_turn>", "<end_of_turn>", "\n", "\n\n", "▁▁", "▁▁▁", "<b>"], 4)
    kinds |= {f"<0x{byte:02X}>": 6 for byte in range(256)} | dict.fromkeys(["▁a", "ab", "▁", "a", "b"], 1)
    pieces = (field(1, t.encode()) + field(2, -float(i)) + field(3, kind) for i, (t, kind) in enumerate(kinds.items()))
    trainer, normalizer = field(3, 2) + field(40, 3) + field(41, 2) + field(42, 1), field(3, 0) + field(4, 0)
    model = b"".join(field(1, piece) for piece in pieces) + field(2, trainer) + field(3, normalizer)
    (folder / "tokenizer.model").write_bytes(model)
    return folder


@pytest.mark.parametrize("form", ["tokenizer.model", "gguf"])
def test_gemmas_traits(toy_copy, tmp_path, caplog, form):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (toy_copy / name).unlink()
    write_gemma(toy_copy)
    tokenizer = Tokenizer(quantize(toy_copy, tmp_path / "model.gguf") if form == "gguf" else toy_copy)
    assert "llama.cpp may give others" not in caplog.text
    for text, pieces in {
        "ab a": "ab|▁a",
        " a  a    a     b": "▁a|▁▁|a|▁▁▁|▁a|▁▁▁|▁▁|b",
        "a\n\n\n<b>é": "a|\n\n|\n|<b>|<0xC3>|<0xA9>",
    }.items():
        ids = tokenizer.encode(text)
        assert "|".join(map(tokenizer.spelling, ids)) == f"<bos>|{pieces}"
        assert b"".join(map(tokenizer.token_bytes, ids)) == text.encode()
    assert tokenizer.end_token_ids == [1, 5]
    assert tokenizer.token_bytes(4) == b""


@pytest.mark.parametrize("space", ["", " "])
def test_mistrals_templates_get_one_space_after_a_control_token(tmp_path, space):
    template = f"<s>{{% for m in messages %}}{space}[INST] {{{{ m.content }}}}</s>{{% endfor %}}\n"
    tokenizer = Tokenizer(write_tokenizer_model(tmp_path, "pieces", {"model_type": "mixtral"}, chat_template=template))
    turn = tokenizer.encode("[INST] a", add_special_tokens=False)
    assert tokenizer.encode_chat([{"role": "user", "content": "a"}] * 2) == [1, *turn, 2, *turn, 2]


def test_tokens_that_only_added_tokens_json_lists(tmp_path):
    write_tokenizer_model(tmp_path, "pieces", {"model_type": "llama"}, eos_token="<|im_end|>")
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<|im_end|>": PIECES + 3, "<x>": PIECES}))
    tokenizer = Tokenizer(tmp_path)
    assert tokenizer.encode("<x><|im_end|>") == [1, PIECES, PIECES + 3]
    assert (tokenizer.end_token_ids, tokenizer.token_bytes(PIECES + 3)) == ([PIECES + 3], b"")
