"""`suffix`: fill in the middle."""

import json

import pytest

import anywarp
from anywarp.text.infill import Gap, Infill
from support.server import Server
from support.texts import write_tokenizer

QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
DEEPSEEK = ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"]


def with_tokens(folder, kind, spellings):
    """They are not marked special, as Qwen's are not."""
    file = write_tokenizer(folder, kind) / "tokenizer_config.json"
    config = json.loads(file.read_text())
    added = config["added_tokens_decoder"]
    first = max(map(int, added)) + 1
    added |= {first + i: {"content": each, "special": False, "normalized": False} for i, each in enumerate(spellings)}
    file.write_text(json.dumps(config))
    return anywarp.Tokenizer(folder)


@pytest.mark.parametrize(
    ("kind", "spellings", "layout"),
    [
        ("byte-level", QWEN, "{0}PREFIX{1}SUFFIX{2}"),
        ("byte-level", DEEPSEEK, "{0}PREFIX{1}SUFFIX{2}"),
        ("byte-level", ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], "{0}PREFIX{1}SUFFIX{2}"),
        ("sentencepiece", ["▁<PRE>", "▁<SUF>", "▁<MID>"], "{0} PREFIX{1}SUFFIX{2}"),
        ("sentencepiece", ["[PREFIX]", "[SUFFIX]"], "{1}SUFFIX{0} PREFIX"),
    ],
)
def test_each_layout_has_its_own_tokens_and_no_others(tmp_path, kind, spellings, layout):
    tokenizer = with_tokens(tmp_path, kind, spellings)
    marks = {tokenizer.token_id(spelling): f"{{{i}}}".encode() for i, spelling in enumerate(spellings)}
    spelled = "".join(spellings).replace("▁<", "<") if kind == "byte-level" else spellings[0].strip("▁")
    prefix, suffix = f"a{spelled}<|end|>(", f"):\n\t{spelled}"
    start, *ids = Gap(Infill.find(tokenizer), prefix, suffix).encode(True, None)
    assert start == tokenizer.bos_token_id
    text = b"".join(marks.get(token) or tokenizer.token_bytes(token) for token in ids).decode()
    assert text == layout.replace("PREFIX", "{p}").replace("SUFFIX", suffix).replace("{p}", prefix)


def test_a_completion_with_a_suffix(toy_copy):
    tokenizer = with_tokens(toy_copy, "byte-level", [*QWEN, "<|file_sep|>"])
    separator = tokenizer.token_id("<|file_sep|>")
    with Server(toy_copy) as server:
        body = {"prompt": "def f(", "suffix": "):", "return_token_ids": True, "logit_bias": {separator: 100}}
        (choice,) = server.call("/v1/completions", body).json["choices"]
        assert tokenizer.decode(choice["prompt_token_ids"]) == "<|start|>{}def f({}):{}".format(*QWEN)
        assert (choice["text"], choice["token_ids"], choice["finish_reason"]) == ("", [separator], "stop")
        for fields, named in (
            ({"echo": True}, "echo cannot"),
            ({"truncate_prompt_tokens": 5}, "truncate_prompt_tokens cannot"),
            ({"suffix": "x" * 1_000_000}, "maximum context length"),
            ({"suffix": "\ud800"}, "Unicode"),
        ):
            assert named in server.call("/v1/completions", body | fields).json["error"]["message"]
