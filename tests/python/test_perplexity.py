"""`anywarp perplexity`, against sums made here from whole rows of logits."""

import json

import numpy as np
import pytest

from anywarp import LLM, InvalidArgumentError, Tokenizer
from anywarp.text import corpus
from support.commands import anywarp_cli
from support.quantizing import WIDE, edit_json, quantize, with_tokenizer
from support.texts import CORPUS, write_tokenizer

TEXT = "\n".join(CORPUS[:5]).replace("\r", "")
FLAGS = ["--device=cpu", "--dtype=float32", "--threads=1"]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "文本.txt").write_bytes(TEXT.encode())
    return tmp_path / "文本.txt"


def log_probabilities(model, windows, **options):
    with LLM(model, "cpu", "float32", threads=1, **options) as llm:
        logits = np.concatenate([llm.logits(window) for window in windows]).astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def test_every_token_is_predicted_once_behind_a_start_token(tmp_path, text):
    model = with_tokenizer(WIDE, tmp_path / "model")
    start, *ids = Tokenizer(model).encode(TEXT)
    windows = [[start, *ids[first : first + 100][:-1]] for first in range(0, len(ids), 100)]
    ours, theirs = log_probabilities(model, windows, quantize="Q4_0"), log_probabilities(model, windows)
    expected = {
        "perplexity": np.exp(-ours[range(len(ids)), ids].mean()),
        "tokens": len(ids),
        "context": 100,
        "reference_perplexity": np.exp(-theirs[range(len(ids)), ids].mean()),
        "kl_divergence": (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean(),
        "top1_agreement": (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean(),
    }
    assert 0 < expected["top1_agreement"] < 1
    for measured in ([model, "--quantize=Q4_0"], [quantize(model, tmp_path / "model.gguf", "Q4_0")]):
        result = anywarp_cli("perplexity", *measured, text, "--against", model, "--max-model-len=100", "--json", *FLAGS)
        assert json.loads(result.stdout) == pytest.approx(expected)


def test_without_a_start_token_windows_overlap_by_one(toy_copy, text):
    edit_json(toy_copy / "tokenizer.json", lambda definition: definition.update(post_processor=None))
    ids = Tokenizer(toy_copy).encode(TEXT)[:50]
    ours = log_probabilities(toy_copy, [ids[0:20], ids[20:40], ids[40:49]])
    result = anywarp_cli("perplexity", toy_copy, text, "--max-model-len=20", "--max-tokens=50", *FLAGS)
    assert f"{np.exp(-ours[range(49), ids[1:]].mean()):.4f}  (49 tokens, context 20)" in result.stdout


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_gives_the_same_ids_however_it_is_saved_and_cut(tmp_path, text, monkeypatch, kind, encoding, newline):
    monkeypatch.setattr(corpus, "_PIECE", 301)
    tokenizer = Tokenizer(write_tokenizer(tmp_path, kind))
    text.write_bytes((TEXT * 20).replace("\n", newline).encode(encoding))
    assert list(corpus.read_tokens(text, tokenizer)) == tokenizer.encode(TEXT * 20, add_special_tokens=False)


@pytest.mark.parametrize("content", ["你好".encode("gbk"), "Hello".encode("utf-16-le"), b"\xff\xfea"])
def test_other_encodings_are_refused(toy_model, text, content):
    text.write_bytes(content)
    with pytest.raises(InvalidArgumentError, match="saved as UTF-8"):
        corpus.read_tokens(text, Tokenizer(toy_model))


def test_refusals(toy_model, toy_copy, random_model, text):
    def refusal(*arguments):
        message = anywarp_cli("perplexity", toy_model, *arguments, status=1).stderr
        assert "Device:" not in message, "it must come before the load"
        return message

    assert "300 and 257 tokens" in refusal(text, "--against", random_model("llama"))
    assert "token 4 is '!'" in refusal(text, "--against", write_tokenizer(toy_copy, "sentencepiece"))
    assert "Is a directory" in refusal(text.parent)
    text.write_bytes(b"")
    assert "too short" in refusal(text)
