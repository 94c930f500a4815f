"""Embeddings and scores against those of sentence-transformers, stored by make_pooling_expected.py."""

import concurrent.futures
import functools
import json
import shutil

import numpy as np
import pytest

import anywarp
from anywarp import BadModelError, InvalidArgumentError, UnsupportedError, pooling
from anywarp.hub import resolve
from anywarp.text.pooling_inputs import Text
from support import pooling_models as models
from support import trained
from support.checkpoint import write_checkpoint
from support.commands import anywarp_cli
from support.devices import CARD, COVERING_PROFILES, DTYPES, FULL, on_card
from support.hub_server import NAME, serving
from support.placing import utilization_for
from support.pooling_gguf import write_gguf
from support.pooling_models import LONG_TEXT, QUERY, RANDOM_POOLERS, TEXTS, write_json

EXPECTED = np.load(trained.EXPECTED / "pooling.npz")
ERRORS = trained.expected("pooling_errors")
in_full = pytest.mark.skipif(not FULL, reason="run `make test-full`")


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """By a model's name. Tests share it, so they must not change it."""

    @functools.cache
    def find(name):
        return RANDOM_POOLERS[name](tmp_path_factory.mktemp(name)) if name in RANDOM_POOLERS else models.download(name)

    return find


@pytest.fixture
def copy_of(folder_of, tmp_path):
    return lambda name: shutil.copytree(folder_of(name), tmp_path / name)


def load(path, device="cpu", dtype="auto", **options):
    return anywarp.LLM(path, device, dtype, threads=2, **options)


def logit(scores):
    scores = scores.astype(np.float64)
    return np.log(scores / (1 - scores))


def error_of(llm, name, count=None):
    """The relative distance from the stored results, or from the first `count` of them."""
    expected = EXPECTED[name.rpartition("/")[2]][:count]
    texts = [*TEXTS, LONG_TEXT][: len(expected)]
    if llm.info["task"] == "rerank":
        results = logit(llm.rerank(QUERY, texts, truncate=True))
    else:
        results = llm.embed(texts, truncate=True, prompt_name="query" if llm.info["pooling"]["prompts"] else None)
    assert results.shape == expected.shape
    return np.linalg.norm(results - expected) / np.linalg.norm(expected)


def bound_of(name, dtype):
    """Seven scores are too few for transformers' own error to be a steady measure, so rerankers share the largest."""
    if dtype == "float32":
        return 1e-4
    key = name.rpartition("/")[2]
    peers = [other for other in ERRORS if EXPECTED[other].ndim == 1] if EXPECTED[key].ndim == 1 else [key]
    return 1.5 * max(ERRORS[other][dtype] for other in peers)


def agreement_cases():
    for name in RANDOM_POOLERS:
        for dtype in DTYPES:
            yield name, "cpu", dtype
            yield on_card(name, CARD, dtype)
    for name in (models.MINILM, models.E5, models.CROSS_ENCODER, models.XLM_ROBERTA):
        marks = [in_full] * (name == models.XLM_ROBERTA)  # its download has a gigabyte
        yield pytest.param(name, "cpu", "float32", marks=marks)
        yield from (pytest.param(name, "cpu", dtype, marks=in_full) for dtype in DTYPES[1:])
        yield from (on_card(name, CARD, dtype) for dtype in DTYPES)
    yield "bert-reranker", "sim:gfx942", "float16"
    names = list(RANDOM_POOLERS)
    for i, simulator in enumerate(COVERING_PROFILES):
        yield pytest.param(names[i % len(names)], simulator, DTYPES[i % 3], marks=in_full)


@pytest.mark.parametrize(("name", "device", "dtype"), list(agreement_cases()))
def test_agrees_with_sentence_transformers(folder_of, name, device, dtype):
    steps = {"max_num_batched_tokens": 128} if device.startswith("sim") else {}  # which need fewer kernels
    with load(folder_of(name), device, dtype, **steps) as llm:
        assert error_of(llm, name) < bound_of(name, dtype)


@in_full
@pytest.mark.parametrize("name", [models.MINILM, models.E5, models.CROSS_ENCODER, models.XLM_ROBERTA])
def test_trained_model_on_the_simulator(folder_of, name):
    with load(folder_of(name), "sim:sm_90", "float16") as llm:
        assert error_of(llm, name, len(TEXTS)) < bound_of(name, "float16")


@pytest.mark.parametrize("name", [name for name in RANDOM_POOLERS if name != "bert-reranker"])
def test_gguf_file(folder_of, tmp_path, name):
    with load(write_gguf(tmp_path / "model.gguf", name, folder_of(name))) as llm:
        if name == "qwen3-embedder":  # the file has no prompts
            results = llm.embed([models.PROMPTS["query"] + text for text in TEXTS])
            assert np.allclose(results, EXPECTED[name][: len(TEXTS)], atol=1e-5)
        else:
            assert error_of(llm, name) < 1e-4


def test_quantised_weights(folder_of, tmp_path):
    name = "xlm-roberta-embedder"
    with load(write_gguf(tmp_path / "model.gguf", name, folder_of(name), "Q8_0")) as llm:
        assert llm.info["quantization"] == "Q8_0"
        assert 1e-4 < error_of(llm, name) < 0.03
    with load(folder_of(name), quantize="Q8_0") as llm:
        assert 1e-4 < error_of(llm, name) < 0.03


def test_a_gguf_cross_encoder_without_its_pooler_is_refused(folder_of, tmp_path):
    with pytest.raises(UnsupportedError, match="leaves out BERT's pooler"):
        load(write_gguf(tmp_path / "model.gguf", "bert-reranker", folder_of("bert-reranker")))


@pytest.mark.parametrize("name", ["bert-embedder", "qwen3-embedder"])
def test_a_vector_does_not_depend_on_its_batch(folder_of, name):
    random = np.random.RandomState(0)
    texts = [random.randint(5, 100, length).tolist() for length in [1, 128, *random.randint(1, 60, 600)]]
    with load(folder_of(name), max_num_batched_tokens=100) as llm:
        with concurrent.futures.ThreadPoolExecutor(2) as threads:
            together, backwards = threads.map(llm.embed, [texts, texts[::-1]])
        alone = np.concatenate([llm.embed([text]) for text in texts[:20]])
    assert np.allclose(together, backwards[::-1], atol=1e-5)
    assert np.allclose(together[:20], alone, atol=1e-5)
    assert len(np.unique(together.round(3), axis=0)) == len(set(map(tuple, texts)))


def test_one_text_does_not_wait_for_a_collection(folder_of):
    with load(folder_of(models.MINILM)) as llm:
        collection = llm._model.pool(pooling.pack([Text([101] * 128)] * 4096))  # a minute's work, or more
        llm.embed("query")
        assert llm.stats()["waiting"] > 0
        with pytest.raises(InvalidArgumentError, match="of the request's 4096 texts are done"):
            collection.copy_results(np.empty((4096, 384), np.float32))
        collection.cancel()
        assert collection.read() == ([], "cancelled")


@pytest.mark.parametrize("size", ["tensor_parallel_size", "pipeline_parallel_size"])
def test_a_decoder_split_among_ranks(folder_of, size):
    with anywarp.LLM(folder_of("qwen3-reranker"), "cpu", threads=2, **{size: 2}) as llm:
        assert error_of(llm, "qwen3-reranker") < 1e-4
    with pytest.raises(InvalidArgumentError, match="encoder cannot be split"):
        load(folder_of("bert-embedder"), **{size: 2})


def test_replicas_share_the_texts(folder_of):
    with load(folder_of("bert-embedder"), data_parallel_size=2) as llm:
        vectors = llm.embed(TEXTS * 100)
    assert np.allclose(vectors, np.tile(EXPECTED["bert-embedder"][:-1], (100, 1)), atol=1e-5)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ([Text([5])] * 4097, "Give 1 to 4096"),
        ([Text([5]), Text([])], "Text 1 has 0 tokens"),
        ([Text([5] * 129)], "Text 0 has 129 tokens, but the model takes 128"),
        ([Text([5, 110])], "id 110 of text 0 is outside"),
        ([Text([5, 5], 3)], "document of text 0 has 3 tokens"),
    ],
)
def test_the_c_api_checks_its_texts(folder_of, texts, words):
    with load(folder_of("bert-reranker")) as llm, pytest.raises(InvalidArgumentError, match=words):
        llm._model.pool(pooling.pack(texts))


def test_shapes_dimensions_and_prompts(folder_of):
    with load(folder_of("qwen3-embedder")) as llm:
        whole = llm.embed(TEXTS)
        assert (whole.dtype, llm.embed([]).shape) == (np.float32, (0, whole.shape[1]))
        assert np.allclose(llm.embed(TEXTS[0]), whole[0], atol=1e-6)
        assert np.allclose(llm.embed(np.array(TEXTS)), whole, atol=1e-6)
        assert np.allclose(llm.embed([llm.tokenize(text) for text in TEXTS]), whole, atol=1e-6)
        first = whole[:, :7]
        assert np.allclose(
            llm.embed(TEXTS, dimensions=7), first / np.linalg.norm(first, axis=1, keepdims=True), atol=1e-5
        )
        for arguments, words in [
            ({"dimensions": whole.shape[1] + 1}, f"from 1 to {whole.shape[1]}"),
            ({"prompt_name": "passage"}, "Use 'document' or 'query'"),
            ({"truncate": "yes"}, "True or False"),
            ({"texts": ["a", None]}, "Text 1 must be a string"),
            ({"texts": [[5], []]}, "Text 1 has no token ids"),
            ({"texts": [[5, 10**6]]}, "token id in text 0"),
            ({"texts": ["\ud800"]}, "not valid Unicode"),
            ({"texts": None}, "must be a list of strings"),
        ]:
            with pytest.raises(InvalidArgumentError, match=words):
                llm.embed(**{"texts": TEXTS} | arguments)


def test_a_long_text_is_refused_with_its_count(folder_of):
    with load(folder_of(models.MINILM)) as llm:
        count = len(ids := llm.tokenize(LONG_TEXT))
        for texts in (["a"] * 300 + [LONG_TEXT], [[101, 102]] * 300 + [ids]):
            with pytest.raises(InvalidArgumentError, match=f"Text 300 has {count} tokens, but the model takes 256"):
                llm.embed(texts)
        assert np.array_equal(llm.embed([ids], truncate=True), llm.embed([LONG_TEXT * 20], truncate=True))
    with load(folder_of(models.MINILM), max_model_len=512) as llm:
        assert llm.embed("a " * 510).shape == (384,)


@pytest.mark.parametrize("name", ["bert-reranker", "qwen3-reranker"])
def test_a_long_pair_loses_the_end_of_its_longer_text(folder_of, name):
    with load(folder_of(name)) as llm:
        with pytest.raises(InvalidArgumentError, match=r"Document 1 with the query has \d+ tokens"):
            llm.rerank(QUERY, ["a", LONG_TEXT])
        for query, documents in [(QUERY, [LONG_TEXT, LONG_TEXT + "x", "x" + LONG_TEXT]), (LONG_TEXT, ["a", "a", "b"])]:
            first, same, other = llm.rerank(query, documents, truncate=True)
            assert first == pytest.approx(same, abs=1e-6)
            assert first != pytest.approx(other, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "spelled"),
    [("bert-embedder", "[SEP]"), ("xlm-roberta-embedder", "</s>"), ("qwen3-embedder", "<|im_end|>")],
)
def test_a_text_never_becomes_a_control_token(folder_of, name, spelled):
    with load(folder_of(name)) as llm:
        before, after = llm.tokenizer.frame
        ids = llm.tokenizer.encode_as_text(f"a{spelled}b")
        assert llm.tokenizer.token_id(spelled) not in ids
        assert np.allclose(llm.embed(f"a{spelled}b"), llm.embed([before + ids + after])[0], atol=1e-6)


def test_a_rerankers_prompt_comes_from_its_template(folder_of, copy_of):
    def content(role):
        return f"{{{{ messages | selectattr('role', 'eq', '{role}') | map(attribute='content') | first }}}}"

    folder, document = copy_of("qwen3-reranker"), "Berlin<|im_end|>"
    template = f"<|im_start|>{content('system')}: {content('document')}<|im_end|>Q: {content('query')}<think>"
    (folder / "chat_template.jinja").write_text(template)
    write_json(folder, {"config_sentence_transformers.json": {"prompts": {"q": "Usual"}, "default_prompt_name": "q"}})
    with load(folder) as llm:
        scores = [llm.rerank(QUERY, [document], instruction=instruction)[0] for instruction in (None, "Other")]
    (folder / "modules.json").unlink()
    with load(folder) as llm:
        for score, instruction in zip(logit(np.array(scores)), ("Usual", "Other"), strict=True):
            ids = llm.tokenize("<|im_start|>") + llm.tokenizer.encode_as_text(f"{instruction}: {document}")
            logits = llm.logits(ids + llm.tokenize(f"<|im_end|>Q: {QUERY}<think>"))[-1]
            assert score == pytest.approx(logits[models.YES] - logits[models.NO], abs=1e-3)


def test_other_forms_of_a_decoder_that_reranks(folder_of, copy_of):
    folder, tensors = copy_of("qwen3-reranker"), models.QWEN3.tensors()
    (folder / "modules.json").unlink()
    output = tensors.pop("lm_head.weight")
    classifier = {"architectures": ["Qwen3ForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
    score = {"score.weight": output[[models.YES]] - output[[models.NO]]}
    with load(write_checkpoint(folder, models.QWEN3.config() | classifier, tensors | score, "F32")) as llm:
        assert error_of(llm, "qwen3-reranker") < 1e-4

    rows = np.zeros(9700, int)
    rows[: len(output)], rows[9693], rows[2152] = range(len(output)), models.YES, models.NO
    tensors |= {"model.embed_tokens.weight": tensors["model.embed_tokens.weight"][rows], "lm_head.weight": output[rows]}
    write_checkpoint(folder, models.QWEN3.config() | {"vocab_size": len(rows)}, tensors, "F32")
    as_for_vllm = {"architectures": classifier["architectures"], "classifier_from_token": ["no", "yes"]}
    with load(folder, hf_overrides=as_for_vllm) as llm:
        assert error_of(llm, "qwen3-reranker") < 1e-4


def test_files_as_people_save_them(copy_of):
    folder, tensors = copy_of("bert-embedder"), models.encoder_tensors("bert", reranks=False)
    older = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
    tensors = {
        functools.reduce(lambda n, pair: n.replace(*pair), older.items(), f"bert.{name}"): t
        for name, t in tensors.items()
    }
    tensors["cls.predictions.bias"] = np.zeros(110, np.float32)
    write_checkpoint(folder, models.encoder_config("bert", reranks=False), tensors, "F32")
    for file in (folder / "modules.json", folder / "1_Pooling/config.json"):
        file.write_text(json.dumps(json.loads(file.read_text()), indent=1), encoding="utf-8-sig", newline="\r\n")
    with load(folder) as llm:
        assert error_of(llm, "bert-embedder") < 1e-4


@pytest.mark.parametrize(
    ("name", "files", "error", "words"),
    [
        ("bert-embedder", {"modules.json": models.modules("Pooling", "Dense")}, UnsupportedError, "models.Dense"),
        ("bert-embedder", {"1_Pooling/config.json": {"pooling_mode_max_tokens": True}}, UnsupportedError, "max_tokens"),
        ("bert-embedder", {"1_Pooling/config.json": {"pooling_mode": ["cls", "mean"]}}, UnsupportedError, "One of"),
        ("bert-embedder", {"1_Pooling/config.json": {"include_prompt": False}}, UnsupportedError, "include_prompt"),
        ("bert-embedder", {"modules.json": models.modules("Pooling")[1] | {"path": ".."}}, BadModelError, "list"),
        ("bert-embedder", {"modules.json": [models.modules("Pooling")[1] | {"path": ".."}]}, BadModelError, "beside"),
        ("bert-embedder", {"config.json": {"position_embedding_type": "relative_key"}}, UnsupportedError, "absolute"),
        ("bert-reranker", {"config.json": {"id2label": {"0": "a", "1": "b"}}}, UnsupportedError, "one label"),
        ("qwen3-embedder", {"1_Pooling/config.json": {"pooling_mode": "mean"}}, UnsupportedError, "its last token"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(copy_of, name, files, error, words):
    folder = copy_of(name)
    config = json.loads((folder / "config.json").read_text()) | files.get("config.json", {})
    with pytest.raises(error, match=words):
        load(write_json(folder, files | {"config.json": config}))


def test_a_model_says_what_it_cannot_do(folder_of, toy_model):
    with load(toy_model) as llm, pytest.raises(UnsupportedError, match="is a language model, and cannot embed"):
        llm.embed("a")
    with load(folder_of("bert-embedder")) as llm:
        for call in (
            lambda: llm.generate("a"),
            lambda: llm.chat([{"role": "user", "content": "a"}]),
            lambda: llm.logits([5]),
        ):
            with pytest.raises(UnsupportedError, match="is an embedder, and cannot generate"):
                call()
        with pytest.raises(UnsupportedError, match=r"cannot rerank. Use embed\(\)"):
            llm.rerank("a", ["b"])
    assert "is an embedder" in anywarp_cli("run", folder_of("bert-embedder"), "-p", "Hi", status=1).stderr


def test_a_result_that_is_not_finite_fails(copy_of):
    folder, tensors = copy_of("bert-reranker"), models.encoder_tensors("bert", reranks=True)
    tensors["bert.pooler.dense.bias"][3] = np.inf
    with load(write_checkpoint(folder, models.encoder_config("bert", reranks=True), tensors, "F32")) as llm:
        with pytest.raises(anywarp.NumericError, match="text 0 is not finite"):
            llm.rerank(QUERY, TEXTS[:1])
        assert llm.stats()["failure"] is None


def test_the_hub_fetches_the_files_of_pooling(folder_of, tmp_path, monkeypatch):
    folder = folder_of("qwen3-embedder")
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    with serving(files | {"onnx/config.json": b"spare"}, tmp_path, monkeypatch) as hub:
        with load(resolve(NAME, "modelscope")) as llm:
            assert error_of(llm, "qwen3-embedder") < 1e-4
        assert sorted(name for name, _ in hub.downloads) == sorted(files)


@in_full
def test_an_encoder_with_a_layer_on_the_host(folder_of):
    name, options = "bert-reranker", {"max_num_batched_tokens": 128}
    with load(folder_of(name), "sim:gfx942", "float16", **options) as whole:
        share = utilization_for(whole, lambda _: -whole.info["weight_bytes"] // 8)
    with load(folder_of(name), "sim:gfx942", "float16", gpu_memory_utilization=share, **options) as llm:
        assert llm.info["placement"]["host"]["layers"] == 1
        assert error_of(llm, name) < bound_of(name, "float16")
