"""Logits of quantised models. The measure is NumPy's float32 pass over the unpacked weights, and the bound is 1.5 times
the error of the same pass with activations rounded as the device rounds them."""

import dataclasses
import re

import numpy as np
import pytest

import anywarp
from support import llama_cpp_files, numpy_model
from support.devices import CARD, DTYPES, FULL, SIMULATORS, cpu_runs, on_card
from support.numpy_model import TO_DTYPE, Rounding, exact, to_bfloat16, to_int8
from support.quantized_gguf import FLOAT_TYPES, QUANTIZED_TYPES, block_columns, read_gguf, write_gguf
from support.quantized_safetensors import (
    Awq,
    Fp8,
    Gptq,
    Int8,
    IntQuantized,
    Mxfp4,
    Nvfp4,
    PackQuantized,
    ScaledByPowers,
    quantize,
    write_folder,
)
from support.random_models import RANDOM_MODELS, RandomModel

SHORT, LONG, DECODED = 40, 260, 24  # tokens
MOST_PACKED_TOKENS = 128  # without matrix units, a GPU expands FP8 weights for a longer step
MOST_DOT_TOKENS = 256  # and the others, if it has a BLAS
WITHOUT_MATRIX_UNITS = re.compile(r"sm_[67]\d$|gfx90[06]|gfx926|gfx10|mp_2|ivcore10")
WITHOUT_INT8_UNITS = re.compile(r"mp_|ivcore|xcore1[56]")
SUMMATION_ERROR = 1e-4  # of float32 itself, for the cases that round nothing

_CONTEXT = {"max_position_embeddings": 512}
LLAMA = RandomModel("llama", 256, 512, 4, 1, 64, 131, LONG, extra=_CONTEXT)
QWEN2 = RandomModel("qwen2", 160, 224, 3, 1, 32, 131, LONG, extra=_CONTEXT)  # odd numbers of blocks
THREE_BLOCKS = RandomModel("llama", 192, 320, 4, 1, 48, 131, LONG, extra=_CONTEXT)  # of 64, which ranks cut in two
QWEN3 = RandomModel("qwen3", 256, 256, 4, 2, 64, 131, LONG, storage="F16", extra=_CONTEXT)


def tied(model):
    return dataclasses.replace(model, tied=True, has_lm_head=False)


def first_fit(by_pattern, name):
    return next((value for pattern, value in by_pattern.items() if re.search(pattern, name)), None)


@dataclasses.dataclass
class Gguf:
    model: RandomModel
    types: dict
    tensors_per_part: int = 0

    def write(self, folder):
        return write_gguf(folder / "model.gguf", self.model, self.types, tensors_per_part=self.tensors_per_part)

    def kind_of(self, name):
        return "dense" if first_fit(self.types, name) in FLOAT_TYPES else "integers"


@dataclasses.dataclass
class Folder:
    model: RandomModel
    formats: dict

    def write(self, folder):
        config, tensors, weights = quantize(self.model, self.formats)
        write_folder(folder, config, tensors, shards=2)
        return weights

    def kind_of(self, name):
        chosen = first_fit(self.formats, name)
        if chosen == IntQuantized():
            return "w8a8"
        return "fp8" if isinstance(chosen, Fp8) else "integers" if chosen and chosen.group != 16 else "dense"


def pure(number, kind):
    """Every other one has a tied, and so quantised, embedding."""
    model = {32: QWEN2, 64: THREE_BLOCKS, 256: LLAMA}[block_columns(kind)]
    return Gguf(tied(model) if number % 2 else model, {"": kind})


CASES = {kind: pure(number, kind) for number, kind in enumerate(QUANTIZED_TYPES)} | {
    "gguf-like-Q4_K_M-split": Gguf(tied(QWEN3), {"v_proj|down_proj|embed": "Q6_K", "": "Q4_K"}, tensors_per_part=9),
    "gguf-mixed": Gguf(QWEN2, {"k_proj|up_proj": "Q5_1", "v_proj": "F16", "o_proj|embed": "BF16", "": "Q8_0"}),
    "gptq": Folder(LLAMA, {"proj": Gptq(symmetric=True)}),
    "gptq-v2-short-last-group": Folder(QWEN2, {"proj|lm_head": Gptq(group=64, checkpoint_format="gptq_v2")}),
    "gptq-8-whole-rows": Folder(QWEN2, {"proj": Gptq(bits=8, group=-1)}),
    "gptq-act-order": Folder(QWEN3, {"proj": Gptq(group=32, order="shared")}),
    "gptq-own-orders": Folder(QWEN2, {"proj|lm_head": Gptq(group=32, order="own")}),
    "gptq-partly": Folder(QWEN2, {"[qv]_proj": Gptq(group=32), "gate": Gptq(bits=8), "1.mlp.up": Gptq(group=16)}),
    "awq": Folder(QWEN3, {"proj": Awq()}),
    "pack-4": Folder(tied(QWEN2), {"proj": PackQuantized(group=32, order="shared"), "embed": PackQuantized(group=32)}),
    "pack-8": Folder(QWEN3, {"proj": PackQuantized(bits=8, group=-1, symmetric=True)}),
    "fp8-tensor": Folder(QWEN2, {"proj": Fp8("tensor")}),
    "fp8-block": Folder(QWEN2, {"proj|lm_head": Fp8((128, 128))}),
    "fp8-channel": Folder(QWEN3, {"proj": Fp8("channel", compressed_tensors=True, storage="BF16")}),
    "w8a8": Folder(tied(QWEN2), {"proj|embed": IntQuantized()}),
    "w8a8-blocks": Folder(QWEN3, {"proj": Int8("blockwise_int8", (128, 128))}),
    "w4a8": Folder(QWEN3, {"proj": IntQuantized(bits=4, group=128, storage="F32")}),
    "nvfp4-beside-fp8": Folder(QWEN2, {"mlp|lm_head": Nvfp4(), "proj": Fp8()}),
    "mxfp4-beside-mxfp8": Folder(QWEN2, {"mlp": Mxfp4(), "proj": ScaledByPowers((1, 32), True)}),
    "fp8-beside-pack": Folder(QWEN2, {"[qk]_proj|gate": PackQuantized(group=32), "proj": Fp8("channel", True)}),
}


def cpu_rounding(kind_of, dtype):
    narrow = TO_DTYPE[dtype]
    dense_input = to_bfloat16 if dtype == "bfloat16" and cpu_runs("avx512_bf16") else exact

    def product(name, x, weight):
        if kind_of(name) == "dense":
            return dense_input(x) @ narrow(weight).T
        return (x if kind_of(name) == "fp8" else to_int8(x)) @ weight.T

    return Rounding(product, cache=narrow)


def gpu_rounding(kind_of, dtype, architecture, prompt_count, has_blas=False):
    narrow = TO_DTYPE[dtype]
    on_units = dtype != "float32" and not WITHOUT_MATRIX_UNITS.match(architecture)

    def product(name, x, weight):
        if kind_of(name) == "dense":
            return narrow(x) @ narrow(weight).T
        is_fp8 = kind_of(name) == "fp8"
        expands = prompt_count > MOST_PACKED_TOKENS if is_fp8 else has_blas and prompt_count > MOST_DOT_TOKENS
        narrowed_tokens = prompt_count if on_units or expands else 0
        y = (to_bfloat16 if is_fp8 else to_int8)(x) @ weight.T
        y[:narrowed_tokens] = narrow(x[:narrowed_tokens]) @ narrow(weight).T
        if kind_of(name) == "w8a8" and on_units and not WITHOUT_INT8_UNITS.match(architecture):
            y[:prompt_count] = to_int8(x[:prompt_count], x.shape[1]) @ weight.T
        return y

    return Rounding(product, cache=narrow, attention=narrow)


def rounding_of(llm, kind_of, prompt_count):
    device, dtype = llm.info["device"], llm.info["dtype"]
    if device == "cpu":
        return cpu_rounding(kind_of, dtype)
    if device.startswith("sim:"):
        return gpu_rounding(kind_of, dtype, device.removeprefix("sim:"), prompt_count, has_blas=dtype != "bfloat16")
    card = next(card for card in anywarp.devices() if card["id"] == device)
    return gpu_rounding(kind_of, dtype, card["architecture"], prompt_count)


def assert_close(llm, model, weights, kind_of, runs):
    """A run is a count of tokens, and how many are the prompt. If some go through the cache, only they count."""
    for count, prompt_count in runs:
        tokens = model.tokens()[-count:]
        rows = slice(prompt_count % count, None)
        true = numpy_model.logits(model, weights, tokens, Rounding())[rows]
        rounded = numpy_model.logits(model, weights, tokens, rounding_of(llm, kind_of, prompt_count))[rows]
        ours = llm.logits(tokens, prompt_count)[rows]
        error, reference = (np.linalg.norm(logits - true) / np.linalg.norm(true) for logits in (ours, rounded))
        assert error < max(1.5 * reference, SUMMATION_ERROR), f"{prompt_count} of {count} tokens as the prompt"


def all_cases():
    for number, name in enumerate(CASES):
        for dtype in DTYPES:
            if FULL or dtype == "bfloat16" or ("-" in name and dtype == DTYPES[number % 2]):
                yield name, "cpu", dtype, True
            yield on_card(name, CARD, dtype, True)
    if FULL:
        # Every format on each kind of warp and matrix unit would take hours, so each format meets three of them.
        for number, name in enumerate(CASES):
            for turn, dtype in enumerate(DTYPES):
                yield name, SIMULATORS[(3 * number + turn) % len(SIMULATORS)], dtype, True
    else:
        yield "gguf-mixed", "sim:sm_90", "bfloat16", True
        yield "gptq-own-orders", "sim:gfx928", "float16", False
        yield "fp8-beside-pack", "sim:gfx906", "bfloat16", False


@pytest.mark.parametrize(("name", "device", "dtype", "long_prompt"), list(all_cases()))
def test_random_model(tmp_path, name, device, dtype, long_prompt):
    case = CASES[name]
    weights = case.write(tmp_path)
    runs = [(SHORT, SHORT), (SHORT, SHORT - DECODED), *([(LONG, LONG)] if long_prompt else [])]
    # A step gives logits for as many tokens as there may be sequences, if that is over 128. Else the prompt is cut up.
    sequences = LONG if long_prompt else 1
    with anywarp.LLM(tmp_path, device=device, dtype=dtype, max_num_seqs=sequences, max_model_len=LONG) as llm:
        assert llm.info["quantization"]
        assert_close(llm, case.model, weights, case.kind_of, runs)


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("name", llama_cpp_files.MODELS)
def test_file_that_llama_cpp_quantised(name, device):
    model, paths = llama_cpp_files.MODELS[name], llama_cpp_files.parts(name)
    runs = [(SHORT, SHORT), (SHORT, SHORT - DECODED)]
    with anywarp.LLM(paths[0], device=device, max_num_seqs=1) as llm:
        assert (llm.info["dtype"], llm.info["file"]) == ("bfloat16", str(paths[0]))
        assert_close(llm, model, read_gguf(paths, model), lambda _: "integers", runs)


@pytest.mark.parametrize("name", llama_cpp_files.CONVERTED)
def test_file_that_llama_cpp_converted_means_what_its_folder_does(tmp_path, name):
    model = llama_cpp_files.CONVERTED[name]
    results = []
    for path in (model.write(tmp_path), *llama_cpp_files.parts(name)):
        with anywarp.LLM(path, device="cpu", dtype="float32") as llm:
            results.append((llm.logits(model.tokens()), llm.info["max_model_len"]))
    (of_folder, folder_context), (of_file, file_context) = results
    assert np.linalg.norm(of_file - of_folder) < SUMMATION_ERROR * np.linalg.norm(of_folder)
    assert file_context == folder_context


@pytest.mark.parametrize("name", ["qwen2", "qwen3", "llama-biases"])
def test_numpy_model_agrees_with_transformers(name):
    model = RANDOM_MODELS[name]
    expected = np.load(llama_cpp_files.FOLDER.parent / "expected" / "logits.npz")[name]
    difference = numpy_model.logits(model, model.tensors(), model.tokens(), Rounding()) - expected
    assert np.linalg.norm(difference) < SUMMATION_ERROR * np.linalg.norm(expected)
