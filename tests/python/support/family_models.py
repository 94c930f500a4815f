"""Small random models of Qwen3.5, GLM, Gemma 3, Mixtral and windows. After changing one, run make_expected.py."""

import re

import numpy as np

from .checkpoint import round_to_16_bits
from .mixture_models import MixtureModel

_MIXTRAL_NAMES = {"mlp.": "block_sparse_moe.", "gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}


class FamilyModel(MixtureModel):
    """Its tensors are those of a plain relative, with what its family adds."""

    def config(self):
        text_only = f"{self.family}_text" if self.family.startswith(("qwen3_5", "gemma3")) else self.family
        return super().config() | {"model_type": text_only, "pad_token_id": 0, "eos_token_id": 2}

    @property
    def has_experts(self):
        return "num_experts_per_tok" in self.settings

    def is_sparse(self, layer):
        return self.has_experts and super().is_sparse(layer)

    def tensors(self):
        c, random = self.config(), self._random("more weights")
        relative = "deepseek_v3" if self.family == "glm4_moe" else "qwen2_moe"
        more = {} if self.has_experts else {"first_k_dense_replace": c["num_hidden_layers"]}
        if self.family == "mixtral":
            relative, more = "mixtral", {"moe_intermediate_size": c["intermediate_size"]}
        tensors = MixtureModel(f"{relative}-{self.name}", self.settings | more).tensors()
        tensors = {name: tensor for name, tensor in tensors.items() if not name.endswith("_proj.bias")}
        for layer in range(c["num_hidden_layers"]):
            at = f"model.layers.{layer}."
            own = {name.removeprefix(at): tensors.pop(name) for name in list(tensors) if name.startswith(at)}
            if self.family.startswith("qwen3_5"):
                own = _qwen3_5_layer(c, own, c["layer_types"][layer], random)
            elif self.family.startswith("glm"):
                own = _glm_layer(c, own, random)
            elif self.family == "gemma3":
                own |= _gemma_norms(c, random)
            elif self.family == "qwen3":
                own |= _head_norms(c, random)
            elif self.family == "mixtral":
                own = _renamed(own, _MIXTRAL_NAMES)
            tensors |= {at + name: tensor for name, tensor in own.items()}
        if self.family == "gemma3":  # it multiplies the embedding by this
            tensors["model.embed_tokens.weight"] /= c["hidden_size"] ** 0.5
        if self.family.startswith(("qwen3_5", "gemma3")):  # they store these less one
            tensors |= {n: t - 1 for n, t in tensors.items() if re.search(r"(?<!linear_attn\.)norm\.weight", n)}
        if c.get("tie_word_embeddings"):
            del tensors["lm_head.weight"]
        return {name: round_to_16_bits(tensor) for name, tensor in tensors.items()}


def _renamed(tensors, changes):
    for old, new in changes.items():
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    return tensors


def _head_norms(c, random):
    return {f"self_attn.{part}_norm.weight": random.uniform(0.75, 2.25, c["head_dim"]) for part in "qk"}


def _gemma_norms(c, random):
    sizes = {f"self_attn.{part}_norm": c["head_dim"] for part in "qk"}
    sizes |= {f"{place}_feedforward_layernorm": c["hidden_size"] for place in ("pre", "post")}
    return {f"{name}.weight": random.uniform(0.5, 1.5, size) for name, size in sizes.items()}


def _qwen3_5_layer(c, tensors, kind, random):
    def matrix(rows, columns=c["hidden_size"]):
        return random.normal(0, 1.5 / columns**0.5, (rows, columns))

    if kind == "full_attention":
        queries_and_gates = matrix(2 * c["num_attention_heads"] * c["head_dim"])
        return tensors | _head_norms(c, random) | {"self_attn.q_proj.weight": queries_and_gates}
    heads = c["linear_num_value_heads"]
    values = heads * c["linear_value_head_dim"]
    channels = 2 * c["linear_num_key_heads"] * c["linear_key_head_dim"] + values
    delta = {
        "in_proj_qkv.weight": matrix(channels),
        "in_proj_z.weight": matrix(values),
        "in_proj_b.weight": matrix(heads),
        "in_proj_a.weight": matrix(heads),
        "conv1d.weight": random.normal(0, 0.5, (channels, 1, c["linear_conv_kernel_dim"])),
        "A_log": np.linspace(-5, 1, heads),  # from remembering the whole sequence to forgetting at once
        "dt_bias": random.normal(0, 0.5, heads),
        "norm.weight": random.uniform(0.5, 1.5, c["linear_value_head_dim"]),
        "out_proj.weight": matrix(c["hidden_size"], values),
    }
    kept = {name: tensor for name, tensor in tensors.items() if not name.startswith("self_attn")}
    return kept | {f"linear_attn.{name}": tensor for name, tensor in delta.items()}


def _glm_layer(c, tensors, random):
    for part in "qkv" if c.get("attention_bias", True) else "":
        tensors[f"self_attn.{part}_proj.bias"] = random.normal(0, 0.4, len(tensors[f"self_attn.{part}_proj.weight"]))
    if c["model_type"] == "glm4_moe":
        return tensors | (_head_norms(c, random) if c.get("use_qk_norm") else {})
    tensors["mlp.gate_up_proj.weight"] = np.concatenate([tensors.pop(f"mlp.{p}_proj.weight") for p in ("gate", "up")])
    for block in ("self_attn", "mlp") if c["model_type"] == "glm4" else ():
        tensors[f"post_{block}_layernorm.weight"] = random.uniform(0.5, 1.5, c["hidden_size"])
    return tensors


def with_usual_names(tensors):
    """Mixtral's tensors, under the names that other families give to experts."""
    return _renamed(tensors, {theirs: usual for usual, theirs in _MIXTRAL_NAMES.items()})


def as_stacked(model):
    """The config and tensors as transformers 5 holds them, and saves them with save_original_format=False."""
    tensors = with_usual_names(model.tensors())
    for layer in filter(model.is_sparse, range(model.config()["num_hidden_layers"])):
        at = f"model.layers.{layer}.mlp.experts"
        gate, up, down = (
            [tensors.pop(f"{at}.{e}.{part}_proj.weight") for e in range(model.experts)]
            for part in ("gate", "up", "down")
        )
        tensors |= {f"{at}.gate_up_proj": np.concatenate([gate, up], axis=1), f"{at}.down_proj": np.stack(down)}
    return model.config(), tensors


def as_published(model):
    """The config and tensors of a Qwen3.5 beside a vision tower and a draft head, with its experts stacked."""
    _, tensors = as_stacked(model)
    tensors = {name.replace("model.", "model.language_model."): tensor for name, tensor in tensors.items()}
    tensors |= dict.fromkeys(["model.visual.merger.norm.weight", "mtp.norm.weight"], np.ones(4, np.float32))
    return {"model_type": model.family, "text_config": model.config(), "vision_config": {"depth": 1}}, tensors


def as_multimodal_gemma(model):
    """The config and tensors of a Gemma 3 beside a vision tower, as the models from 4B on are published."""
    tensors = {f"language_model.{name}": tensor for name, tensor in model.tensors().items()}
    vision = ["vision_tower.vision_model.post_layernorm.weight", "multi_modal_projector.mm_soft_emb_norm.weight"]
    config = {"model_type": "gemma3", "text_config": model.config(), "vision_config": {"num_hidden_layers": 1}}
    return config, tensors | dict.fromkeys(vision, np.ones(4, np.float32))


def as_chatglm(model):
    """The config and tensors of a glm model as ChatGLM's own code has them."""
    c, tensors = model.config(), model.tensors()
    for layer in range(c["num_hidden_layers"]):
        for kind in ("weight", "bias"):
            parts = [tensors.pop(f"model.layers.{layer}.self_attn.{part}_proj.{kind}") for part in "qkv"]
            tensors[f"model.layers.{layer}.self_attention.query_key_value.{kind}"] = np.concatenate(parts)
    for ours, theirs in {
        "self_attn.o_proj": "self_attention.dense",
        "gate_up_proj": "dense_h_to_4h",
        "down_proj": "dense_4h_to_h",
        "model.layers": "transformer.encoder.layers",
        "model.norm": "transformer.encoder.final_layernorm",
        "model.embed_tokens": "transformer.embedding.word_embeddings",
        "lm_head": "transformer.output_layer",
    }.items():
        tensors = {name.replace(ours, theirs): tensor for name, tensor in tensors.items()}
    tensors["transformer.rotary_pos_emb.inv_freq"] = np.ones(c["head_dim"] // 4, np.float32)
    config = {
        "model_type": "chatglm",
        "auto_map": {"AutoModel": "modeling_chatglm.ChatGLMForConditionalGeneration"},
        "add_qkv_bias": True,
        "multi_query_attention": True,
        "multi_query_group_num": c["num_key_value_heads"],
        "ffn_hidden_size": c["intermediate_size"],
        "kv_channels": c["head_dim"],
        "layernorm_epsilon": c["rms_norm_eps"],
        "num_layers": c["num_hidden_layers"],
        "padded_vocab_size": c["vocab_size"],
        "rope_ratio": c["rope_theta"] / 10000,
        "seq_length": c["max_position_embeddings"],
    }
    return config | {key: c[key] for key in ("hidden_size", "num_attention_heads", "eos_token_id")}, tensors


def _sizes(hidden, dense, heads, kv_heads, head_dim):
    names = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
    return dict(zip(names, (hidden, dense, heads, kv_heads, head_dim), strict=True)) | {"num_hidden_layers": 2}


def _delta(key_heads, value_heads, key_dim, value_dim, layers):
    names = ("num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim")
    sizes = zip(names, (key_heads, value_heads, key_dim, value_dim, 4), strict=True)
    rotary = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}
    return {f"linear_{name}": size for name, size in sizes} | {
        "layer_types": ["linear_attention"] * (layers - 1) + ["full_attention"],
        "full_attention_interval": layers,
        "num_hidden_layers": layers,
        "rope_parameters": rotary,
    }


_EXPERTS = {"moe_intermediate_size": 32, "num_experts_per_tok": 2}
_GEMMA = {"sliding_window": 21, "rope_scaling": {"rope_type": "linear", "factor": 8}, "tie_word_embeddings": True}

# Those whose names have no suffix have widths that suit quantised blocks.
# fmt: off
_MODELS = [
    FamilyModel("qwen3_5", _sizes(64, 64, 2, 1, 32) | _delta(2, 4, 16, 16, 3), length=110),
    FamilyModel("qwen3_5-wide", _sizes(70, 54, 4, 1, 256) | _delta(1, 2, 128, 128, 2)
                | {"tie_word_embeddings": True}, length=110),
    FamilyModel("qwen3_5_moe", _sizes(64, 64, 2, 1, 32) | _delta(2, 4, 16, 16, 2) | _EXPERTS
                | {"num_experts": 5, "shared_expert_intermediate_size": 32}, length=110),
    FamilyModel("glm", _sizes(64, 64, 4, 2, 16) | {"rope_theta": 5e6}, length=110),
    FamilyModel("glm4", _sizes(64, 64, 2, 1, 32) | {"attention_bias": False}, length=110),
    FamilyModel("glm4_moe", _sizes(64, 64, 4, 2, 24) | _EXPERTS
                | {"n_routed_experts": 6, "n_shared_experts": 1, "routed_scaling_factor": 2.5, "norm_topk_prob": True,
                   "first_k_dense_replace": 1, "attention_bias": True, "use_qk_norm": True}, length=110),
    FamilyModel("mistral", _sizes(64, 96, 4, 2, 24) | {"sliding_window": 21}, length=110),
    FamilyModel("mixtral", _sizes(64, 32, 4, 2, 16) | {"num_local_experts": 4, "num_experts_per_tok": 2}, length=110),
    FamilyModel("mixtral-window", _sizes(70, 54, 3, 1, 24) | {"num_experts": 5, "num_experts_per_tok": 3}
                | {"sliding_window": 21, "rope_theta": 100, "router_jitter_noise": 0.5}, length=110),
    FamilyModel("qwen3-windows", _sizes(64, 64, 4, 2, 16)
                | {"use_sliding_window": True, "sliding_window": 21, "max_window_layers": 1}, length=110),
    FamilyModel("gemma3", _sizes(64, 64, 4, 2, 32) | _GEMMA
                | {"num_hidden_layers": 6, "query_pre_attn_scalar": 32}, length=110),
    FamilyModel("gemma3-wide", _sizes(72, 54, 2, 1, 256) | _GEMMA
                | {"sliding_window_pattern": 2, "query_pre_attn_scalar": 168, "rope_local_base_freq": 100}, length=110),
]
# fmt: on
FAMILY_MODELS = {model.name: model for model in _MODELS}
