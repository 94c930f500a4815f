"""Models whose heads and widths go round two and three ranks, mostly unevenly."""

import dataclasses

from .family_models import FAMILY_MODELS
from .mixture_models import MIXTURE_MODELS
from .random_models import RANDOM_MODELS
from .texts import TOY_VOCAB

_ALL = RANDOM_MODELS | MIXTURE_MODELS | FAMILY_MODELS
ONE_OF_EACH_KIND = {
    "dense": "llama-biases",
    "mixture": "qwen2_moe",
    "latent": "deepseek_v3",
    "recurrent": "qwen3_5",
}


def splittable(name):
    """The model of that name, with at least three heads."""
    model = _ALL[name]
    if name in RANDOM_MODELS:
        return model if model.heads >= 3 else dataclasses.replace(model, heads=4)
    more = {"num_attention_heads": 4} if model.settings["num_attention_heads"] < 3 else {}
    if "kv_lora_rank" in model.settings and more:
        more["num_key_value_heads"] = 4
    if model.settings.get("linear_num_value_heads") == 2:
        more["linear_num_value_heads"] = 3
    return dataclasses.replace(model, settings=model.settings | more)


def with_three_layers(model):
    """The other models of ONE_OF_EACH_KIND have that many already."""
    return dataclasses.replace(model, layers=3) if model.name in RANDOM_MODELS else model


def for_text(name):
    model = splittable(name)
    if name in RANDOM_MODELS:
        return dataclasses.replace(model, vocab=TOY_VOCAB)
    return dataclasses.replace(model, settings=model.settings | {"vocab_size": TOY_VOCAB})


NAMES = tuple(_ALL)
