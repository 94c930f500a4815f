"""`anywarp quantize` on the families that are more than plain attention and MLPs."""

import os

import gguf
import numpy as np
import pytest

from anywarp import LLM, UnsupportedError
from support import llama_cpp_files
from support.mixture_models import median_error
from support.quantizing import FAMILIES, UNWRITABLE, quantize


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
