"""Stages that are threads of one process give one device's results, and each holds only its layers."""

import numpy as np
import pytest

import anywarp
from support import draft_heads as heads
from support import trained
from support.commands import anywarp_cli
from support.devices import CARD, FULL, on_card
from support.published_models import PUBLISHED_MODELS
from support.quantizing import distance
from support.server import wait_until
from support.sparse_models import PUBLISHED, SPARSE_MODELS, write_model
from support.split_models import NAMES, ONE_OF_EACH_KIND, for_text, splittable, with_three_layers
from support.stand_ins import Machine
from support.texts import write_tokenizer
from test_draft_heads import LOGITS as DRAFT_LOGITS
from test_draft_heads import assert_agrees, draft_logits

SMALL = {"max_num_seqs": 2, "max_model_len": 256}
GREEDY = {"temperature": 0, "ignore_eos": True}
SHAPES = ((2, 1), (3, 1), (2, 2), (3, 2))  # stages, and ranks in each


def piped(model, device, stages, ranks=1, **options):
    devices = device if "," in device else ",".join([device] * stages * ranks)
    sizes = {"pipeline_parallel_size": stages, "tensor_parallel_size": ranks, "threads": 1}
    return anywarp.LLM(model, devices, "float32", **sizes, **SMALL | options)


def logits_of(llm, tokens):
    with llm:
        return llm.logits(tokens, len(tokens) - 6)


def layers_of(llm):
    return [rank["layers"] for rank in llm.info["ranks"]]


def assert_same(logits, expected):
    assert np.abs(logits - expected).max() < 1e-3 * np.abs(expected).max()


def assert_greedy(one, prompts, replies):
    for prompt, reply in zip(prompts, replies, strict=True):
        count = len(reply.token_ids)
        logits = one.logits(prompt + reply.token_ids[:-1])[-count:]
        assert (logits.max(axis=1) - logits[range(count), reply.token_ids]).max() < 1e-3


def cases():
    for number, name in enumerate(ONE_OF_EACH_KIND.values()):
        yield name, "cpu", SHAPES
        yield name, "sim:gfx928" if number % 2 else "sim:sm_90", SHAPES if FULL else [SHAPES[1 + number // 2]]
        yield on_card(name, CARD, SHAPES)


@pytest.mark.parametrize(("name", "device", "shapes"), list(cases()))
def test_stages_give_the_logits_of_one_device(tmp_path, name, device, shapes):
    model = with_three_layers(splittable(name))
    folder, tokens = model.write(tmp_path), model.tokens()[: 16 if device.startswith("sim") else None]
    expected = logits_of(piped(folder, "cpu" if device.startswith("sim") else device, 1), tokens)
    for stages, ranks in shapes:
        llm = piped(folder, device, stages, ranks)
        assert [rank["stage"] for rank in llm.info["ranks"]] == [stage for stage in range(stages) for _ in range(ranks)]
        assert sum(layers_of(llm)) == 3 * ranks
        assert_same(logits_of(llm, tokens), expected)


@pytest.mark.parametrize("name", [*(NAMES if FULL else ["gemma3", "qwen3-windows"]), *PUBLISHED_MODELS, *SPARSE_MODELS])
def test_every_family_may_be_cut_wherever_that_is_not_refused(tmp_path, name):
    model = (PUBLISHED_MODELS | SPARSE_MODELS).get(name) or splittable(name)
    folder, tokens = model.write(tmp_path), model.tokens()[:70]
    one = piped(folder, "cpu", 1, max_model_len=96)
    layers, expected, refusals = one.info["placement"]["device"]["layers"], logits_of(one, tokens), []
    for first in range(1, layers):
        try:
            llm = piped(folder, "cpu", 2, pipeline_layers=f"{first},{layers - first}", max_model_len=96)
        except anywarp.InvalidArgumentError as error:
            refusals.append(str(error))
            continue
        assert layers_of(llm) == [first, layers - first]
        assert_same(logits_of(llm, tokens), expected)
    assert all("layers that share" in refusal for refusal in refusals)
    assert_same(logits_of(piped(folder, "cpu", 2, max_model_len=96), tokens), expected)


def test_stages_of_different_vendors_and_the_cpu(tmp_path):
    model = with_three_layers(splittable("llama-biases"))
    folder, tokens = model.write(tmp_path), model.tokens()[:16]
    expected = logits_of(piped(folder, "cpu", 1), tokens)
    assert_same(logits_of(piped(folder, "sim:sm_90,cpu,sim:gfx928", 3), tokens), expected)
    with piped(folder, "cpu,sim:sm_90", 2) as llm:
        assert layers_of(llm) == [1, 2]  # the CPU gets no more than it must


@pytest.mark.parametrize("device", ["cpu", "sim:sm_90,cpu,sim:gfx928", on_card(CARD)])
def test_chunks_with_no_logits_or_few_come_back_short(tmp_path, device):
    model = with_three_layers(splittable("llama-biases"))
    folder, prompts = model.write(tmp_path), [model.tokens()[:length] for length in (21, 5)]
    with piped(folder, "cpu", 1) as one, piped(folder, device, 3, max_num_batched_tokens=8) as llm:
        assert_greedy(one, prompts, llm.generate(prompts, max_tokens=3, **GREEDY))


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize(("name", "stages", "ranks"), [("qwen3_5", 3, 1), ("deepseek_v3", 2, 2), ("gemma3", 3, 1)])
def test_micro_batches_chunks_and_reused_prefixes(tmp_path, name, stages, ranks, device):
    """Some of these stages have no recurrent layer, or no layer of one of the cache groups."""
    model = splittable(name)
    folder = model.write(tmp_path)
    prompts = [(2 * model.tokens())[:length] for length in (70, 1, 9, 66, 40)]
    sizes = {"max_num_seqs": 5, "max_num_batched_tokens": 48, "max_model_len": 128}
    with piped(folder, device, 1, **sizes) as one, piped(folder, device, stages, ranks, **sizes) as llm:
        llm.generate(prompts[0], max_tokens=2, **GREEDY)
        replies = llm.generate(prompts, max_tokens=30, **GREEDY)
        assert replies[0].cached_tokens >= 32
        assert_greedy(one, prompts, replies)


def test_sampling_penalties_and_logprobs_are_those_of_one_device(tmp_path):
    folder = with_three_layers(splittable("llama")).write(tmp_path)
    sampling = {"temperature": 1.5, "seed": 3, "repetition_penalty": 1.4, "logprobs": 2, "logit_bias": {5: 2}}
    answers = []
    for stages in (1, 3):
        with piped(folder, "cpu", stages, max_num_seqs=3) as llm:
            replies = llm.generate([[n] * (1 + 9 * n) for n in range(7)], max_tokens=20, ignore_eos=True, **sampling)
        answers.append(([r.token_ids for r in replies], [[each.logprob for each in r.logprobs] for r in replies]))
    assert answers[0][0] == answers[1][0]
    np.testing.assert_allclose(answers[0][1], answers[1][1], atol=1e-4)


@pytest.mark.parametrize(("device", "ranks"), [("cpu", 1), ("cpu", 2), on_card(CARD, 1)])
def test_most_drafts_of_a_trained_head_are_accepted_with_several_steps_in_flight(device, ranks):
    starts = [(1, 2), (0, 5), (6, 6), (3, 0), (2, 2)]
    sizes = {"max_num_seqs": 4, "max_model_len": 160, "num_speculative_tokens": heads.DRAFTS}
    with piped(trained.EXPECTED / "trained_head", device, 2, ranks, **sizes) as llm:
        assert llm.info["speculative"] == "mtp"
        replies = llm.generate([heads.continued(*start, 4) for start in starts], max_tokens=40, **GREEDY)
        stats = llm.stats()
    assert [reply.token_ids for reply in replies] == [heads.continued(*start, 44)[4:] for start in starts]
    assert stats["accepted_tokens"] > 0.9 * stats["draft_tokens"] > 0


@pytest.mark.parametrize("name", PUBLISHED)
def test_sparse_families_with_their_heads_and_two_ranks_in_a_stage(tmp_path, name):
    model = SPARSE_MODELS[name]
    folder = write_model(tmp_path, *model.with_head())
    prompts = [model.tokens()[:length] for length in (1, 9, 50)]
    sizes = {"max_num_seqs": 3, "max_model_len": 96}
    with piped(folder, "cpu", 1, **sizes) as one, piped(folder, "cpu", 2, 2, speculative="mtp", **sizes) as llm:
        assert_greedy(one, prompts, llm.generate(prompts, max_tokens=16, **GREEDY))
        assert llm.stats()["draft_tokens"] > 0


def test_an_eagle_head_gets_the_hidden_states_of_every_stage(tmp_path):
    target, head = heads.EAGLE_TARGET.write(tmp_path / "target"), heads.write_eagle("original", tmp_path)
    logits = draft_logits(heads.EAGLE_TARGET, target, head, "cpu,cpu,cpu")
    assert_agrees(logits, DRAFT_LOGITS["original"], tokens=heads.eagle_tokens("original"))


def test_an_eagle_head_changes_no_answer(tmp_path):
    folder = heads.EAGLE_TARGET.write(tmp_path / "target")
    (tmp_path / "head").mkdir()
    head, answers = heads.write_eagle("original", tmp_path / "head"), []
    for stages, ranks in ((1, 1), (2, 2)):
        with piped(folder, "cpu", stages, ranks, speculative=head, max_model_len=160) as llm:
            answers.append(llm.generate([5, 6], max_tokens=90, temperature=30, seed=1, ignore_eos=True).token_ids)
            assert llm.stats()["draft_tokens"] > 0
    assert answers[0] == answers[1]


def test_each_replica_is_a_pipeline(tmp_path):
    folder, prompts = splittable("qwen3_5").write(tmp_path), [[n, n + 1] for n in range(4)]
    with piped(folder, "cpu,cpu,cpu,cpu", 2, data_parallel_size=2) as llm, piped(folder, "cpu", 1) as one:
        assert [len(replica["ranks"]) for replica in llm.info["replicas"]] == [2, 2]
        assert_greedy(one, prompts, llm.generate(prompts, max_tokens=8, **GREEDY))
        assert min(replica["steps"] for replica in llm.stats()["replicas"]) > 0


def test_a_stage_leaves_to_its_host_what_its_card_has_no_room_for(tmp_path):
    model = splittable("qwen2_moe")
    folder, tokens = model.write(tmp_path), model.tokens()[:16]
    llm = piped(folder, "sim:gfx928", 2, experts="cpu")
    assert llm.info["placement"]["host"]["experts"] > 0
    assert_same(logits_of(llm, tokens), logits_of(piped(folder, "cpu", 1), tokens))


def test_a_pipeline_closes_with_steps_in_flight(tmp_path):
    with piped(splittable("qwen3_5").write(tmp_path), "cpu", 3, 2, max_num_batched_tokens=2) as llm:
        request = llm._model.submit([1] * 250, {"constrained": True})
        wait_until(lambda: llm.stats()["steps"] >= 4)
    with pytest.raises(anywarp.Error, match="closed before the request finished"):
        request.read()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipeline_parallel_size": 0}, "pipeline_parallel_size"),
        ({"pipeline_parallel_size": 2**30, "tensor_parallel_size": 4}, "pipeline_parallel_size is .* Use 1 to 64"),
        ({"pipeline_parallel_size": 3}, "2 layers cannot make 3 stages.*at most 2"),
        ({"device": "cpu,cpu,cpu"}, "names 3 devices, but there are 2 ranks"),
        ({"pipeline_layers": "2"}, "names 1 stages, but pipeline_parallel_size is 2"),
        ({"pipeline_layers": "1,2"}, "adds up to 3, but the model has 2 layers"),
        *(({"pipeline_layers": text}, "20,12") for text in ("2,0", "1,x", "-1,3", "1,99999999999", [1, 1])),
    ],
)
def test_bad_options(random_model, options, message):
    with pytest.raises(anywarp.InvalidArgumentError, match=message):
        anywarp.LLM(random_model("qwen2"), **{"device": "cpu", "pipeline_parallel_size": 2} | options)


def test_the_flag_is_enough_on_one_machine(tmp_path):
    model = write_tokenizer(for_text("qwen3_5").write(tmp_path))
    ask = ("run", model, "-p", "a", "--device=cpu", "--dtype=float32", "--temperature=0", "--max-tokens=8")
    result = anywarp_cli(*ask, "-pp", 2, "--pipeline-layers", "1, 2")
    assert result.stdout == anywarp_cli(*ask).stdout
    assert "in stage 1, of 2 layers" in result.stderr


ON_CARDS = """
import json, sys, anywarp
model, tokens, device = json.loads(sys.argv[1])
sizes = {"tensor_parallel_size": 2, "pipeline_parallel_size": 2, "max_num_seqs": 1, "max_model_len": 64}
with anywarp.LLM(model, device, "float32", **sizes) as llm:
    print(json.dumps([llm.info, llm.logits(tokens, len(tokens) - 3).tolist()]))
"""


@pytest.mark.skipif(not FULL, reason="compiles every kernel anew: run `make test-full`")
def test_each_stage_has_its_own_communicator_of_the_vendors_library(tmp_path, random_model):
    machine = Machine(tmp_path)
    machine.install("metax")
    machine.set(STAND_IN_CARDS=4)
    model, tokens = random_model("qwen2"), list(range(8))
    (info, logits), _ = machine.finish(machine.start(ON_CARDS, model, tokens, "metax"))
    assert [rank["device"] for rank in info["ranks"]] == [f"metax:{card}" for card in range(4)]
    assert (info["collectives"], machine.events("refused")) == ("libmccl.so", [])
    assert distance(np.array(logits), logits_of(piped(model, "cpu", 1), tokens)) < 1e-3


def test_a_model_that_is_too_large_for_its_card_is_told_of_the_others(tmp_path, toy_model):
    machine = Machine(tmp_path)
    machine.install("metax")
    too_small = ("run", toy_model, "-p", "a", "--device=metax", "--gpu-memory-utilization=0.001")
    machine.set(STAND_IN_CARDS=2)
    assert "--pipeline-parallel-size 2 --device metax:0,metax:1." in machine.cli(*too_small, status=1).stderr
    machine.set(STAND_IN_CARDS=1)
    refusal = machine.cli(*too_small, status=1).stderr
    assert ("The model needs" in refusal, "--pipeline-parallel-size" in refusal) == (True, False)
