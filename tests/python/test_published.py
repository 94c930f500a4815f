"""The models of published_models.py against transformers' logits: on each device, from each layout, and split up."""

import dataclasses
import json
from pathlib import Path

import gguf
import numpy as np
import pytest

import anywarp
from support import draft_heads, trained
from support.checkpoint import write_checkpoint
from support.commands import anywarp_cli
from support.devices import CARD, COVERING_PROFILES, DTYPES, FULL, on_card
from support.family_models import FAMILY_MODELS
from support.mixture_models import MIXTURE_MODELS, median_error
from support.placing import utilization_for
from support.published_models import PUBLISHED_MODELS, as_mxfp4, fused_by_key_head, wrapped
from support.quantized_safetensors import Fp8, Nvfp4, PackQuantized, quantize, write_folder
from support.quantizing import quantize as write_gguf
from support.reuse import errors_after_reuse
from test_draft_heads import LOGITS as DRAFT_LOGITS
from test_draft_heads import assert_agrees, draft_logits
from test_families import GREEDY, QUANTISED_BOUND, converted, requantised

LOGITS = np.load(trained.EXPECTED / "published_logits.npz")
ERRORS = trained.expected("published_errors")
SHAPES = Path(__file__).parents[2] / "bench" / "shapes"
SMALL = {"max_num_seqs": 2, "max_model_len": 160, "threads": 1}
SIMULATOR = "sim:gfx928"  # it has warps of 64


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: model.write(tmp_path_factory.mktemp(name)) for name, model in PUBLISHED_MODELS.items()}


def bound_of(llm, name):
    return 1e-3 if llm.info["dtype"] == "float32" else 1.5 * ERRORS[name][llm.info["dtype"]]


def assert_parity(llm, name, bound=None):
    """A prompt whose last tokens go one at a time through the cache."""
    tokens, reference = PUBLISHED_MODELS[name].tokens(), LOGITS[name]
    logits = llm.logits(tokens, len(tokens) - 16)
    assert median_error(logits[:-16], reference[:-16]) < (bound or bound_of(llm, name))
    assert median_error(logits[-16:], reference[-16:]) < 1.5 * (bound or bound_of(llm, name))
    if llm.info["dtype"] == "float32" and not bound:
        assert np.abs(logits - reference).max() < 1e-3 * np.abs(reference).max()


def assert_parity_after_reuse(llm, name):
    errors = errors_after_reuse(llm, PUBLISHED_MODELS[name].tokens(), LOGITS[name])
    assert np.median(errors) < 1.5 * bound_of(llm, name)


def cases():
    for name in PUBLISHED_MODELS:
        yield from ((name, "cpu", dtype) for dtype in DTYPES)
        yield from (on_card(name, CARD, dtype) for dtype in DTYPES)
        if FULL or name in ("gpt_oss", "gemma4-small"):
            yield name, SIMULATOR, "bfloat16"
        if FULL and name != "gemma4-wide":  # in float32 its heads need more shared memory
            yield name, "sim:gfx906", "float32"
    if FULL:
        yield from (("gemma4-wide", profile, "float16") for profile in COVERING_PROFILES)


@pytest.mark.parametrize(("name", "device", "dtype"), list(cases()))
def test_whole_chunked_stepwise_and_reused(folders, name, device, dtype):
    with anywarp.LLM(folders[name], device, dtype, **SMALL) as llm:
        assert llm.info["architecture"] == PUBLISHED_MODELS[name].family
        assert_parity(llm, name)
        assert_parity_after_reuse(llm, name)
    with anywarp.LLM(folders[name], device, dtype, max_num_batched_tokens=37, **SMALL) as llm:
        assert_parity(llm, name)


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("name", PUBLISHED_MODELS)
def test_ranks(folders, name, ranks):
    """With three, two ranks share a key head."""
    options = SMALL | {"threads": ranks, "tensor_parallel_size": ranks}
    with anywarp.LLM(folders[name], ",".join(["cpu"] * ranks), "float32", **options) as llm:
        assert_parity(llm, name)


@pytest.mark.parametrize("device", [SIMULATOR, on_card(CARD)] if FULL else [on_card(CARD)])
def test_norms_over_the_heads_of_several_cards(folders, device):
    with anywarp.LLM(folders["minimax_m2"], f"{device},{device}", tensor_parallel_size=2, **SMALL) as llm:
        assert_parity(llm, "minimax_m2")


def host_cases():
    for name in ("gpt_oss", "gemma4", "minimax_m2", "glm4_moe_lite", "qwen3_next"):
        for streams in ("never", "always"):
            yield on_card(name, CARD, streams)
            if FULL or name == "gpt_oss":
                yield name, SIMULATOR, streams


@pytest.mark.parametrize(("name", "device", "streams"), list(host_cases()))
def test_with_the_experts_on_the_host(folders, monkeypatch, name, device, streams):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", streams)
    with anywarp.LLM(folders[name], device, experts="cpu", **SMALL) as llm:
        assert llm.info["placement"]["device"]["experts"] == 0 < llm.info["placement"]["host"]["experts"]
        assert_parity(llm, name)


def test_layers_that_share_a_cache_go_to_the_host_together(folders):
    """Layers 3 and 4 read the caches of 1 and 2, so only layer 0 can stay."""
    with anywarp.LLM(folders["gemma4-small"], SIMULATOR, **SMALL) as llm:
        table_bytes = 101 * 5 * 32 * 2  # of per-layer embeddings, which leave the card first
        share = utilization_for(llm, lambda _: -llm.info["cache_bytes"] - table_bytes)
    with anywarp.LLM(folders["gemma4-small"], SIMULATOR, gpu_memory_utilization=share, **SMALL) as llm:
        assert llm.info["placement"]["host"]["layers"] == 4
        assert_parity(llm, "gemma4-small")


@pytest.mark.parametrize("name", ["gemma4", "gemma4-small", "gpt_oss"])
def test_drafts_and_an_8_bit_cache(folders, name):
    prompt = 3 * PUBLISHED_MODELS[name].tokens()[:20]
    with anywarp.LLM(folders[name], "cpu", "float32", speculative="off", **SMALL) as llm:
        expected = llm.generate(prompt, max_tokens=30, **GREEDY).token_ids
    with anywarp.LLM(folders[name], "cpu", "float32", speculative=str(folders[name]), **SMALL) as llm:
        assert llm.generate(prompt, max_tokens=30, **GREEDY).token_ids == expected
    with anywarp.LLM(folders[name], "cpu", "float32", kv_cache_dtype="int8", **SMALL) as llm:
        assert_parity(llm, name, QUANTISED_BOUND)


def test_the_draft_head_of_qwen3_next_is_found_without_a_key_in_the_config(tmp_path):
    model = draft_heads.MTP_MODELS["qwen3_5_moe"]
    _, tensors = draft_heads.as_stored(model.config(), model.tensors(), draft_heads.mtp_tensors(model))
    config = model.config() | {"model_type": "qwen3_next"}
    folder = write_checkpoint(tmp_path, config, fused_by_key_head(config, tensors))
    assert_agrees(draft_logits(model, folder, "mtp"), DRAFT_LOGITS["qwen3_5_moe"])


def test_the_draft_head_of_glm4_moe_lite(tmp_path):
    model = draft_heads.MTP_MODELS["deepseek_v3"]
    config, tensors = draft_heads.as_stored(model.config(), model.tensors(), draft_heads.mtp_tensors(model))
    folder = write_checkpoint(tmp_path, config | {"model_type": "glm4_moe_lite"}, tensors)
    assert_agrees(draft_logits(model, folder, "mtp"), DRAFT_LOGITS["deepseek_v3"])


def logits_of(path, model, dtype="float32", **options):
    with anywarp.LLM(path, "cpu", dtype, **SMALL | options) as llm:
        return llm.logits(model.tokens())


@pytest.mark.parametrize(
    ("wrapper", "model", "changes"),
    [
        ("gemma4", PUBLISHED_MODELS["gemma4"], {}),
        ("gemma4", PUBLISHED_MODELS["gemma4-small"], {}),
        ("mistral3", PUBLISHED_MODELS["ministral3"], {}),
        ("mistral3", FAMILY_MODELS["mistral"], {}),
        ("kimi_k25", MIXTURE_MODELS["deepseek_v3"], {"model_type": "kimi_k2"}),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_text_model_beside_a_vision_tower(tmp_path, wrapper, model, changes):
    config, tensors = wrapped(wrapper, model.config() | changes, model.tensors())
    expected = logits_of(model.write(tmp_path / "text"), model)
    assert np.array_equal(logits_of(write_checkpoint(tmp_path, config, tensors), model), expected)
    with pytest.raises(anywarp.BadModelError, match=r"other\.weight"):
        anywarp.LLM(write_checkpoint(tmp_path, config, tensors | {"other.weight": np.ones(2, np.float32)}), "cpu")


def test_kimi_k25_with_its_routed_experts_in_int4(tmp_path):
    model = MIXTURE_MODELS["deepseek_v3"]
    config, tensors, weights = quantize(model, {r"\.experts\.": PackQuantized(group=32, symmetric=True)})
    expected = logits_of(write_checkpoint(tmp_path / "dense", model.config(), weights, "F32"), model)
    folder = write_folder(tmp_path / "packed", *wrapped("kimi_k25", config | {"model_type": "kimi_k2"}, tensors))
    with anywarp.LLM(folder, "cpu", **SMALL) as llm:
        assert llm.info["quantization"] == "INT4"
        assert median_error(llm.logits(model.tokens()), expected) < QUANTISED_BOUND


def test_gemma_4_as_transformers_saves_it_again(tmp_path):
    """It has per_layer_config, and no keys or values in the layers that share a cache."""
    model = PUBLISHED_MODELS["gemma4-small"]
    config = {key: value for key, value in model.config().items() if "global" not in key}
    config["per_layer_config"] = {"2": {"head_dim": 32}, "4": {"head_dim": 32}}
    unused = tuple(f"model.layers.{layer}.self_attn.{part}_" for layer in (3, 4) for part in "kv")
    tensors = {name: tensor for name, tensor in model.tensors().items() if not name.startswith(unused)}
    with anywarp.LLM(write_checkpoint(tmp_path, config, tensors), "cpu", "float32", **SMALL) as llm:
        assert_parity(llm, "gemma4-small")


def test_the_unified_gemma_4_has_no_embeddings_for_its_layers_unless_it_says_so(tmp_path):
    model = PUBLISHED_MODELS["gemma4-wide"]
    config = {key: value for key, value in model.config().items() if key != "hidden_size_per_layer_input"}
    folder = write_checkpoint(tmp_path, config | {"model_type": "gemma4_unified_text"}, model.tensors())
    with anywarp.LLM(folder, "cpu", "float32", **SMALL) as llm:
        assert_parity(llm, "gemma4-wide")


def test_longrope_takes_its_factors_by_the_longest_context(folders):
    model = PUBLISHED_MODELS["phi3-short"]
    assert median_error(logits_of(folders[model.name], model, max_model_len=161), LOGITS[model.name]) > 0.1


@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *([SIMULATOR] if FULL else [])])
@pytest.mark.parametrize("kind", ["safetensors", "GGUF"])
def test_gpt_oss_in_mxfp4(tmp_path, kind, device):
    path = converted("gpt_oss").with_name("gpt_oss-MXFP4.gguf")
    if kind == "safetensors":
        path = write_folder(tmp_path, *as_mxfp4(PUBLISHED_MODELS["gpt_oss"]))
    with anywarp.LLM(path, device, **SMALL) as llm:
        assert llm.info["quantization"] == "MXFP4"
        assert_parity(llm, "gpt_oss", QUANTISED_BOUND)


@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *([SIMULATOR] if FULL else [])])
def test_biases_of_experts_whose_gate_and_up_differ_in_type(tmp_path, device):
    plain, packed = (gguf.GGUFReader(converted("gpt_oss").with_name(f"gpt_oss-{t}.gguf")) for t in ("BF16", "MXFP4"))
    out = gguf.GGUFWriter(tmp_path / "m.gguf", "gpt-oss")
    for key, field in plain.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            out.add_key_value(key, field.contents(), *field.types)
    ups = {tensor.name: tensor for tensor in packed.tensors if tensor.name.endswith("up_exps.weight")}
    for tensor in (ups.get(tensor.name, tensor) for tensor in plain.tensors):
        out.add_tensor(tensor.name, np.array(tensor.data), raw_dtype=tensor.tensor_type)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    with anywarp.LLM(tmp_path / "m.gguf", device, **SMALL) as llm:
        assert llm.info["quantization"] == "MXFP4"
        assert_parity(llm, "gpt_oss", QUANTISED_BOUND)


class WithLoneExperts(type(PUBLISHED_MODELS["gemma4"])):
    """Gemma 4 as ModelOpt saves it, with a module for each expert."""

    def tensors(self):
        tensors = super().tensors()
        for at in [name.removesuffix("down_proj") for name in tensors if name.endswith("experts.down_proj")]:
            matrices = [*np.split(tensors.pop(f"{at}gate_up_proj"), 2, axis=1), tensors.pop(f"{at}down_proj")]
            for part, stack in zip(("gate", "up", "down"), matrices, strict=True):
                tensors |= {f"{at}{expert}.{part}_proj.weight": matrix for expert, matrix in enumerate(stack)}
        return tensors


@pytest.mark.parametrize(
    ("model", "packing"),
    [
        (PUBLISHED_MODELS["qwen3_next"], Fp8((32, 32))),
        (PUBLISHED_MODELS["minimax_m2"], Fp8((32, 32))),
        (PUBLISHED_MODELS["ministral3"], Fp8()),
        (PUBLISHED_MODELS["phi3"], PackQuantized(group=32)),
        (WithLoneExperts(*dataclasses.astuple(PUBLISHED_MODELS["gemma4"])), Nvfp4()),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_quantised_safetensors_give_the_logits_of_their_unpacked_weights(tmp_path, model, packing):
    config, tensors, weights = quantize(model, {r"(_proj(_qkvz)?|\.w[123])\.weight": packing})
    expected = logits_of(write_checkpoint(tmp_path / "dense", model.config(), weights, "F32"), model)
    folder = write_folder(tmp_path / "packed", config, tensors)
    assert median_error(logits_of(folder, model), expected) < QUANTISED_BOUND
    split = {"tensor_parallel_size": 2, "threads": 2}
    if model.family != "gemma4":  # its MLP has too few blocks to divide
        with anywarp.LLM(folder, "cpu,cpu", "float32", **SMALL | split) as llm:
            assert median_error(llm.logits(model.tokens()), expected) < QUANTISED_BOUND


@pytest.mark.parametrize("name", [name for name in PUBLISHED_MODELS if name not in ("gemma4-wide", "phi3-short")])
def test_files_of_the_llama_cpp_converter(tmp_path, name):
    with anywarp.LLM(converted(name), "cpu", "float32", **SMALL) as llm:
        assert_parity(llm, name)
    with anywarp.LLM(requantised(converted(name), tmp_path / "m.gguf"), "cpu", **SMALL) as llm:
        assert llm.info["quantization"] == "Q8_0"
        assert_parity(llm, name, QUANTISED_BOUND)


@pytest.mark.parametrize("name", [name for name in PUBLISHED_MODELS if name != "gemma4-wide"])
def test_quantising(folders, tmp_path, name):
    model = PUBLISHED_MODELS[name]
    at_load = logits_of(folders[name], model, quantize="Q8_0")
    assert median_error(at_load, LOGITS[name]) < QUANTISED_BOUND
    if model.family in ("glm4_moe_lite", "minimax_m2"):
        assert median_error(logits_of(write_gguf(folders[name], tmp_path / "m.gguf", "Q8_0"), model), at_load) < 1e-4


@pytest.mark.parametrize(
    ("name", "changes"), [("ministral3", {}), ("phi3-short", {"rope_scaling": None}), ("gemma4-wide", {})]
)
def test_a_dense_file_gives_the_logits_of_quantising_at_load(tmp_path, name, changes):
    model = dataclasses.replace(PUBLISHED_MODELS[name], settings=PUBLISHED_MODELS[name].settings | changes)
    folder = model.write(tmp_path / "model")
    written = logits_of(write_gguf(folder, tmp_path / "m.gguf", "Q8_0"), model)
    assert median_error(written, logits_of(folder, model, quantize="Q8_0")) < 1e-4


# The counts are the publishers', less Gemma's vision tower.
@pytest.mark.parametrize(
    ("shape", "billions"), [("gpt-oss-20b", 20.9), ("gemma-4-26B-A4B", 25.2), ("gemma-4-31B", 30.7)]
)
def test_the_real_sizes(shape, billions):
    flags = ("--gpu-memory=80", "--host-memory=128", "--max-model-len=8192", "--json")
    plan = json.loads(anywarp_cli("plan", SHAPES / f"{shape}.json", *flags).stdout)
    assert round(plan["parameters"] / 1e9, 1) == billions
    assert plan["placement"]["host"] is None


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("qwen3_next", {"mlp_only_layers": [2]}, "mlp_only_layers"),
        ("glm4_moe_lite", {"mlp_layer_types": ["dense"]}, "mlp_layer_types"),
        ("minimax_m2", {"attn_type_list": [1, 0]}, "attn_type_list"),
        ("minimax_m2", {"qk_norm_type": "per_head"}, "qk_norm_type"),
        ("minimax_m2", {"rotary_dim": 34}, "rotary_dim"),
        ("ministral3", {"model_type": "mistral3", "text_config": {"model_type": "mistral4"}}, "mistral4"),
        ("phi3", {"partial_rotary_factor": 0.5}, "one for each rotary pair"),
        ("gpt_oss", {"swiglu_limit": -1}, "swiglu_limit"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4", {"global_head_dim": 384}, "global_head_dim"),
        ("gemma4", {"num_kv_shared_layers": 1}, "num_kv_shared_layers"),
        ("gemma4", {"per_layer_config": {"2": {"head_dim": 8}}}, "per_layer_config"),
        ("gemma4", {"per_layer_config": {"1": {"sliding_window": 8}}}, "sliding_window"),
        ("gemma4", {"rope_scaling": {"rope_type": "yarn", "factor": 2}}, "rope_scaling"),
        ("gemma4-small", {"vocab_size_per_layer_input": 100}, "vocab_size_per_layer_input"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, name, change, named):
    model = PUBLISHED_MODELS[name]
    (model.write(tmp_path) / "config.json").write_text(json.dumps(model.config() | change))
    with pytest.raises((anywarp.BadModelError, anywarp.UnsupportedError), match=named):
        anywarp.LLM(tmp_path, "cpu")
