"""Stores what sentence-transformers and transformers make of the texts of support/pooling_models.py.

Run it from tests/python, with both installed. The tests need neither.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import pooling_models as models
from support.trained import EXPECTED


def embeddings(folder, dtype):
    """The last text is cut. A model that has prompts is given the query's."""
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": dtype})
    prompt = model.prompts.get("query") or ""
    return model.encode([*models.TEXTS, models.LONG_TEXT], prompt=prompt, batch_size=1, convert_to_tensor=True)


def cross_encoder_logits(folder, dtype):
    model = CrossEncoder(str(folder), device="cpu", model_kwargs={"dtype": dtype})
    # transformers takes an empty document for none, unless it is in a batch.
    pairs = [(models.QUERY, text) for text in [*models.TEXTS, models.LONG_TEXT]]
    return model.predict(pairs, activation_fn=torch.nn.Identity(), convert_to_tensor=True)


def yes_minus_no(folder, dtype):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype), AutoTokenizer.from_pretrained(folder)
    prompts = [tokenizer(models.qwen3_prompt(models.QUERY, text), return_tensors="pt") for text in models.TEXTS]
    logits = torch.stack([model(prompt.input_ids).logits[0, -1].float() for prompt in prompts])
    return logits[:, models.YES] - logits[:, models.NO]


@torch.no_grad()
def main(scratch):
    folders = {name: write(scratch / name) for name, write in models.RANDOM_POOLERS.items()}
    trained = (models.MINILM, models.E5, models.XLM_ROBERTA, models.CROSS_ENCODER)
    results, errors = {}, {}
    for name, folder in (folders | {name: models.download(name) for name in trained}).items():
        reranks = "reranker" in name or name == models.CROSS_ENCODER
        compute = yes_minus_no if name == "qwen3-reranker" else cross_encoder_logits if reranks else embeddings
        key = name.rpartition("/")[2]
        results[key] = exact = compute(folder, torch.float32).numpy()
        narrow = {dtype: compute(folder, getattr(torch, dtype)).float().numpy() for dtype in ("float16", "bfloat16")}
        errors[key] = {d: float(np.linalg.norm(got - exact) / np.linalg.norm(exact)) for d, got in narrow.items()}
    np.savez_compressed(EXPECTED / "pooling.npz", **results)
    (EXPECTED / "pooling_errors.json").write_text(json.dumps(errors, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
