"""Small random models of awkward sizes. After changing one, run make_expected.py.

`python -m support.random_models FOLDER`, from tests/python, writes them all for use outside the tests.
"""

import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .checkpoint import round_to_16_bits, write_checkpoint

LAYERS = 2
SHARPNESS = 1.6  # the size of queries and keys: scores spread by its square, so that positions matter


@dataclass(frozen=True)
class RandomModel:
    name: str  # starts with the model_type
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    length: int  # of the sequence that is compared
    layout: int = 4  # the major version of transformers whose config.json this imitates
    storage: str = "BF16"
    shards: int = 1
    tied: bool = False  # the flag in config.json
    has_lm_head: bool = True  # the tensor in the file
    theta: float = 10000.0
    scaling: dict | None = None
    extra: dict = field(default_factory=dict)
    magnify: dict = field(default_factory=dict)  # a factor for each tensor whose name holds the key
    layers: int = LAYERS

    @property
    def family(self):
        return self.name.split("-")[0]

    def config(self):
        config = {
            "architectures": [f"{self.family.capitalize()}ForCausalLM"],
            "model_type": self.family,
            "hidden_act": "silu",
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "vocab_size": self.vocab,
            "max_position_embeddings": 256,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": self.tied,
            "bos_token_id": 1,
            "eos_token_id": 2,
        }
        if self.family == "qwen3" or self.head_dim * self.heads != self.hidden:
            config["head_dim"] = self.head_dim
        dtype = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}[self.storage]
        if self.layout == 4:
            config |= {"torch_dtype": dtype, "rope_theta": self.theta, "rope_scaling": self.scaling}
        else:
            rope = {"rope_type": "default", "rope_theta": self.theta, **(self.scaling or {})}
            config |= {"dtype": dtype, "rope_parameters": rope}
        return config | self.extra

    def tensors(self):
        random = self._random("weights")
        tensors = {}

        def gain(name, size, scale=1.0):
            tensors[f"{name}.weight"] = scale * random.uniform(0.5, 1.5, size)

        def linear(name, rows, columns, bias=False, scale=1.0):
            tensors[f"{name}.weight"] = random.normal(0, scale / columns**0.5, (rows, columns))
            if bias:
                tensors[f"{name}.bias"] = random.normal(0, 0.4, rows)

        attention_bias, mlp_bias = self.extra.get("attention_bias"), self.extra.get("mlp_bias")
        qkv_bias = attention_bias or self.family == "qwen2"
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        tensors["model.embed_tokens.weight"] = random.normal(0, 0.5, (self.vocab, self.hidden))
        for layer in (f"model.layers.{i}" for i in range(self.layers)):
            gain(f"{layer}.input_layernorm", self.hidden)
            linear(f"{layer}.self_attn.q_proj", queries, self.hidden, qkv_bias, SHARPNESS)
            linear(f"{layer}.self_attn.k_proj", keys, self.hidden, qkv_bias, SHARPNESS)
            linear(f"{layer}.self_attn.v_proj", keys, self.hidden, qkv_bias)
            linear(f"{layer}.self_attn.o_proj", self.hidden, queries, attention_bias)
            if self.family == "qwen3":
                gain(f"{layer}.self_attn.q_norm", self.head_dim, SHARPNESS)
                gain(f"{layer}.self_attn.k_norm", self.head_dim, SHARPNESS)
            gain(f"{layer}.post_attention_layernorm", self.hidden)
            linear(f"{layer}.mlp.gate_proj", self.intermediate, self.hidden, mlp_bias)
            linear(f"{layer}.mlp.up_proj", self.intermediate, self.hidden, mlp_bias)
            linear(f"{layer}.mlp.down_proj", self.hidden, self.intermediate, mlp_bias)
        gain("model.norm", self.hidden)
        if self.has_lm_head:
            linear("lm_head", self.vocab, self.hidden, scale=2.0)
        return {
            name: round_to_16_bits(tensor * np.prod([f for key, f in self.magnify.items() if key in name]))
            for name, tensor in tensors.items()
        }

    def tokens(self):
        return [*self._random("tokens").randint(0, self.vocab, self.length - 1).tolist(), self.vocab - 1]

    def write(self, folder):
        return write_checkpoint(folder, self.config(), self.tensors(), self.storage, self.shards)

    def _random(self, purpose):
        # RandomState, unlike Generator, gives the same numbers in every release of NumPy.
        return np.random.RandomState(zlib.crc32(f"{self.name} {purpose}".encode()))


_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
_PAST_FLOAT16 = {"embed": 2**14, "o_proj": 2**15, "0.mlp.gate": 2**4, "0.mlp.up": 2**13, "1.mlp.up": 2**16}

# fmt: off
_MODELS = [
    # name, hidden, intermediate, heads, kv_heads, head_dim, vocab, length
    RandomModel("qwen2",                 168, 203, 7, 1,  24, 131,  45, theta=1e6),
    RandomModel("qwen2-tied",            120, 176, 3, 3,  40, 101, 133, layout=5, storage="F16", shards=3,
                tied=True, has_lm_head=False),
    RandomModel("qwen2-yarn",            192, 136, 3, 1,  64,  67, 150,
                scaling={"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}),
    RandomModel("qwen3",                  77, 149, 6, 2,  40, 131,  45, layout=5, storage="F32", theta=1e6),
    RandomModel("qwen3-tied-with-head",  128, 256, 4, 2, 128,  67, 141, shards=2, tied=True),
    RandomModel("qwen3-yarn-mscale",      90, 110, 2, 2,  24,  67,  99, layout=5, extra={"attention_bias": True},
                scaling=_YARN | {"mscale": 1.0, "mscale_all_dim": 0.5, "beta_fast": 4, "beta_slow": 0.25}),
    RandomModel("llama",                  72, 100, 3, 1,  24, 257,  37, storage="F32", shards=2,
                extra={"rms_norm_eps": 0.01}),
    RandomModel("llama-biases",           91, 123, 7, 1,  40, 101,  45, layout=5, storage="F16",
                extra={"attention_bias": True, "mlp_bias": True}),
    RandomModel("llama-linear",           80, 104, 2, 2,  40,  67,  70, scaling={"type": "linear", "factor": 4.0}),
    RandomModel("llama-llama3",          192, 200, 3, 1,  64,  67, 200, theta=5e5, scaling=_LLAMA3,
                tied=True, has_lm_head=False),
    RandomModel("llama-yarn-untruncated", 66,  94, 3, 3,  24,  67,  99, layout=5,
                scaling=_YARN | {"attention_factor": 0.9, "truncate": False}),
    RandomModel("llama-overflow",         96, 152, 3, 1,  64, 101,  70, magnify=_PAST_FLOAT16),
]
# fmt: on
RANDOM_MODELS = {model.name: model for model in _MODELS}

if __name__ == "__main__":
    for model in _MODELS:
        print(model.write(Path(sys.argv[1]) / model.name))
