"""Writes expected/published_*: transformers' logits for support/published_models.py.

Needs PyTorch and transformers 5.17, which the tests do not:
  python tests/python/make_published.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from support import trained
from support.checkpoint import write_checkpoint
from support.mixture_models import median_error
from support.published_models import PUBLISHED_MODELS


def logits_of(folder, tokens, dtype="float32"):
    """Every tensor must be known to transformers, which would fill a missing one at random."""
    options = {"experts_implementation": "eager", "attn_implementation": "eager", "output_loading_info": True}
    model, faults = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype), **options)
    assert not any(faults.values()), faults
    return model(torch.tensor([tokens])).logits[0].float().numpy()


def for_transformers(config):
    """It does not read rotary_dim, which MiniMax's own code does."""
    return config | (
        {"partial_rotary_factor": config["rotary_dim"] / config["head_dim"]} if "rotary_dim" in config else {}
    )


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    logits, errors = {}, {}
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        for name, model in PUBLISHED_MODELS.items():
            folder = write_checkpoint(Path(scratch) / name, for_transformers(model.config()), model.tensors())
            logits[name] = logits_of(folder, model.tokens())
            errors[name] = {
                d: median_error(logits_of(folder, model.tokens(), d), logits[name]) for d in ("float16", "bfloat16")
            }
    np.savez(trained.EXPECTED / "published_logits.npz", **logits)
    (trained.EXPECTED / "published_errors.json").write_text(json.dumps(errors, indent=1) + "\n")
