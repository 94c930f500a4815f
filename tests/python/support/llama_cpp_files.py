"""GGUF files that llama.cpp's own tools made from our random models. The README beside them says how."""

import dataclasses
from pathlib import Path

from .random_models import RANDOM_MODELS, RandomModel

FOLDER = Path(__file__).parent.parent / "llama_cpp"
_LLAMA3 = RANDOM_MODELS["llama-llama3"].scaling
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "beta_fast": 8}
_SMALL = RandomModel("llama", 32, 32, 2, 1, 16, 40, 80, tied=True, has_lm_head=False)

# Quantised by llama-quantize. Where a width does not divide by 256, it falls back to a type with smaller blocks.
MODELS = {
    "llama-Q4_K_M": RandomModel("llama", 256, 32, 2, 1, 16, 40, 40),
    "llama-mixed": RandomModel("llama", 256, 32, 2, 1, 16, 40, 40),
    "llama-codebooks": RandomModel("llama", 256, 32, 2, 1, 16, 40, 40),
    "qwen2-Q3_K_M": RandomModel("qwen2", 32, 256, 2, 1, 16, 40, 40, tied=True, has_lm_head=False),
    "qwen3-Q8_0": RandomModel("qwen3", 32, 64, 4, 2, 16, 40, 40),  # and split by llama-gguf-split
}
# Only converted, to BF16, so they must give the logits of the folder that they came from.
CONVERTED = {
    "llama3-BF16": dataclasses.replace(_SMALL, theta=5e5, scaling=_LLAMA3, extra={"attention_bias": True}),
    "linear-BF16": dataclasses.replace(_SMALL, scaling={"rope_type": "linear", "factor": 4.0}),
    "yarn-BF16": dataclasses.replace(_SMALL, name="qwen2", scaling=_YARN),
}


def parts(name):
    return sorted(FOLDER.glob(f"{name}*.gguf"))
