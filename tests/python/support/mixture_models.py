"""Small random models with experts. After changing one, run make_expected.py."""

import zlib
from dataclasses import dataclass

import numpy as np

from .checkpoint import round_to_16_bits, write_checkpoint


@dataclass(frozen=True)
class MixtureModel:
    name: str  # starts with the model_type
    settings: dict  # of its config.json
    length: int = 70  # of the sequence that is compared
    storage = "BF16"

    @property
    def family(self):
        return self.name.split("-")[0]

    @property
    def experts(self):
        return next(
            self.settings[k] for k in ("num_experts", "num_local_experts", "n_routed_experts") if k in self.settings
        )

    def config(self):
        usual = {"num_hidden_layers": 3, "vocab_size": 101, "max_position_embeddings": 256, "rms_norm_eps": 1e-3}
        return {"model_type": self.family, "torch_dtype": "bfloat16", **usual, **self.settings}

    def is_sparse(self, layer):
        c = self.settings
        skipped = layer in c.get("mlp_only_layers", []) or (layer + 1) % c.get("decoder_sparse_step", 1)
        return layer >= c.get("first_k_dense_replace", 0) and not skipped

    def tensors(self):
        c, random, tensors = self.config(), self._random("weights"), {}
        hidden, heads = c["hidden_size"], c["num_attention_heads"]

        def gain(name, size, scale=1.0):
            tensors[f"{name}.weight"] = scale * random.uniform(0.5, 1.5, size)

        def linear(name, rows, columns, scale=1.0, bias=False):
            tensors[f"{name}.weight"] = random.normal(0, scale / columns**0.5, (rows, columns))
            if bias:
                tensors[f"{name}.bias"] = random.normal(0, 0.4, rows)

        def mlp(name, width):
            for part, shape in {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}.items():
                linear(f"{name}.{part}_proj", *shape)

        def latent_attention(name):
            rank, plain, rotary, bias = (
                c["kv_lora_rank"],
                c["qk_nope_head_dim"],
                c["qk_rope_head_dim"],
                c.get("attention_bias"),
            )
            if query_rank := c["q_lora_rank"]:
                linear(f"{name}.q_a_proj", query_rank, hidden, 0.05)  # small, so that the norm's eps shows
                gain(f"{name}.q_a_layernorm", query_rank)
            linear(
                f"{name}.q_b_proj" if query_rank else f"{name}.q_proj",
                heads * (plain + rotary),
                query_rank or hidden,
                1.5,
            )
            linear(f"{name}.kv_a_proj_with_mqa", rank + rotary, hidden, 1.5, bias)
            gain(f"{name}.kv_a_layernorm", rank)
            linear(f"{name}.kv_b_proj", heads * (plain + c["v_head_dim"]), rank)
            linear(f"{name}.o_proj", hidden, heads * c["v_head_dim"], bias=bias)

        def attention(name):
            size = c.get("head_dim", hidden // heads)
            for part, count in {"q": heads, "k": c["num_key_value_heads"], "v": c["num_key_value_heads"]}.items():
                linear(f"{name}.{part}_proj", count * size, hidden, 1.5, self.family == "qwen2_moe")
            linear(f"{name}.o_proj", hidden, heads * size)
            if self.family == "qwen3_moe":
                gain(f"{name}.q_norm", size, 1.5)
                gain(f"{name}.k_norm", size, 1.5)

        def mixture(name):
            linear(f"{name}.gate", self.experts, hidden, 1.5)
            for expert in range(self.experts):
                mlp(f"{name}.experts.{expert}", c["moe_intermediate_size"])
            if self.family == "deepseek_v3":
                tensors[f"{name}.gate.e_score_correction_bias"] = random.normal(0, 0.2, self.experts)
            if self.family == "qwen2_moe":
                mlp(f"{name}.shared_expert", c["shared_expert_intermediate_size"])
                linear(f"{name}.shared_expert_gate", 1, hidden, 2.0)
            elif "n_shared_experts" in c:
                mlp(f"{name}.shared_experts", c["moe_intermediate_size"] * c["n_shared_experts"])

        tensors["model.embed_tokens.weight"] = random.normal(0, 1, (c["vocab_size"], hidden))
        for layer in range(c["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            gain(f"{name}.input_layernorm", hidden)
            (latent_attention if "kv_lora_rank" in c else attention)(f"{name}.self_attn")
            gain(f"{name}.post_attention_layernorm", hidden)
            mixture(f"{name}.mlp") if self.is_sparse(layer) else mlp(f"{name}.mlp", c["intermediate_size"])
        gain("model.norm", hidden)
        linear("lm_head", c["vocab_size"], hidden, 2.0)
        return {name: round_to_16_bits(tensor) for name, tensor in tensors.items()}

    def tokens(self):
        return self._random("tokens").randint(0, self.config()["vocab_size"], self.length).tolist()

    def write(self, folder):
        return write_checkpoint(folder, self.config(), self.tensors())

    def _random(self, purpose):
        return np.random.RandomState(zlib.crc32(f"{self.name} {purpose}".encode()))


def _sizes(hidden, dense, expert, heads, kv_heads, chosen):
    names = ("hidden_size", "intermediate_size", "moe_intermediate_size", "num_attention_heads", "num_key_value_heads")
    return dict(zip((*names, "num_experts_per_tok"), (hidden, dense, expert, heads, kv_heads, chosen), strict=True))


def _latent(query_rank, rank, plain, rotary, value):
    names = ("q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
    return dict(zip(names, (query_rank, rank, plain, rotary, value), strict=True))


def _yarn(mscale, all_dim):
    scaling = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 32}
    return {"rope_theta": 10000.0, "rope_scaling": scaling | {"mscale": mscale, "mscale_all_dim": all_dim}}


def _groups(experts, groups, chosen_groups, shared, scale):
    names = ("n_routed_experts", "n_group", "topk_group", "n_shared_experts", "routed_scaling_factor")
    return dict(zip(names, (experts, groups, chosen_groups, shared, scale), strict=True))


# Those whose names have no suffix can be written as GGUF, and the widths of deepseek_v3 suit quantised blocks.
# fmt: off
_MODELS = [
    MixtureModel("qwen3_moe", _sizes(64, 96, 32, 4, 2, 3) | {
        "head_dim": 24, "num_experts": 10, "norm_topk_prob": True}),
    MixtureModel("qwen3_moe-odd", _sizes(77, 51, 27, 3, 1, 2) | {
        "head_dim": 16, "num_local_experts": 5, "decoder_sparse_step": 2, "mlp_only_layers": [3],
        "num_hidden_layers": 4}, length=140),
    MixtureModel("qwen2_moe", _sizes(72, 50, 44, 3, 1, 4) | {"num_experts": 15, "shared_expert_intermediate_size": 60}),
    MixtureModel("deepseek_v2", _sizes(72, 90, 28, 3, 3, 3) | _latent(None, 40, 20, 12, 28) | _yarn(0.707, 0.707)
                 | _groups(12, 4, 2, 2, 3.0) | {"topk_method": "group_limited_greedy", "first_k_dense_replace": 1}),
    MixtureModel("deepseek_v2-greedy", _sizes(54, 90, 21, 18, 18, 2) | _latent(None, 18, 10, 6, 9)
                 | _groups(6, 3, 1, 1, 1.0) | {"topk_method": "greedy", "attention_bias": True}),
    MixtureModel("deepseek_v3", _sizes(96, 128, 32, 4, 4, 4) | _latent(64, 96, 32, 16, 24) | _yarn(1.0, 1.0)
                 | _groups(16, 4, 2, 1, 2.5) | {"first_k_dense_replace": 1, "norm_topk_prob": True}),
    MixtureModel("deepseek_v3-halves", _sizes(70, 50, 22, 2, 2, 2) | _latent(26, 24, 10, 8, 14) | _yarn(1.0, 0.5)
                 | _groups(7, 1, 1, 1, 1.5) | {"first_k_dense_replace": 0, "rope_interleave": False,
                                               "norm_topk_prob": False}),
]
# fmt: on
MIXTURE_MODELS = {model.name: model for model in _MODELS}


def median_error(logits, reference):
    """Over tokens, since rounding can flip a route."""
    return float(np.median(np.linalg.norm(logits - reference, axis=1) / np.linalg.norm(reference, axis=1)))
