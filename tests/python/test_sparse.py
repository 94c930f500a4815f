"""The families with sparse attention against transformers' logits: on each device, through the cache, with drafts, on
several ranks, and from their published files."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import anywarp
from support import trained
from support.commands import anywarp_cli
from support.devices import CARD, DTYPES, FULL, on_card
from support.mixture_models import median_error
from support.placing import utilization_for
from support.quantized_safetensors import Fp8, Nvfp4, quantize, write_folder
from support.reuse import errors_after_reuse
from support.sparse_models import PUBLISHED, SPARSE_MODELS, as_fp8_and_fp4, as_multimodal, stored, write_model
from test_draft_heads import assert_agrees, draft_logits

LOGITS = np.load(trained.EXPECTED / "sparse_logits.npz")
ERRORS = trained.expected("sparse_errors")
SHAPES = Path(__file__).parents[2] / "bench" / "shapes"
CONVERTED = Path(__file__).with_name("llama_cpp")
SMALL = {"max_num_seqs": 2, "threads": 2}
GREEDY = {"temperature": 0, "ignore_eos": True}
QUANTISED_BOUND = 0.08


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: model.write(tmp_path_factory.mktemp(name)) for name, model in SPARSE_MODELS.items()}


def bound_of(llm, name):
    return 1e-3 if llm.info["dtype"] == "float32" else 1.5 * ERRORS[name][llm.info["dtype"]]


def assert_parity(llm, name, bound=None, reference=None):
    """A prompt, whose last tokens go one at a time through the cache. In float32 every position must agree."""
    tokens, reference = SPARSE_MODELS[name].tokens(), LOGITS[name] if reference is None else reference
    logits = llm.logits(tokens, len(tokens) - 16)
    assert median_error(logits, reference) < (bound or bound_of(llm, name))
    if llm.info["dtype"] == "float32" and not bound:
        assert np.abs(logits - reference).max() < 1e-3 * np.abs(reference).max()
    else:  # late positions have the most choices that rounding can flip
        assert median_error(logits[-16:], reference[-16:]) < 3 * (bound or bound_of(llm, name))


def assert_parity_after_reuse(llm, name):
    tokens = SPARSE_MODELS[name].tokens()
    errors = errors_after_reuse(llm, tokens, LOGITS[name], (len(tokens) - 30) // 32 * 32, (1, 2, 4, 16, 26))
    assert max(errors) < 1e-3 if llm.info["dtype"] == "float32" else np.median(errors) < 3 * bound_of(llm, name)


def assert_greedy(llm, prompts, replies):
    for prompt, reply in zip(prompts, replies, strict=True):
        count = len(reply.token_ids)
        logits = llm.logits(prompt + reply.token_ids[:-1])[-count:]
        assert (logits.max(axis=1) - logits[range(count), reply.token_ids]).max() < 1e-3


def cases():
    for name in SPARSE_MODELS:
        yield from ((name, "cpu", dtype) for dtype in DTYPES)
        yield from (on_card(name, CARD, dtype) for dtype in DTYPES)
    if FULL:
        yield from ((name, "sim:gfx906", "float32") for name in SPARSE_MODELS)
        yield from ((name, "sim:gfx928", "bfloat16") for name in PUBLISHED)
        yield from ((name, "sim:sm_90", "float16") for name in ("glm_moe_dsa", "qwen4_exp-odd", "deepseek_v4-odd"))


@pytest.mark.parametrize(("name", "device", "dtype"), list(cases()))
def test_whole_chunked_stepwise_and_reused(folders, name, device, dtype):
    with anywarp.LLM(folders[name], device, dtype, max_num_batched_tokens=512, **SMALL) as llm:
        assert llm.info["architecture"] == SPARSE_MODELS[name].family
        assert_parity(llm, name)
        assert_parity_after_reuse(llm, name)
    with anywarp.LLM(folders[name], device, dtype, max_num_batched_tokens=37, **SMALL) as llm:
        assert_parity(llm, name)


@pytest.mark.parametrize("device", ["sim:gfx906", on_card(CARD)])
@pytest.mark.parametrize("name", PUBLISHED if FULL else ["qwen4_exp"])
def test_with_the_experts_on_the_host(folders, name, device):
    with anywarp.LLM(folders[name], device, "float32", experts="cpu", speculative="off", **SMALL) as llm:
        assert llm.info["placement"]["device"]["experts"] == 0 < llm.info["placement"]["host"]["experts"]
        assert_parity(llm, name)


@pytest.mark.skipif(not FULL, reason="compiles many kernels: run `make test-full`")
@pytest.mark.parametrize("name", ["glm_moe_dsa", "deepseek_v4-odd"])
def test_the_last_layer_on_the_host_gets_the_choice_and_the_tokens(folders, name):
    options = {"experts": "cpu", "speculative": "off", "max_num_batched_tokens": 37, **SMALL}
    with anywarp.LLM(folders[name], "sim:gfx906", "float32", **options) as llm:
        options["kv_cache_memory_bytes"] = llm.info["placement"]["device"]["cache_bytes"]
        options["gpu_memory_utilization"] = utilization_for(llm, lambda host: -200_000)
    with anywarp.LLM(folders[name], "sim:gfx906", "float32", **options) as llm:
        assert llm.info["placement"]["host"]["layers"] % 2 == 1
        assert_parity(llm, name)


@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *(["sim:gfx906"] if FULL else [])])
@pytest.mark.parametrize("name", ["deepseek_v32", "qwen4_exp", "deepseek_v4"])
def test_an_8_bit_cache(folders, name, device):
    for kind, bound in {"int8": 0.03, "fp8": 0.12}.items():
        with anywarp.LLM(folders[name], device, "float32", kv_cache_dtype=kind, **SMALL) as llm:
            assert 1e-4 < median_error(llm.logits(SPARSE_MODELS[name].tokens()[:90], 80), LOGITS[name][:90]) < bound


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_batch_with_drafts_gives_the_answers_of_each_alone(tmp_path, name, ranks, device):
    model = SPARSE_MODELS[name]
    folder = write_model(tmp_path, *model.with_head())
    prompts = [model.tokens()[:length] for length in (1, 9, 40, 100)]
    options = {"tensor_parallel_size": ranks, "threads": 2, "max_num_seqs": 4, "max_num_batched_tokens": 48}
    with anywarp.LLM(folder, ",".join([device] * ranks), "float32", num_speculative_tokens=3, **options) as llm:
        assert llm.info["speculative"] == "mtp"
        assert_parity(llm, name)
        assert_greedy(llm, prompts, llm.generate(prompts, max_tokens=40, **GREEDY))
        assert llm.stats()["draft_tokens"] > 0


@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *(["sim:gfx906"] if FULL else [])])
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_draft_head(tmp_path, name, device):
    model = SPARSE_MODELS[name]
    folder = write_model(tmp_path, *model.with_head())
    assert_agrees(draft_logits(model, folder, "mtp", device), LOGITS[f"{name} drafts"])


@pytest.mark.parametrize("name", ["deepseek_v32", "glm_moe_dsa", "qwen4_exp"])
def test_files_of_the_llama_cpp_converter(name):
    path = CONVERTED / f"{name}-BF16.gguf"
    with anywarp.LLM(path, "cpu", "float32", **SMALL) as llm:
        assert (llm.info["architecture"], llm.info["speculative"]) == (name, "mtp")
        assert_parity(llm, name)
    assert_agrees(draft_logits(SPARSE_MODELS[name], path, "mtp"), LOGITS[f"{name} drafts"])


def float32_logits(folder, model, config, weights):
    with anywarp.LLM(write_folder(folder, config, weights), "cpu", "float32", **SMALL) as llm:
        return llm.logits(model.tokens())


def test_deepseek_v4_in_fp8_and_fp4_and_as_llama_cpp_converts_that(tmp_path):
    model = SPARSE_MODELS["deepseek_v4"]
    config, tensors, weights = as_fp8_and_fp4(model, (128, 128))
    expected = float32_logits(tmp_path / "dense", model, model.config(), weights)
    for path in (write_folder(tmp_path / "packed", config, tensors), CONVERTED / "deepseek_v4-MXFP4.gguf"):
        with anywarp.LLM(path, "cpu", "float32", **SMALL) as llm:
            assert llm.info["architecture"] == "deepseek_v4"
            assert_parity(llm, model.name, QUANTISED_BOUND, expected)


@pytest.mark.parametrize("name", ["deepseek_v32", "glm_moe_dsa"])
def test_fp8_blocks(tmp_path, name):
    model = SPARSE_MODELS[name]
    config, tensors, weights = quantize(model, {r"((?<!weights)_proj(_with_mqa)?|\.wq_b|\.wk)\.weight": Fp8((32, 32))})
    expected = float32_logits(tmp_path / "dense", model, model.config(), weights)
    with anywarp.LLM(write_folder(tmp_path / "packed", config, tensors), "cpu", "float32", **SMALL) as llm:
        assert llm.info["quantization"] == "FP8"
        assert_parity(llm, name, reference=expected)


@pytest.mark.parametrize("packing", [Fp8(), Nvfp4("modelopt")], ids=repr)
def test_the_shards_of_a_quantised_ngram_table_share_a_scale(tmp_path, packing):
    model = SPARSE_MODELS["qwen4_exp"]
    weights = model.tensors()
    shards = [name for name in weights if ".shard_" in name]
    parts, table = packing.tensors(np.random.RandomState(0), np.concatenate([weights[name] for name in shards]))
    tensors, first = stored(weights), 0
    for name in shards:
        rows = slice(first, first := first + len(weights[name]))
        weights[name] = table[rows].astype(np.float32)
        for part, array in parts.items():
            module = name.removesuffix("weight") if array.ndim == 2 else name.split("shard_")[0]
            tensors[module + part] = array[rows] if array.ndim == 2 else array
    expected = float32_logits(tmp_path / "dense", model, model.config(), weights)
    config = model.config() | {"quantization_config": packing.settings()}
    with anywarp.LLM(write_folder(tmp_path / "packed", config, tensors), "cpu", "float32", **SMALL) as llm:
        assert_parity(llm, model.name, reference=expected)
    assert median_error(expected, LOGITS[model.name]) > 0.1


def test_flash_next_beside_its_vision_tower_loads_none_of_its_table(tmp_path):
    model, sizes = SPARSE_MODELS["qwen4_exp"], []
    with anywarp.LLM(write_model(tmp_path, *as_multimodal(*model.with_head())), "cpu", "float32", **SMALL) as llm:
        assert_parity(llm, model.name)
    for base in (50, 500):
        larger = dataclasses.replace(model, settings=model.settings | {"ngram_vocab_size_base": base})
        with anywarp.LLM(larger.write(tmp_path), "cpu", **SMALL) as llm:
            sizes.append((llm.info["placement"]["device"]["other_weight_bytes"], llm.info["parameters"]))
    assert sizes[0][0] == sizes[1][0]
    assert sizes[0][1] < sizes[1][1]


@pytest.mark.parametrize("name", PUBLISHED)
def test_quantising(folders, tmp_path, name):
    with anywarp.LLM(folders[name], "cpu", quantize="Q8_0", **SMALL) as llm:
        assert llm.info["quantization"] == "Q8_0"
        assert_parity(llm, name, QUANTISED_BOUND)
    anywarp_cli("quantize", folders[name], tmp_path / "m.gguf", "--type", "Q8_0")
    with anywarp.LLM(tmp_path / "m.gguf", "cpu", **SMALL) as llm:
        assert_parity(llm, name, QUANTISED_BOUND)


@pytest.mark.parametrize(
    "spelling", [{"index_topk_pattern": "FSFS"}, {"index_topk_freq": 2, "index_skip_topk_offset": 1}], ids=str
)
def test_other_ways_to_say_which_layers_have_an_indexer(tmp_path, spelling):
    """The files hold one in every layer."""
    model = SPARSE_MODELS["glm_moe_dsa"]
    tensors = model.tensors()
    tensors |= {name.replace(".0.", ".1."): tensors[name] for name in tensors if ".0.self_attn.indexer" in name}
    folder = write_model(tmp_path, model.config() | {"indexer_types": None} | spelling, tensors)
    with anywarp.LLM(folder, "cpu", "float32", **SMALL) as llm:
        assert_parity(llm, model.name)


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("deepseek_v32", {"index_head_dim": 8}, "index_head_dim"),
        ("deepseek_v32", {"index_topk": 0}, "index_topk"),
        ("deepseek_v32", {"q_lora_rank": None}, "q_lora_rank"),
        ("deepseek_v32", {"indexer_rope_interleave": True}, "indexer_rope_interleave"),
        ("deepseek_v32", {"mlp_layer_types": ["sparse", "dense"]}, "mlp_layer_types"),
        ("glm_moe_dsa", {"indexer_types": ["shared"] * 4}, "first layer has an indexer"),
        ("glm_moe_dsa", {"indexer_types": ["full"]}, "indexer_types"),
        ("qwen4_exp", {"indexer_budget": 25}, "indexer_budget"),
        ("qwen4_exp", {"indexer_kv_heads": 2}, "indexer_kv_heads"),
        ("qwen4_exp", {"hc_count": 5}, "hc_count"),
        ("qwen4_exp", {"ple_layer_ids": [0]}, "ple_layer_ids"),
        ("qwen4_exp", {"ple_embed_dim": 130}, "ple_embed_dim"),
        ("qwen4_exp", {"ngram_vocab_size_base": 2}, "Head 2 of .* has 61 rows"),
        ("deepseek_v4", {"compress_ratios": [0, 8, 128]}, "compress_ratios"),
        ("deepseek_v4", {"o_groups": 3}, "o_groups"),
        ("deepseek_v4", {"scoring_func": "sigmoid"}, "scoring_func"),
        ("deepseek_v4", {"n_shared_experts": 2}, "n_shared_experts"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, name, change, named):
    model = SPARSE_MODELS[name]
    with pytest.raises((anywarp.BadModelError, anywarp.UnsupportedError), match=named):
        anywarp.LLM(write_model(tmp_path, model.config() | change, model.tensors()), "cpu")


def test_a_table_that_names_an_absent_expert_is_refused(tmp_path):
    model = SPARSE_MODELS["deepseek_v4"]
    tensors = model.tensors()
    tensors["layers.0.ffn.gate.tid2eid"][7, 1] = model.experts
    with pytest.raises(anywarp.BadModelError, match=r"tid2eid .* holds 4, but its values must be from 0 to 3"):
        anywarp.LLM(write_model(tmp_path, model.config(), tensors), "cpu")


@pytest.mark.parametrize("shape", ["DeepSeek-V3.2", "GLM-5.2", "Qwen3.8-Flash-Next", "DeepSeek-V4-Flash"])
def test_a_published_shape_is_planned(shape):
    cut = json.dumps({"num_hidden_layers": 4})
    flags = ("--gpu-memory=80", "--host-memory=16", "--max-model-len=66000", "--max-num-seqs=4", "--json")
    plan = json.loads(anywarp_cli("plan", SHAPES / f"{shape}.json", "--hf-overrides", cut, *flags).stdout)
    assert plan["cache_tokens"] >= 66000
    assert plan["placement"]["host"] is None
