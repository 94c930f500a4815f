"""llama.cpp's own programs on the files that we write. They must be on PATH; conda-forge's llama.cpp has them."""

import dataclasses
import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest

from anywarp import LLM, Tokenizer
from support.commands import TIMEOUT
from support.quantized_gguf import read_gguf, write_gguf
from support.quantizing import (
    FAMILIES,
    MIXES,
    NEWER,
    UNWRITABLE,
    WIDE,
    changed,
    distance,
    edit_json,
    quantize,
    with_tokenizer,
)
from support.random_models import RANDOM_MODELS
from support.texts import CORPUS, TOY_VOCAB, write_tokenizer

PROMPT = CORPUS[0] + CORPUS[2]  # long enough for rotary scaling to matter
# llama.cpp has no bias for Qwen3's output projection, and its float16 cache overflows.
RUNNABLE = [name for name in RANDOM_MODELS if name not in ("qwen3-yarn-mscale", "llama-overflow")]
# It has no biases in latent attention, and no window in Llama's architecture.
RUNNABLE_FAMILIES = sorted(FAMILIES.keys() - {*UNWRITABLE, "deepseek_v2-greedy", "mistral", "mixtral-window"})


def llama(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs llama.cpp's {program} on PATH")
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, timeout=TIMEOUT)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout.decode(errors="replace")


def distance_from_llama_cpp(file, folder, mix):
    """Of its last logits for the file, from ours for the folder that the file was made of."""
    saved = file.parent / "saved"
    llama("llama-debug", "-m", file, "-p", PROMPT, "-c", 256, "-t", 1, "--save-logits", "--logits-output-dir", saved)
    theirs = np.fromfile(next(saved.glob(f"*{file.stem}.bin")), np.float32)
    with LLM(folder, "cpu", "float32", threads=1, quantize=mix) as llm:
        ids = llm.tokenize(PROMPT)
        assert np.fromfile(next(saved.glob("*-tokens.bin")), np.int32).tolist() == ids
        return distance(theirs, llm.logits(ids)[-1])


@pytest.mark.parametrize("mix", MIXES)
def test_it_runs_every_mix(tmp_path, mix):
    folder = with_tokenizer(WIDE, tmp_path / "model")
    assert distance_from_llama_cpp(quantize(folder, tmp_path / "ours.gguf", mix), folder, mix) < 0.06


@pytest.mark.parametrize("name", RUNNABLE)
def test_it_reads_every_setting(tmp_path, name):
    folder = with_tokenizer(name, tmp_path / "model")
    assert distance_from_llama_cpp(quantize(folder, tmp_path / "ours.gguf", "Q8_0"), folder, "Q8_0") < 0.06


@pytest.mark.parametrize("name", RUNNABLE_FAMILIES)
def test_it_runs_every_family(tmp_path, name):
    # Its norms of latents take the model's eps, where transformers has 1e-6. Published models have 1e-6 for both.
    changes = {"vocab_size": TOY_VOCAB} | ({"rms_norm_eps": 1e-6} if name.startswith("deepseek") else {})
    if name == "deepseek_v3":  # rounding would flip its routes, so no width divides into blocks
        changes |= {"hidden_size": 100, "intermediate_size": 100, "moe_intermediate_size": 36}
        changes |= {"q_lora_rank": 60, "kv_lora_rank": 88, "v_head_dim": 20}
    model = dataclasses.replace(FAMILIES[name], settings=FAMILIES[name].settings | changes)
    folder = write_tokenizer(model.write(tmp_path / "model"))
    assert distance_from_llama_cpp(quantize(folder, tmp_path / "ours.gguf", "Q8_0"), folder, "Q8_0") < 0.06


@pytest.mark.parametrize("name", NEWER)
def test_it_runs_the_newer_families(tmp_path, name):
    changes = {"vocab_size": TOY_VOCAB, "vocab_size_per_layer_input": TOY_VOCAB}
    if name == "gpt_oss":  # it rounds the ends of YaRN's ramp, which shows in so small a head
        changes["rope_scaling"] = {"rope_type": "default"}
    folder = write_tokenizer(changed(NEWER[name], **changes).write(tmp_path / "model"))
    assert distance_from_llama_cpp(quantize(folder, tmp_path / "ours.gguf", "Q8_0"), folder, "Q8_0") < 0.06


def test_it_gives_the_same_ids_for_sentencepiece(tmp_path):
    folder = with_tokenizer("llama", tmp_path / "model", "sentencepiece")
    spaces = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    as_llama2 = {"pre_tokenizer": None, "normalizer": {"type": "Sequence", "normalizers": spaces}}
    edit_json(folder / "tokenizer.json", lambda definition: definition.update(as_llama2))
    file, text = quantize(folder, tmp_path / "ours.gguf"), "".join(CORPUS)
    (tmp_path / "text").write_bytes(text.encode())
    theirs = json.loads(llama("llama-tokenize", "-m", file, "-f", tmp_path / "text", "--ids", "--no-escape"))
    assert theirs == Tokenizer(file).encode(text) == Tokenizer(folder).encode(text)


@pytest.mark.parametrize("mix", MIXES)
def test_its_quantiser_picks_our_types_and_is_no_more_exact(tmp_path, mix):
    plain, theirs = tmp_path / "plain.gguf", tmp_path / "theirs.gguf"
    weights = write_gguf(plain, WIDE, {"": "F32"})
    llama("llama-quantize", plain, theirs, mix, 1)
    files = (quantize(WIDE.write(tmp_path / "model"), tmp_path / "ours.gguf", mix), theirs)
    our_types, their_types = ({t.name: t.tensor_type for t in gguf.GGUFReader(file).tensors} for file in files)
    assert our_types == their_types
    our_weights, their_weights = (read_gguf([file], WIDE) for file in files)
    for name, tensor in weights.items():
        assert distance(our_weights[name], tensor) <= 1.02 * distance(their_weights[name], tensor), name
