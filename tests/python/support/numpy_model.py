"""A RandomModel's forward pass in NumPy, in float32 but for the roundings that it is asked to imitate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .random_models import LAYERS


def exact(values):
    return values


def to_bfloat16(values):
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def to_int8(values, columns=32):
    """Each run of columns to multiples of their largest magnitude / 127."""
    chunks = values.reshape(len(values), -1, columns)
    step = np.maximum(np.abs(chunks).max(-1, keepdims=True) / 127, np.float32(1e-30))
    return (np.rint(chunks / step) * step).reshape(values.shape)


TO_DTYPE = {"float32": exact, "bfloat16": to_bfloat16, "float16": lambda x: x.astype(np.float16).astype(np.float32)}


@dataclass(frozen=True)
class Rounding:
    product: Callable = lambda name, x, weight: x @ weight.T
    cache: Callable = exact  # of keys and values
    attention: Callable = exact  # of queries, probabilities and the result


def logits(model, weights, tokens, rounding):
    """[tokens, vocabulary]"""

    def linear(name, x):
        return rounding.product(f"{name}.weight", x, weights[f"{name}.weight"]) + weights.get(f"{name}.bias", 0)

    def norm(name, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + model.config()["rms_norm_eps"]) * weights[f"{name}.weight"]

    assert model.scaling is None
    angles = np.arange(len(tokens))[:, None] * model.theta ** (-np.arange(0, model.head_dim, 2) / model.head_dim)
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    future = np.triu(np.full((len(tokens), len(tokens)), -np.inf, np.float32), 1)

    def heads(name, x):
        """[heads, tokens, head_dim], those of keys and values repeated for each query head."""
        y = linear(f"{name}_proj", x).reshape(len(x), -1, model.head_dim).swapaxes(0, 1)
        if f"{name}_norm.weight" in weights:
            y = norm(f"{name}_norm", y)
        if not name.endswith("v"):
            a, b = np.split(y, 2, -1)
            y = np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)
        return y.repeat(model.heads // len(y), 0)

    def attention(name, x):
        q = rounding.attention(heads(f"{name}.q", x))
        k, v = (rounding.cache(heads(f"{name}.{part}", x)) for part in "kv")
        scores = q @ k.swapaxes(1, 2) * np.float32(model.head_dim**-0.5) + future
        odds = np.exp(scores - scores.max(-1, keepdims=True))
        attended = rounding.attention(rounding.attention(odds) @ v / odds.sum(-1, keepdims=True))
        return linear(f"{name}.o_proj", attended.swapaxes(0, 1).reshape(len(x), -1))

    def mlp(name, x):
        gate = linear(f"{name}.gate_proj", x)
        return linear(f"{name}.down_proj", gate / (1 + np.exp(-gate)) * linear(f"{name}.up_proj", x))

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{i}" for i in range(LAYERS)):
        x = x + attention(f"{layer}.self_attn", norm(f"{layer}.input_layernorm", x))
        x = x + mlp(f"{layer}.mlp", norm(f"{layer}.post_attention_layernorm", x))
    return linear("lm_head" if "lm_head.weight" in weights else "model.embed_tokens", norm("model.norm", x))
