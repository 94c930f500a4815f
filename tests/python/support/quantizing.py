"""What the tests of the quantiser share."""

import dataclasses
import json

import numpy as np

from anywarp._engine import check_model, model_options, write_gguf
from anywarp.text.to_gguf import to_gguf
from anywarp.text.tokenizer import Tokenizer

from .family_models import FAMILY_MODELS
from .mixture_models import MIXTURE_MODELS
from .published_models import PUBLISHED_MODELS
from .random_models import RANDOM_MODELS, RandomModel
from .texts import TOY_VOCAB, write_tokenizer

MIXES = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0")
WIDE = RandomModel("llama-wide", 256, 512, 4, 2, 64, TOY_VOCAB, 40)  # every width divides by 256
FAMILIES = MIXTURE_MODELS | FAMILY_MODELS
UNWRITABLE = {  # and why
    "deepseek_v3-halves": "rotary settings",
    "gemma3-wide": "scale of attention scores",
    "qwen3-windows": "sliding windows",
    "qwen3_moe-odd": "routing of experts",
}


def changed(model, **settings):
    return dataclasses.replace(model, settings=model.settings | settings)


# llama.cpp has only YaRN's usual ramp, which the published gpt-oss has too.
_USUAL_RAMP = PUBLISHED_MODELS["gpt_oss"].settings["rope_scaling"] | {"beta_fast": 32.0}
NEWER = {name: PUBLISHED_MODELS[name] for name in ("gemma4", "gemma4-small", "phi3", "qwen3_next")}
NEWER["gpt_oss"] = changed(PUBLISHED_MODELS["gpt_oss"], rope_scaling=_USUAL_RAMP)


def with_tokenizer(model, folder, kind="byte-level"):
    """Writes a RandomModel, or one of RANDOM_MODELS by name."""
    model = dataclasses.replace(RANDOM_MODELS.get(model) if isinstance(model, str) else model, vocab=TOY_VOCAB)
    return write_tokenizer(model.write(folder), kind)


def quantize(folder, out, mix="Q4_K_M", progress=None, **changes):
    """As the command does, without the cost of a process. `changes` are to keys under tokenizer.ggml."""
    tokenizer = Tokenizer.find(folder)
    metadata = to_gguf(tokenizer, check_model(folder).vocab_size) if tokenizer else {}
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in changes.items()}
    given = {key: value for key, value in metadata.items() if value is not None}
    write_gguf(folder, out, given, model_options("cpu", "auto", 1, quantize=mix), progress)
    return out


def edit_json(path, edit):
    content = json.loads(path.read_text(encoding="utf-8"))
    edit(content)
    path.write_text(json.dumps(content), encoding="utf-8")


def distance(values, reference):
    return np.linalg.norm(values - reference) / np.linalg.norm(reference)
