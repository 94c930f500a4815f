"""From pictures' files to logits, against transformers and its image processors."""

import logging
import shutil

import gguf
import numpy as np
import pytest

import anywarp
from support import trained
from support.commands import anywarp_cli
from support.devices import CARD, DTYPES, FULL, on_card
from support.llama_cpp_files import FOLDER
from support.mixture_models import median_error
from support.placing import utilization_for
from support.quantizing import distance
from support.vision_models import CHAT, COLUMNS, QUESTIONS, SMOLVLM, VISION_MODELS, chat_logits, drawing

EXPECTED = dict(np.load(trained.EXPECTED / "image_logits.npz"))
SMALL = {"max_num_seqs": 1, "max_model_len": 320, "threads": 1}


def assert_agrees(llm, name, dtype="float32", singly=0):
    ids, logits = chat_logits(llm, singly=singly)
    assert ids == EXPECTED[f"{name} ids"].tolist()
    if dtype == "float32":
        assert distance(logits[:, COLUMNS], EXPECTED[name]) < 1e-3
    else:
        own_error = EXPECTED[f"{name} errors"][DTYPES.index(dtype) - 1]
        assert median_error(logits[:, COLUMNS], EXPECTED[name]) < 1.5 * own_error


def cases():
    for name in VISION_MODELS:
        for dtype in DTYPES:
            yield name, "cpu", dtype
            yield on_card(name, CARD, dtype)
            if FULL:
                yield name, "sim:sm_90" if dtype == "bfloat16" else "sim:gfx942", dtype
    if not FULL:
        yield "qwen3_vl", "sim:gfx928", "bfloat16"


@pytest.mark.parametrize(("name", "device", "dtype"), list(cases()))
def test_several_pictures_of_odd_sizes(vision_model, name, device, dtype):
    with anywarp.LLM(vision_model(name), device, dtype, speculative="off", **SMALL) as llm:
        assert_agrees(llm, name, dtype, singly=3)


@pytest.mark.parametrize("name", VISION_MODELS)
def test_steps_may_cut_an_image_anywhere(vision_model, name):
    with anywarp.LLM(vision_model(name), "cpu", "float32", max_num_batched_tokens=7, **SMALL) as llm:
        assert_agrees(llm, name, singly=90)
        assert llm.stats()["encoded_images"] == (31 if name == "idefics3" else 4)


@pytest.mark.parametrize("name", ["qwen3_vl", "qwen3_5", "idefics3"])
def test_ranks(vision_model, name):
    options = SMALL | {"tensor_parallel_size": 2, "threads": 2, "max_num_batched_tokens": 24}
    with anywarp.LLM(vision_model(name), "cpu,cpu", "float32", **options) as llm:
        assert_agrees(llm, name, singly=3)


@pytest.mark.parametrize("name", ["qwen3_5", "idefics3"])
def test_stages(vision_model, name):
    with anywarp.LLM(vision_model(name), "cpu", "float32", pipeline_parallel_size=2, **SMALL) as llm:
        assert_agrees(llm, name, singly=3)


def test_experts_may_be_stored_one_by_one(tmp_path):
    model = VISION_MODELS["qwen3_vl_moe"]
    tower = {name: tensor for name, tensor in model.tensors().items() if "visual" in name}
    with anywarp.LLM(model.write(tmp_path, tensors=model.text.tensors() | tower), "cpu", "float32", **SMALL) as llm:
        assert_agrees(llm, model.name)


def copied(folder, **files):
    """Files from llama.cpp's converter, under other names."""
    for name, source in files.items():
        shutil.copy(FOLDER / f"{source}.gguf", folder / f"{name}.gguf")
    return folder / "model.gguf"


@pytest.mark.parametrize("name", ["qwen3_vl", "idefics3"])
def test_gguf_finds_its_mmproj_among_others(vision_model, name):
    """An mmproj file does not say how large pictures should be, so the tiles are made as for the folder."""
    with anywarp.LLM(vision_model(name), "cpu", **SMALL) as folder:
        vision = folder.info["vision"]
    with anywarp.LLM(FOLDER / f"{name}-BF16.gguf", "cpu", "float32", **SMALL) as llm:
        assert llm.info["vision"]["file"] == str(FOLDER / f"mmproj-{name}-BF16.gguf")
        llm._model.info["vision"] |= {key: vision[key] for key in ("least_pixels", "max_tokens")}
        assert_agrees(llm, name)


def test_a_quantised_mmproj_by_name():
    model, results = FOLDER / "qwen3_vl-BF16.gguf", []
    for kind in ("BF16", "Q8_0"):
        mmproj = FOLDER / f"mmproj-qwen3_vl-{kind}.gguf"
        with anywarp.LLM(model, "cpu", "float32", mmproj=mmproj, max_image_tokens=20, **SMALL) as llm:
            results.append(chat_logits(llm)[1])
    assert 0 < median_error(*results) < 0.03


def rewritten(source, path, rename=lambda name: name, **keys):
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(path, "clip")
    for key, field in reader.fields.items():
        if key.startswith(("clip.", "general.name")):
            writer.add_key_value(key, keys.get(key, field.contents()), *field.types[:2])
    for tensor in reader.tensors:
        writer.add_tensor(rename(tensor.name), np.array(tensor.data), raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_early_mmproj_files_have_up_and_down_exchanged(tmp_path):
    def exchanged(name):
        return name.replace("ffn_up", "ffn_down") if "ffn_up" in name else name.replace("ffn_down", "ffn_up")

    model = copied(tmp_path, model="idefics3-BF16")
    rewritten(FOLDER / "mmproj-idefics3-BF16.gguf", tmp_path / "mmproj-f16.gguf", exchanged)
    with anywarp.LLM(model, "cpu", "float32", **SMALL) as llm:
        assert_agrees(llm, "idefics3")


def test_a_tower_that_may_be_another_models_is_not_taken(tmp_path, caplog):
    def why_not():
        with anywarp.LLM(model, "cpu", **SMALL) as llm:
            return llm.info["no_vision"]

    model = copied(tmp_path, model="qwen3_vl-BF16", mmproj="mmproj-idefics3-BF16")
    assert "No mmproj file of it" in why_not()
    with pytest.raises(anywarp.BadModelError, match=r"projector_type.*the mmproj file that was made from it"):
        anywarp.LLM(model, "cpu", mmproj=tmp_path / "mmproj.gguf")
    rewritten(FOLDER / "mmproj-qwen3_vl-BF16.gguf", tmp_path / "mmproj.gguf", **{"general.name": "Another"})
    assert why_not() is None
    copied(tmp_path, another="idefics3-BF16")
    with caplog.at_level(logging.WARNING):
        assert "may belong to another model" in why_not()
    assert "will read only text" in caplog.text


def test_a_faulty_tower_costs_only_the_images(tmp_path):
    model = VISION_MODELS["qwen3_5"]
    tensors = {name: tensor for name, tensor in model.tensors().items() if "blocks.1.norm2" not in name}
    folder = model.write(tmp_path, tensors=tensors)
    with anywarp.LLM(folder, "cpu", **SMALL) as llm:
        assert llm.chat([{"role": "user", "content": "Hi"}], max_tokens=1).token_ids
        with pytest.raises(anywarp.InvalidArgumentError, match=r"only text.*lack tensor visual.blocks.1.norm2"):
            llm.chat(CHAT)
    with pytest.raises(anywarp.BadModelError, match="lack tensor"):
        anywarp.LLM(folder, "cpu", max_image_tokens=64)


@pytest.mark.parametrize("name", ["qwen3_vl", "qwen3_vl_moe", "idefics3"])
def test_the_text_model_alone_and_as_gguf(vision_model, name, tmp_path):
    from anywarp._engine import model_options, write_gguf

    tokens = list(range(20, 60))
    write_gguf(vision_model(name), tmp_path / "text.gguf", {}, model_options(quantize="Q8_0"), None)
    with anywarp.LLM(vision_model(name), "cpu", "float32", **SMALL) as llm:
        expected, tower_bytes, all_bytes = (
            llm.logits(tokens),
            llm.info["vision"]["weight_bytes"],
            llm.info["weight_bytes"],
        )
    with anywarp.LLM(vision_model(name), "cpu", "float32", language_model_only=True, **SMALL) as llm:
        assert llm.info["vision"] is None
        assert llm.info["weight_bytes"] <= all_bytes - tower_bytes
        np.testing.assert_array_equal(llm.logits(tokens), expected)
    with anywarp.LLM(tmp_path / "text.gguf", "cpu", "float32", **SMALL) as llm:
        assert median_error(llm.logits(tokens), expected) < 0.05


def test_the_plan_counts_the_tower_and_gives_it_up_before_any_layer():
    from anywarp._engine import model_options, plan_placement

    def plan(gib, **options):
        given = model_options(max_model_len=4096, max_num_seqs=1, **options)
        return plan_placement(
            trained.EXPECTED.parents[2] / "bench/shapes/Qwen3-VL-8B.json", "sm_90", int(gib * 2**30), 64 << 30, given
        )["placement"]

    def held(placement):
        return sum(count for key, count in placement["device"].items() if key.endswith("_bytes"))

    text, both = plan(80, language_model_only=True), plan(80)
    assert 576e6 * 2 < both["device"]["other_weight_bytes"] - text["device"]["other_weight_bytes"] < 1.2e9
    assert both["device"]["scratch_bytes"] > text["device"]["scratch_bytes"]
    tight = (held(text) + (300 << 20)) / 0.9 / 2**30
    without = plan(tight)
    assert (without["host"], held(without)) == (None, pytest.approx(held(text), abs=1024))


@pytest.mark.skipif(not FULL, reason="run `make test-full`")
def test_with_the_last_layer_on_the_host(vision_model):
    folder, options = vision_model("qwen3_vl"), SMALL | {"max_image_tokens": 40, "speculative": "off"}
    with anywarp.LLM(folder, "sim:gfx942", "float32", **options) as whole:
        share = utilization_for(whole, lambda _: -whole.info["cache_bytes"])
    with anywarp.LLM(folder, "sim:gfx942", "float32", gpu_memory_utilization=share, **options) as split:
        assert split.info["placement"]["host"]["layers"] == 1
        assert_agrees(split, "qwen3_vl")
        too_little = utilization_for(split, lambda _: -10_000)
    with pytest.raises(anywarp.OutOfMemoryError, match="the first 2 layers"):
        anywarp.LLM(folder, "sim:gfx942", "float32", gpu_memory_utilization=too_little, **options)


@pytest.fixture(scope="module")
def smolvlm():
    from huggingface_hub import snapshot_download

    return snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors"])


def trained_cases():
    yield "cpu", "float32", 64, 2
    if FULL:
        yield from (("cpu", dtype, tokens, 3) for dtype, tokens in [("bfloat16", 64), ("float32", 320)])
    yield from (on_card(CARD, "bfloat16", tokens, 3) for tokens in (64, 320))


@pytest.mark.parametrize(("device", "dtype", "most_tokens", "count"), list(trained_cases()))
def test_smolvlm_answers_as_transformers_does(smolvlm, device, dtype, most_tokens, count):
    expected = trained.expected("trained_images")
    error = expected["rms_error"] if dtype == "bfloat16" else 1e-3
    asked = [pair for pair in zip(QUESTIONS, expected["answers"], strict=True) if pair[0][2] == most_tokens][:count]
    with anywarp.LLM(smolvlm, device, dtype, max_model_len=1024, max_image_tokens=most_tokens) as llm:
        for (name, question, _), answer in asked:
            content = [{"type": "image", "image": drawing(name)}, {"type": "text", "text": question}]
            reply = llm.chat([{"role": "user", "content": content}], temperature=0, max_tokens=24, logprobs=0)
            assert reply.prompt_token_ids == answer["prompt_ids"]
            for token, own, top, usual in zip(
                reply.token_ids, reply.logprobs, answer["top"], answer["token_ids"], strict=False
            ):
                assert top[str(usual)] - top.get(str(token), -np.inf) < 4 * error
                assert own.logprob == pytest.approx(top[str(token)], abs=4 * error)
                if token != usual:  # a near-tie
                    break
            else:
                assert reply.token_ids == answer["token_ids"]


def test_run_takes_pictures(vision_model, toy_model, tmp_path):
    folder, path = vision_model("qwen3_vl"), tmp_path / "图 1.png"
    drawing("two").save(path)
    content = [{"type": "image", "image": path}] * 2 + [{"type": "text", "text": "What?"}]
    with anywarp.LLM(folder, "cpu", **SMALL) as llm:
        reply = llm.chat([{"role": "user", "content": content}], temperature=0, max_tokens=8)
    flags = ["--device", "cpu", "--temperature", 0, "--max-tokens", 8, "-p", "What?", "--image", path]
    assert f"Prompt: {len(reply.prompt_token_ids)} tokens" in anywarp_cli("run", folder, *flags, "--image", path).stderr
    assert "reads only text" in anywarp_cli("run", toy_model, *flags, status=1).stderr
