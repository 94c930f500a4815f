"""The trained model of the tests, and a slice of it that is small enough to carry to a machine with no network.

`python -m support.trained FOLDER`, from tests/python, writes the slice; ANYWARP_TEST_SLICE=FOLDER then uses it.
"""

import json
import sys
from pathlib import Path

import numpy as np

from .checkpoint import read_bfloat16, write_checkpoint

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXPECTED = Path(__file__).parent.parent / "expected"

# These layers make the model's outliers: residuals of over 9,000 where most are below 10.
SLICE_LAYERS = (0, 1, 9, 10, 11)
SLICE_VOCAB = 2003
SLICE_COLUMNS = slice(None, None, 7)  # the logits that are stored


def download():
    from huggingface_hub import snapshot_download

    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json", "special_tokens_map.json"]
    return Path(snapshot_download(NAME, allow_patterns=files))


def expected(name):
    return json.loads((EXPECTED / f"{name}.json").read_text(encoding="utf-8"))


def slice_rows(text_ids):
    """The slice's vocabulary: the tokens of its text, filled up with the lowest of the others."""
    others = np.setdiff1d(np.arange(SLICE_VOCAB), text_ids)
    return np.union1d(text_ids, others[: SLICE_VOCAB - len(set(text_ids))])


def write_slice(source, folder, text_ids):
    names = {"model.embed_tokens.": "model.embed_tokens.", "model.norm.": "model.norm."}
    names |= {f"model.layers.{old}.": f"model.layers.{new}." for new, old in enumerate(SLICE_LAYERS)}
    kept = read_bfloat16(source / "model.safetensors", lambda name: name.startswith(tuple(names)))
    tensors = {new + n.removeprefix(old): t for old, new in names.items() for n, t in kept.items() if n.startswith(old)}
    tensors["model.embed_tokens.weight"] = tensors["model.embed_tokens.weight"][slice_rows(text_ids)]
    config = json.loads((source / "config.json").read_text())
    config |= {"num_hidden_layers": len(SLICE_LAYERS), "vocab_size": SLICE_VOCAB, "max_position_embeddings": 256}
    return write_checkpoint(folder, config, tensors)


if __name__ == "__main__":
    print(write_slice(download(), sys.argv[1], expected("trained")["slice_text_ids"]))
