"""Ranks that are threads of one process give one rank's results, and each holds only its share."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import anywarp
from anywarp._engine import Model, model_options
from support.commands import anywarp_cli
from support.devices import CARD, FULL, on_card
from support.placing import RESERVE_BYTES, SIMULATOR_BYTES
from support.quantizing import distance
from support.random_models import RandomModel
from support.split_models import NAMES, ONE_OF_EACH_KIND, splittable
from support.stand_ins import Machine
from test_quantized import CASES, assert_close

SHAPES = Path(__file__).parents[3] / "bench" / "shapes"
SMALL = {"max_num_seqs": 2, "max_model_len": 256}
GREEDY = {"temperature": 0, "ignore_eos": True}


def split(model, device, ranks, dtype="float32", **options):
    devices = ",".join([device] * ranks)
    return anywarp.LLM(model, devices, dtype, tensor_parallel_size=ranks, threads=ranks, **SMALL | options)


def logits_of(llm, tokens):
    with llm:
        return llm.logits(tokens, len(tokens) - 6)


def cases():
    yield from ((name, "cpu", (2, 3)) for name in NAMES)
    for number, name in enumerate(ONE_OF_EACH_KIND.values()):
        yield name, "sim:gfx928" if number % 2 else "sim:sm_90", (2, 3) if FULL else (2,) if number else (3,)
        yield on_card(name, CARD, (2, 3))


@pytest.mark.parametrize(("name", "device", "sizes"), list(cases()))
def test_ranks_give_the_logits_of_one(tmp_path, name, device, sizes):
    model = splittable(name)
    folder, tokens = model.write(tmp_path), model.tokens()[: 16 if device.startswith("sim") else None]
    expected = logits_of(split(folder, "cpu" if device.startswith("sim") else device, 1), tokens)
    for ranks in sizes:
        llm = split(folder, device, ranks)
        assert (len(llm.info["ranks"]), llm.info["collectives"]) == (ranks, "host")
        assert np.abs(logits_of(llm, tokens) - expected).max() < 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("name", ["qwen3_5", "deepseek_v3", "mistral"])
def test_batches_and_reused_prefixes(tmp_path, name, device):
    model = splittable(name)
    folder = model.write(tmp_path)
    prompts = [(2 * model.tokens())[:length] for length in (70, 1, 9, 66, 40)]
    with split(folder, device, 1) as one, split(folder, device, 3, max_num_batched_tokens=48) as three:
        three.generate(prompts[0], max_tokens=2, **GREEDY)
        replies = three.generate(prompts, max_tokens=30, **GREEDY)
        assert replies[0].cached_tokens == (32 if name == "qwen3_5" else 64)  # a snapshot, or whole pages
        for prompt, reply in zip(prompts, replies, strict=True):
            logits = one.logits(prompt + reply.token_ids[:-1])[-30:]
            assert (logits.max(axis=1) - logits[range(30), reply.token_ids]).max() < 1e-3


def test_ranks_with_unequal_states_run_as_many_sequences_as_the_fullest_can(tmp_path):
    model = splittable("qwen3_5")
    heads = {"num_key_heads": 3, "num_value_heads": 15, "key_head_dim": 256, "value_head_dim": 256}
    model = dataclasses.replace(model, settings=model.settings | {f"linear_{key}": n for key, n in heads.items()})
    folder, prompts = model.write(tmp_path), [[token] for token in range(9)]
    share = 1.5 * RESERVE_BYTES / SIMULATOR_BYTES  # an eighth of that holds about ten of a rank's states
    short = {"max_num_seqs": None, "max_model_len": 32, "max_num_batched_tokens": 16}
    with split(folder, "sim:gfx928", 2, gpu_memory_utilization=share, **short) as llm:
        assert 1 < llm.info["max_num_seqs"] < len(prompts)
        replies = llm.generate(prompts, max_tokens=2, **GREEDY)
    with split(folder, "cpu", 1) as one:
        assert [r.token_ids for r in replies] == [r.token_ids for r in one.generate(prompts, max_tokens=2, **GREEDY)]


def quantised_cases():
    alike = () if FULL else ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS")  # cut as IQ3_S is
    for number, name in enumerate(name for name in CASES if name not in alike):
        yield from ((name, "cpu", ranks) for ranks in (2, 3) if FULL or ranks == 2 + number % 2)
    yield from [("Q4_K", "sim:gfx928", 2), *[("awq", "sim:sm_90", 3)] * FULL]
    yield from (on_card(name, CARD, 2) for name in ("Q4_K", "awq", "gptq-act-order", "fp8-block"))


@pytest.mark.parametrize(("name", "device", "ranks"), list(quantised_cases()))
def test_quantised_models_stay_within_their_bound(tmp_path, name, device, ranks):
    model = CASES[name].model
    wider = dataclasses.replace(model, heads=12, kv_heads=3, intermediate=3 * model.intermediate)  # a block for each
    case = dataclasses.replace(CASES[name], model=wider)
    weights = case.write(tmp_path)
    with split(tmp_path, device, ranks, "bfloat16") as llm:
        assert_close(llm, case.model, weights, case.kind_of, [(24, 24), (24, 12)])


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [("Qwen3-8B", [3, 8]), *[("Qwen3-30B-A3B", [8])] * FULL, ("DeepSeek-V2-Lite", [3]), ("Qwen3.5-9B", [3])],
)
def test_each_rank_holds_its_share_of_the_layers(tmp_path, shape, sizes):
    """Real widths, with a vocabulary small enough to leave only the layers."""
    config = json.loads((SHAPES / f"{shape}.json").read_text())
    layers = 2 if shape in ("Qwen3.5-9B", "DeepSeek-V2-Lite") else 1  # one of each kind
    config |= {"full_attention_interval": 2} if shape == "Qwen3.5-9B" else {}
    config |= {"vocab_size": 16, "num_hidden_layers": layers, "eos_token_id": 0, "bos_token_id": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))

    def weights_of(size):
        options = model_options(
            "cpu", "auto", 2, max_model_len=64, max_num_seqs=1, quantize="Q4_K_M", tensor_parallel_size=size
        )
        options.random_weights = True
        model = Model(tmp_path, options)
        model.close()
        return [rank["weight_bytes"] for rank in model.info["ranks"] or [model.info]]

    (whole,) = weights_of(1)
    for ranks in (2, 3, 4, 8) if FULL else sizes:
        assert max(weights_of(ranks)) <= 1.1 * whole / ranks


def test_a_size_that_does_not_work_is_refused_with_one_that_does(tmp_path):
    folder = RandomModel("llama", 64, 64, 3, 1, 16, 50, 8).write(tmp_path)
    with pytest.raises(anywarp.InvalidArgumentError, match=r"3 attention heads.*--tensor-parallel-size 3\."):
        split(folder, "cpu", 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tensor_parallel_size": 0}, "tensor_parallel_size"),
        ({"tensor_parallel_size": 10**6}, "Use 1 to"),
        ({"device": "cpu,cpu"}, "tensor.parallel.size"),
        ({"device": "cpu,cpu", "tensor_parallel_size": 3}, "names 2 devices, but there are 3 ranks"),
        ({"device": "cpu,abacus", "tensor_parallel_size": 2}, "abacus"),
    ],
)
def test_bad_options(random_model, options, message):
    with pytest.raises(anywarp.Error, match=message):
        anywarp.LLM(random_model("qwen2"), **options)


def test_the_flag_is_enough_on_one_machine(toy_model):
    ask = ("run", toy_model, "-p", "a", "--device=cpu", "--dtype=float32", "--temperature=0", "--max-tokens=8")
    result = anywarp_cli(*ask, "--tensor-parallel-size=3")
    assert result.stdout == anywarp_cli(*ask).stdout
    assert "Rank 2: cpu of " in result.stderr


ON_CARDS = """
import json, sys, anywarp
model, tokens, device = json.loads(sys.argv[1])
with anywarp.LLM(model, device, "float32", tensor_parallel_size=2, max_num_seqs=1, max_model_len=64) as llm:
    print(json.dumps([llm.info, llm.logits(tokens, len(tokens) - 3).tolist()]))
"""


@pytest.mark.parametrize(
    ("vendor", "without", "collectives"),
    [*[("metax", [], "libmccl.so")] * FULL, ("amd", [], "librccl.so.1"), ("amd", ["lib/librccl.so.1"], "host")],
)
def test_through_a_vendors_library_or_without_it(tmp_path, random_model, vendor, without, collectives):
    machine = Machine(tmp_path)
    machine.install(vendor, without)
    machine.set(STAND_IN_CARDS=2)
    model, tokens = random_model("qwen2"), list(range(8))
    (info, logits), _ = machine.finish(machine.start(ON_CARDS, model, tokens, vendor))
    assert [rank["device"] for rank in info["ranks"]] == [f"{vendor}:0", f"{vendor}:1"]
    assert (info["collectives"], bool(machine.events("exchanged"))) == (collectives, not without)
    assert machine.events("refused") == []
    assert distance(np.array(logits), logits_of(split(model, "cpu", 1), tokens)) < 1e-3


def test_a_library_that_sums_wrongly_and_too_few_cards_are_refused(tmp_path, toy_model):
    machine = Machine(tmp_path)
    machine.install("metax")
    machine.set(STAND_IN_CARDS=2, STAND_IN_COLLECTIVES="wrong")
    ask = ("run", toy_model, "-p", "a", "--device=metax", "--max-model-len=64", "--tensor-parallel-size")
    assert "ANYWARP_COLLECTIVES=host does without libmccl.so" in machine.cli(*ask, 2, status=1).stderr
    assert "--device metax:0,metax:1,metax:0" in machine.cli(*ask, 3, status=1).stderr
