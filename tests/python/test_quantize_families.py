"""`anywarp quantize` on the families that are more than plain attention and MLPs."""

import os

import gguf
import numpy as np
import pytest

from anywarp import LLM, UnsupportedError
from support import llama_cpp_files
from support.mixture_models import median_error
from support.published_models import PUBLISHED_MODELS, as_mxfp4
from support.quantized_safetensors import Nvfp4, write_folder
from support.quantized_safetensors import quantize as pack
from support.quantizing import FAMILIES, NEWER, UNWRITABLE, changed, quantize
from support.sparse_models import SPARSE_MODELS, as_fp8_and_fp4

CONVERTED = NEWER | {name: SPARSE_MODELS[name] for name in ("qwen4_exp", "deepseek_v4")}
# llama.cpp takes these either fused or apart. Its converter fuses them.
FUSED = {
    "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    "hc_attn_down_inject": ("hc_attn_down", "hc_attn_inject"),
    "hc_ffn_down_inject": ("hc_ffn_down", "hc_ffn_inject"),
}


def logits(path, model, **options):
    with LLM(path, "cpu", "float32", threads=1, **options) as llm:
        return llm.logits(model.tokens())


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in UNWRITABLE])
def test_a_file_gives_the_logits_of_quantising_at_load(random_model, tmp_path, name):
    folder, model = random_model(name), FAMILIES[name]
    written = logits(quantize(folder, tmp_path / "m.gguf", "Q8_0"), model)
    at_load = logits(folder, model, quantize="Q8_0")
    if name.startswith("qwen3_5"):  # its value heads are reordered, so the columns of out_proj fall into other blocks
        exact = logits(folder, model)
        assert median_error(written, exact) < max(1.5 * median_error(at_load, exact), 1e-4)
    else:
        assert median_error(written, at_load) < 1e-4


@pytest.mark.parametrize("name", UNWRITABLE)
def test_what_a_file_cannot_describe_is_refused(random_model, tmp_path, name):
    with pytest.raises(UnsupportedError, match=f"cannot describe .*{UNWRITABLE[name]}"):
        quantize(random_model(name), tmp_path / "m.gguf")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("from_gguf", [False, True])
@pytest.mark.parametrize("name", ["gemma3", "glm4", "glm4_moe", "mixtral", "qwen3_5", "qwen3_5_moe"])
def test_its_tensors_are_those_of_llama_cpps_converter(random_model, tmp_path, name, from_gguf):
    converted = llama_cpp_files.FOLDER / f"{name}-BF16.gguf"
    written = quantize(converted if from_gguf else random_model(name), tmp_path / "m.gguf", "Q8_0")
    ours, theirs = (
        {t.name: gguf.quants.dequantize(t.data, t.tensor_type).squeeze() for t in gguf.GGUFReader(file).tensors}
        for file in (written, converted)
    )
    draft_layer = f"blk.{FAMILIES[name].config()['num_hidden_layers']}."
    assert ours.keys() == {key for key in theirs if not key.startswith(draft_layer)}
    for key, tensor in ours.items():
        np.testing.assert_allclose(tensor, theirs[key], atol=0.006 * np.abs(theirs[key]).max(), err_msg=key)


def write_published(name, folder):
    """gpt-oss has its experts in MXFP4, and DeepSeek-V4 its other matrices in FP8 as well."""
    if name == "gpt_oss":
        return write_folder(folder, *as_mxfp4(CONVERTED[name]))
    if name == "deepseek_v4":
        return write_folder(folder, *as_fp8_and_fp4(CONVERTED[name], (128, 128))[:2])
    return CONVERTED[name].write(folder)


def values_of(tensor):
    floats = tensor.tensor_type.name != "I32"
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type) if floats else tensor.data


def assert_has_the_keys(ours, theirs, layers):
    # Those of the draft head, and those that llama.cpp has no use for in these models.
    ignored = ("block_count", "nextn_predict_layers", "yarn_beta_fast", "yarn_beta_slow")
    ignored += ("phi3.attention.sliding_window", "qwen4exp.full_attention_interval", "qwen3next.feed_forward_length")
    ignored += () if any(key.endswith("expert_count") for key in theirs) else ("expert_feed_forward_length",)
    for key, field in theirs.items():
        if key.startswith(("GGUF.", "general.")) or key.endswith(ignored):
            continue
        mine, wanted = ours[key].contents(), field.contents()
        if isinstance(wanted, list):
            assert ours[key].types == field.types, key
            wanted = wanted[:layers] if key.endswith(("recurrent_layers", "compress_ratios")) else wanted
        elif isinstance(mine, list):  # one for each layer
            wanted = [wanted] * layers
        else:
            assert ours[key].types == field.types, key
        assert mine == (pytest.approx(wanted, rel=1e-6) if field.types[-1].name == "FLOAT32" else wanted), key


@pytest.mark.parametrize(
    ("name", "from_gguf"),
    [(name, False) for name in CONVERTED] + [(name, True) for name in ("gemma4", "phi3", "qwen3_next", "qwen4_exp")],
)
def test_the_newer_families_are_written_as_llama_cpp_converts_them(tmp_path, name, from_gguf):
    converted = llama_cpp_files.FOLDER / f"{name}-{'MXFP4' if name in ('gpt_oss', 'deepseek_v4') else 'BF16'}.gguf"
    source = converted if from_gguf else write_published(name, tmp_path / "model")
    file = quantize(source, tmp_path / "m.gguf", "Q8_0")
    ours, theirs = gguf.GGUFReader(file), gguf.GGUFReader(converted)
    layers = ours.fields[f"{ours.fields['general.architecture'].contents()}.block_count"].contents()
    assert_has_the_keys(ours.fields, theirs.fields, layers)

    unseen = {tensor.name: tensor for tensor in ours.tensors}
    sharing = (3, 4) if name == "gemma4-small" else ()  # these layers make no keys or values
    unused = (f"blk.{layers}.", *(f"blk.{layer}.attn_{part}" for layer in sharing for part in "kv"))
    for tensor in theirs.tensors:
        if tensor.name.startswith(unused):
            continue
        module = tensor.name.split(".")[-2]
        parts = [module] if tensor.name in unseen else FUSED[module]
        pieces = [unseen.pop(tensor.name.replace(module, part)) for part in parts]
        wanted = values_of(tensor)
        values = np.concatenate([values_of(piece) for piece in pieces], axis=max(wanted.ndim - 2, 0))
        if tensor.tensor_type.name in ("MXFP4", "I32"):
            assert pieces[0].tensor_type == tensor.tensor_type
            np.testing.assert_array_equal(values, wanted, err_msg=tensor.name)
        else:
            roundings = [one.tensor_type.name for one in (tensor, pieces[0])].count("Q8_0")
            bound = 0.006 * roundings * np.abs(wanted).max()
            np.testing.assert_allclose(values, wanted, rtol=1e-5, atol=bound, err_msg=tensor.name)
    assert not unseen

    model = CONVERTED[name]
    written, at_load = logits(file, model), logits(source, model, quantize="Q8_0")
    if name == "qwen4_exp" and not from_gguf:  # as in Qwen3.5
        exact = logits(source, model)
        assert median_error(written, exact) < 1.5 * median_error(at_load, exact)
    else:
        assert median_error(written, at_load) < 1e-4


def test_gpt_oss_from_bfloat16(tmp_path):
    model = CONVERTED["gpt_oss"]
    folder = model.write(tmp_path / "model")
    written = logits(quantize(folder, tmp_path / "m.gguf", "Q8_0"), model)
    assert median_error(written, logits(folder, model, quantize="Q8_0")) < 1e-4


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (PUBLISHED_MODELS["gpt_oss"], "rotary settings"),
        (changed(CONVERTED["gpt_oss"], swiglu_limit=5.0), "activation"),
        (changed(CONVERTED["gpt_oss"], layer_types=["full_attention", "sliding_attention"]), "sliding windows"),
        (changed(CONVERTED["qwen4_exp"], output_gate_type="silu"), "gate of the recurrent layers"),
        (changed(CONVERTED["qwen4_exp"], ple_layer_ids=[1, 2]), "n-grams"),
        (SPARSE_MODELS["deepseek_v4-odd"], "compression ratios"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_setting_that_their_files_lack_is_refused(tmp_path, model, cause):
    with pytest.raises(UnsupportedError, match=f"cannot describe .*{cause}"):
        quantize(model.write(tmp_path / "model"), tmp_path / "m.gguf")
    assert os.listdir(tmp_path) == ["model"]


def test_experts_in_another_format_than_mxfp4_are_not_kept(tmp_path):
    config, tensors, _ = pack(FAMILIES["mixtral"], {r"\.w[123]\.weight": Nvfp4()})
    with pytest.raises(UnsupportedError, match=r"quantised already: .* is NVFP4"):
        quantize(write_folder(tmp_path / "model", config, tensors), tmp_path / "m.gguf")
