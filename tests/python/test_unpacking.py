"""The readers give, bit for bit, the weights that the `gguf` package and NumPy unpack, and refuse what they cannot."""

import dataclasses
import io
import json
import subprocess

import numpy as np
import pytest

import anywarp
from anywarp import _capi
from support import llama_cpp_files
from support.mixture_models import MIXTURE_MODELS
from support.quantized_gguf import FLOAT_TYPES, QUANTIZED_TYPES, add_tensor_scales, any_blocks, read_gguf, write_gguf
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
    SlimQuant,
    quantize,
    typed,
    with_stacked_experts,
    write_folder,
)
from support.random_models import RandomModel

TOOL = _capi.library_path().with_name("anywarp_unpack")
BLOCKS = RandomModel("llama", 256, 512, 3, 1, 24, 35, 1, extra={"attention_bias": True})
# Its last groups of 64 or 128 columns are short, and its rows fill no whole word or block of scales.
AWKWARD = RandomModel("qwen2", 160, 96, 3, 1, 32, 43, 1)
EVEN = RandomModel("qwen3", 128, 256, 4, 1, 32, 43, 1)
MATRICES = "proj|lm_head"
QUERIES = "model.layers.0.self_attn.q_proj."


def assert_unpacks(path, weights):
    """Returns the quantised types that the reader presents, by tensor."""
    if not TOOL.exists():
        pytest.skip("needs anywarp_unpack, which is built with the C++ tests")
    wanted = [str(word) for name, tensor in weights.items() for word in (name, *tensor.shape, 0)[:3]]
    result = subprocess.run([TOOL, path, *wanted], capture_output=True)
    assert result.returncode == 0, result.stderr
    output, types = io.BytesIO(result.stdout), {}
    for name, tensor in weights.items():
        types[name] = output.readline().decode().strip()
        np.testing.assert_array_equal(np.frombuffer(output.read(4 * tensor.size), "<f4"), tensor.ravel(), name)
    return types


def types_of_projections(types):
    return {kind for name, kind in types.items() if name.endswith("proj.weight")}


@pytest.mark.parametrize("kind", QUANTIZED_TYPES + FLOAT_TYPES)
def test_gguf_type(tmp_path, kind):
    """There are enough blocks to meet every entry of a codebook many times."""
    model = dataclasses.replace(BLOCKS, heads=4, head_dim=64) if kind in QUANTIZED_TYPES else BLOCKS
    weights = write_gguf(tmp_path / "model.gguf", model, {"": kind}, any_blocks)
    types = assert_unpacks(tmp_path / "model.gguf", weights)
    assert types_of_projections(types) == {"dense" if kind in FLOAT_TYPES else kind}


@pytest.mark.parametrize(
    ("kind", "scales", "words"),
    [
        ("NVFP4", [np.inf], "scale that is not finite"),
        ("NVFP4", [1, 2], r"ffn_up.scale .* has shape \[2\]"),
        ("Q4_0", [2], "ffn_up.input_scale and 1 more, for which this model has no place"),
    ],
)
def test_bad_scale_of_a_gguf_tensor_is_refused(tmp_path, kind, scales, words):
    write_gguf(
        tmp_path / "m.gguf", EVEN, {"": kind}, edit=lambda out: add_tensor_scales(out, "blk.0.ffn_up.weight", scales)
    )
    with pytest.raises(anywarp.BadModelError, match=words):
        anywarp.LLM(tmp_path, device="cpu")


def test_split_gguf_from_any_part_or_its_folder(tmp_path):
    weights = write_gguf(tmp_path / "模型 é.gguf", AWKWARD, {"": "Q5_1"}, tensors_per_part=10)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) == 3
    for path in (*parts, tmp_path):
        assert_unpacks(path, weights)


@pytest.mark.parametrize("name", llama_cpp_files.MODELS)
def test_file_from_llama_cpp(name):
    paths = llama_cpp_files.parts(name)
    types = assert_unpacks(paths[-1], read_gguf(paths, llama_cpp_files.MODELS[name]))
    assert types_of_projections(types) - {"dense"}


@pytest.mark.parametrize(
    ("model", "chosen", "presented"),
    [
        (AWKWARD, Gptq(group=32), "INT4"),
        (AWKWARD, Gptq(group=64, checkpoint_format="gptq_v2"), "INT4"),
        (AWKWARD, Gptq(group=64, has_g_idx=False, symmetric=True), "INT4"),
        (AWKWARD, Gptq(group=-1), "INT4"),
        (AWKWARD, Gptq(group=64, order="own"), "INT4"),
        (AWKWARD, Gptq(bits=8, group=128, order="shared"), "INT8"),
        (AWKWARD, Gptq(bits=8, group=32, checkpoint_format="gptq_v2", storage="BF16"), "INT8"),
        (AWKWARD, Gptq(group=16), "dense"),
        (AWKWARD, Gptq(group=16, order="own"), "dense"),
        (AWKWARD, Gptq(group=32, order="uneven"), "dense"),
        (AWKWARD, Awq(group=32), "INT4"),
        (EVEN, Awq(group=128), "INT4"),
        (EVEN, Awq(group=-1), "INT4"),
        (EVEN, PackQuantized(symmetric=True), "INT4"),
        (AWKWARD, PackQuantized(group=32, order="own"), "INT4"),
        (AWKWARD, PackQuantized(bits=8, group=-1, storage="F16"), "INT8"),
        (EVEN, PackQuantized(bits=8, group=64, symmetric=True, order="shared"), "INT8"),
        (AWKWARD, Fp8("tensor"), "FP8"),
        (AWKWARD, Fp8("channel"), "FP8"),
        (AWKWARD, Fp8((128, 128)), "FP8"),
        (AWKWARD, Fp8("tensor", compressed_tensors=True, storage="BF16"), "FP8"),
        (AWKWARD, Fp8("channel", compressed_tensors=True, storage="BF16"), "FP8"),
        (AWKWARD, Fp8((24, 64), compressed_tensors=True), "FP8"),
        (AWKWARD, Fp8((16, 16)), "dense"),
        (AWKWARD, ScaledByPowers(), "FP8"),
        (AWKWARD, ScaledByPowers((1, 32), compressed_tensors=True), "FP8"),
        (AWKWARD, IntQuantized(), "INT8"),
        (AWKWARD, IntQuantized(group=0, storage="F32"), "INT8"),
        (AWKWARD, IntQuantized(group=0, symmetric=False), "INT8"),
        (AWKWARD, IntQuantized(symmetric=False, storage="F16"), "INT8"),
        (EVEN, IntQuantized(bits=4, group=64), "INT4"),
        (EVEN, IntQuantized(bits=4, group=32, symmetric=False), "INT4"),
        (AWKWARD, Int8(), "INT8"),
        (AWKWARD, Int8("blockwise_int8", (128, 128)), "INT8"),
        (AWKWARD, Int8("slimquant_w4a8"), "INT8"),
        (AWKWARD, SlimQuant(), "INT4"),
        (AWKWARD, Nvfp4(), "NVFP4"),
        (AWKWARD, Nvfp4("compressed-tensors"), "NVFP4"),
        (RandomModel("llama", 48, 80, 3, 1, 16, 43, 1), Nvfp4(), "dense"),
        (AWKWARD, Mxfp4(), "MXFP4"),
        (AWKWARD, Mxfp4("modelopt"), "MXFP4"),
        (AWKWARD, Mxfp4("deepseek"), "MXFP4"),
    ],
    ids=lambda value: getattr(value, "name", None) or str(value),
)
def test_safetensors_format(tmp_path, model, chosen, presented):
    config, tensors, weights = quantize(model, {MATRICES: chosen})
    types = assert_unpacks(write_folder(tmp_path, config, tensors, shards=2), weights)
    assert types_of_projections(types) == {presented}


@pytest.mark.parametrize(
    "chosen", [Gptq(group=-1), Gptq(bits=8, group=32), Awq(group=-1), PackQuantized(group=-1), Fp8(), IntQuantized()]
)
def test_width_that_no_kernel_packs_is_dense(tmp_path, chosen):
    config, tensors, weights = quantize(RandomModel("llama", 77, 99, 3, 1, 14, 43, 1), {MATRICES: chosen})
    assert types_of_projections(assert_unpacks(write_folder(tmp_path, config, tensors), weights)) == {"dense"}


@pytest.mark.parametrize("chosen", [Gptq(group=32), Awq(group=32)])
def test_transposed_matrix_of_several_strips(tmp_path, chosen):
    config, tensors, weights = quantize(RandomModel("llama", 64, 32, 1, 1, 32, 8403, 1), {"lm_head": chosen})
    assert assert_unpacks(write_folder(tmp_path, config, tensors), weights)["lm_head.weight"] == "INT4"


def with_dot(stack, part):
    return stack if part == "weight" else f"{stack}.{part}"


def without_dot(stack, part):
    return stack + f"_{part}".removeprefix("_weight")


@pytest.mark.parametrize(
    ("chosen", "spell", "presented"),
    [
        (SlimQuant(), with_dot, "INT4"),
        (Int8(), without_dot, "INT8"),
        (Fp8((16, 32)), without_dot, "FP8"),
        (Mxfp4("gpt-oss"), without_dot, "MXFP4"),
    ],
)
def test_stacked_experts(tmp_path, chosen, spell, presented):
    config, tensors, weights = quantize(MIXTURE_MODELS["qwen3_moe"], {r"experts\.": chosen})
    types = assert_unpacks(write_folder(tmp_path, config, with_stacked_experts(tensors, spell)), weights)
    assert types_of_projections(types) == {presented, "dense"}
    write_folder(tmp_path, config | {"num_experts": 9}, with_stacked_experts(tensors, spell))
    result = subprocess.run(
        [TOOL, tmp_path, "model.layers.0.mlp.experts.0.up_proj.weight", "32", "64"], capture_output=True
    )
    assert b"calls for 9 experts" in result.stderr


MIXED = {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "W4A16_NVFP4"}}}


@pytest.mark.parametrize(
    ("in_config", "beside"),
    [
        (MIXED | {"quant_method": "modelopt"}, None),
        (MIXED, None),
        (None, {"quantization": MIXED}),
        ({"quant_method": "fp8", "weight_block_size": [32, 64]}, {"quantization": {"quant_algo": "NVFP4"}}),
    ],
)
def test_modelopt_with_its_settings_in_either_file(tmp_path, in_config, beside):
    untouched = Fp8((32, 64) if "weight_block_size" in (in_config or {}) else "tensor")
    config, tensors, weights = quantize(EVEN, {"mlp|lm_head": Nvfp4(), "proj": untouched})
    write_folder(tmp_path, config | {"quantization_config": in_config}, tensors)
    if beside:
        (tmp_path / "hf_quant_config.json").write_text(json.dumps(beside))
    assert types_of_projections(assert_unpacks(tmp_path, weights)) == {"NVFP4", "FP8"}


def test_modelopt_blocks_of_fp8(tmp_path):
    config, tensors, weights = quantize(AWKWARD, {MATRICES: Fp8((128, 128))})
    for name in [name for name in tensors if name.endswith("_inv")]:
        tensors[name.removesuffix("_inv")] = tensors.pop(name)[:, None, :, None]
    assert_unpacks(
        write_folder(tmp_path, config | {"quantization_config": {"quant_algo": "FP8_PB_WO"}}, tensors), weights
    )


def test_each_layer_has_its_own_bits_and_groups(tmp_path):
    formats = {"q_proj": Gptq(), "k_proj": Gptq(bits=8, group=32), "up_proj": Gptq(group=64, has_g_idx=False)}
    config, tensors, weights = quantize(EVEN, formats)
    types = assert_unpacks(write_folder(tmp_path, config, tensors), weights)
    assert [types[f"model.layers.1.self_attn.{part}_proj.weight"] for part in "qkv"] == ["INT4", "INT8", "dense"]


@pytest.mark.parametrize(
    ("chosen", "file", "settings", "in_config"),
    [
        (Gptq(), "quantize_config.json", {"bits": 4, "group_size": 128}, None),
        (Awq(), "quant_config.json", {"w_bit": 4, "q_group_size": 128, "version": "GEMM"}, None),
        (
            Gptq(checkpoint_format="gptq_v2"),
            "quantize_config.json",
            {"bits": 4, "checkpoint_format": "gptq_v2"},
            {"quant_method": "gptq", "bits": 4},
        ),
    ],
)
def test_settings_beside_the_config(tmp_path, chosen, file, settings, in_config):
    config, tensors, weights = quantize(EVEN, {MATRICES: chosen})
    write_folder(tmp_path, config | {"quantization_config": in_config}, tensors)
    (tmp_path / file).write_text(json.dumps(settings))
    assert_unpacks(tmp_path, weights)


@pytest.mark.parametrize(
    ("chosen", "part", "spare"),
    [
        (Gptq(), "bias", np.zeros(128, np.float16)),
        (Fp8(), "k_scale", np.ones((), np.float32)),
        (PackQuantized(symmetric=True), "weight_zero_point", np.zeros((128, 1), np.int8)),
        (PackQuantized(), "weight_g_idx", np.full(128, -1, np.int32)),
    ],
)
def test_spare_tensor_that_changes_nothing(tmp_path, chosen, part, spare):
    config, tensors, weights = quantize(EVEN, {MATRICES: chosen})
    assert_unpacks(write_folder(tmp_path, config, tensors | {QUERIES + part: spare}), weights)


def with_last(value):
    def change(tensor):
        changed = tensor.copy()
        changed.flat[-1] = value
        return changed

    return change


@pytest.mark.parametrize(
    ("chosen", "part", "change", "words"),
    [
        (Gptq(), "scales", with_last(np.inf), "scale that is not finite"),
        (Gptq(group=16), "scales", with_last(np.nan), "scale that is not finite"),
        (Fp8("channel"), "weight_scale", with_last(np.nan), "scale that is not finite"),
        (Fp8(), "weight", with_last(0x7F), "holds NaN"),
        (Fp8(), "weight", with_last(0xFF), "holds NaN"),
        (Gptq(group=32), "g_idx", with_last(4), "names group 4, but there are 4"),
        (Gptq(), "g_idx", with_last(-1), "names group -1"),
        (Gptq(group=32, order="own"), "g_idx", None, "lack tensor .*g_idx"),
        (Gptq(), "qweight", lambda codes: codes[:12], "does not pack 128 columns at 4 or 8 bits"),
        (Gptq(), "qzeros", lambda zeros: zeros[:, 1:], r"has shape \[1, 15\]"),
        (Awq(), "qweight", np.transpose, r"has shape \[16, 128\]"),
        (Awq(), "qzeros", None, "lack tensor .*qzeros"),
        (Gptq(), "bias", lambda _: np.ones(128, np.float16), "q_proj.bias, for which"),
        (PackQuantized(), "weight_zero_point", None, "lack tensor .*weight_zero_point"),
        (PackQuantized(), "weight_shape", with_last(127), r"holds \[128, 127\]"),
        (PackQuantized(symmetric=True), "weight_zero_point", lambda _: np.ones((128, 1), np.int8), "has no place"),
        (Fp8(), "weight_scale", None, "lack tensor .*weight_scale"),
        (Fp8((32, 32)), "weight_scale_inv", lambda scales: scales[:2], "fits no tensor, block, row or group"),
        (Fp8(), "weight", lambda codes: codes.view(np.int8), "has type I8"),
        (IntQuantized(), "weight_scale", None, "lack tensor .*weight_scale"),
        (IntQuantized(), "weight", lambda codes: codes[:, ::2], r"has shape \[128, 64\]"),
        (IntQuantized(bits=4), "weight", with_last(8), "does not fit 4 bits"),
        (IntQuantized(), "weight_zero_point", lambda _: np.ones((128, 1), np.int8), "has no place"),
        (IntQuantized(symmetric=False), "weight_zero_point", None, "lack tensor .*weight_zero_point"),
        (SlimQuant(), "weight_scale", with_last(1e38), "scale that is not finite"),
        (Nvfp4(), "weight_scale", with_last(0x7F), "negative or NaN"),
        (Nvfp4(), "weight_scale", with_last(0xB8), "negative or NaN"),
        (Nvfp4(), "weight_scale", lambda scales: scales[:, ::2], r"has shape \[128, 4\]"),
        (Nvfp4(), "weight_scale_2", None, "lack tensor .*weight_scale_2"),
        (Nvfp4(), "pre_quant_scale", lambda _: np.ones(128, np.float32), "has no place"),
        (Nvfp4("compressed-tensors"), "weight_global_scale", with_last(0), "scale that is not finite"),
        (Mxfp4(), "weight_scale", lambda scales: typed(np.full(scales.shape, 255), "U8"), "scale that is not finite"),
        (Mxfp4(), "weight_scale", lambda scales: np.ones(scales.shape, np.float32), "has type F32"),
    ],
)
def test_damaged_matrix_is_refused(tmp_path, chosen, part, change, words):
    config, tensors, _ = quantize(EVEN, {MATRICES: chosen})
    stored = tensors.pop(QUERIES + part, None)
    if change:
        tensors[QUERIES + part] = change(stored)
    with pytest.raises((anywarp.BadModelError, anywarp.UnsupportedError), match=words):
        anywarp.LLM(write_folder(tmp_path, config, tensors), device="cpu")
