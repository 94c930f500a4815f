"""Files as trainers and other converters leave them give the logits of clean ones."""

import json
import resource

import numpy as np
import pytest

import anywarp
from support.checkpoint import write_checkpoint
from support.commands import anywarp_cli
from support.mixture_gguf import write_mixture_gguf
from support.mixture_models import MIXTURE_MODELS
from support.random_models import RANDOM_MODELS, RandomModel

MODEL = RANDOM_MODELS["llama"]


def logits(path, model=MODEL):
    with anywarp.LLM(path, "cpu", "float32", max_model_len=160) as llm:
        return llm.logits(model.tokens())


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name.removeprefix("model."),
        lambda name: f"_orig_mod.{name}",
        lambda name: f"module.{name}",
        lambda name: f"base_model.model.{name}",
        lambda name: f"language_model.{name}",
        lambda name: name.replace("model.", "model.language_model.language_model."),
        lambda name: name.replace(".mlp", "._checkpoint_wrapped_module._fsdp_wrapped_module.mlp"),
    ],
)
def test_prefixes_of_trainers(random_model, tmp_path, rename):
    renamed = {rename(name): tensor for name, tensor in MODEL.tensors().items()}
    assert (
        logits(write_checkpoint(tmp_path, MODEL.config(), renamed, "F32", 2)) == logits(random_model("llama"))
    ).all()


@pytest.mark.parametrize("stale", [0, 1])
def test_the_index_says_which_copy_of_a_tensor_counts(random_model, tmp_path, stale):
    tensors, names = MODEL.tensors(), ["a.safetensors", "b.safetensors"]
    norm = {"model.norm.weight": tensors.pop("model.norm.weight")}
    shards = {names[stale]: tensors | {"model.norm.weight": -norm["model.norm.weight"]}, names[1 - stale]: norm}
    for name, held in shards.items():
        left_over = {f"optimizer.{name}": np.ones(3, np.float32)}
        (write_checkpoint(tmp_path, MODEL.config(), held | left_over, "F32") / "model.safetensors").rename(
            tmp_path / name
        )
    places = dict.fromkeys(tensors, names[stale]) | dict.fromkeys(norm, names[1 - stale])
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert (logits(tmp_path) == logits(random_model("llama"))).all()


def test_a_gguf_with_both_layouts_of_latent_attention(tmp_path):
    model = MIXTURE_MODELS["deepseek_v3"]
    both = write_mixture_gguf(model, tmp_path / "both.gguf", joined_too=True)
    assert (logits(both, model) == logits(write_mixture_gguf(model, tmp_path / "split.gguf"), model)).all()


def test_more_shards_than_may_be_open_get_the_right_advice(tmp_path):
    tensors = MODEL.tensors() | {f"model.layers.{i}.self_attn.rotary_emb.inv_freq": np.ones(1, "f4") for i in range(99)}
    write_checkpoint(tmp_path, MODEL.config(), tensors, shards=100)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    assert "ulimit -n" in anywarp_cli("bench", tmp_path, "--device", "cpu", status=1, preexec_fn=limit).stderr


def test_end_tokens_and_banned_tokens_are_honoured_and_survive_writing_as_gguf(tmp_path):
    folder = RandomModel("llama", 64, 64, 2, 1, 32, 50, 8).write(tmp_path / "model")
    settings = {"eos_token_id": [3, 4, 5, 6], "suppress_tokens": [9], "bad_words_ids": [[10]]}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    anywarp_cli("quantize", folder, tmp_path / "model.gguf", "--type", "Q8_0")
    for path in (folder, tmp_path / "model.gguf"):
        with anywarp.LLM(path, "cpu") as llm:
            assert sorted(llm.info["eos_token_ids"]) == [2, 3, 4, 5, 6]
            assert llm.generate([1], max_tokens=2, logit_bias={9: 100, 10: 100, 11: 50}).token_ids == [11, 11]
