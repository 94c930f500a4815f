"""Small random models whose files have the tensor names and the config keys of their family's published ones.

After changing one, run make_published.py, and convert it again as llama_cpp/README.md says.
"""

import re

import numpy as np

from .checkpoint import round_to_16_bits
from .family_models import FAMILY_MODELS, FamilyModel, _renamed, _sizes
from .mixture_models import MixtureModel, _groups, _latent
from .quantized_safetensors import Mxfp4, _stored, with_stacked_experts


class PublishedModel(MixtureModel):
    def config(self):
        usual = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
        return super().config() | usual | ({"model_type": "gemma4_text"} if self.family == "gemma4" else {})

    def tensors(self):
        return {name: round_to_16_bits(tensor) for name, tensor in _MAKERS[self.family](self).items()}

    def relative(self, family, **changes):
        """The tensors of a model of that family with these sizes."""
        return MixtureModel(f"{family}-{self.name}", self.settings | changes).tensors()


def fused_by_key_head(c, tensors):
    """Qwen3.5's tensors as Qwen3-Next stores them."""
    heads, keys = c["linear_num_key_heads"], c["linear_num_key_heads"] * c["linear_key_head_dim"]
    tensors = dict(tensors)
    for at in [name.removesuffix("z.weight") for name in tensors if name.endswith("in_proj_z.weight")]:
        qkv, z, b, a = (tensors.pop(f"{at}{part}.weight") for part in ("qkv", "z", "b", "a"))
        for name, parts in {"qkvz": [*np.split(qkv, [keys, 2 * keys]), z], "ba": [b, a]}.items():
            by_head = np.concatenate([part.reshape(heads, -1, c["hidden_size"]) for part in parts], axis=1)
            tensors[f"{at}{name}.weight"] = by_head.reshape(-1, c["hidden_size"])
    return tensors


def _qwen3_next(model):
    return fused_by_key_head(model.settings, FamilyModel(f"qwen3_5_moe-{model.name}", model.settings).tensors())


def _dense(model):
    tensors = model.relative("llama", first_k_dense_replace=model.config()["num_hidden_layers"])
    if model.settings.get("tie_word_embeddings"):
        del tensors["lm_head.weight"]
    return tensors


def _phi3(model):
    tensors = _dense(model)
    for layer in range(model.config()["num_hidden_layers"]):
        for block, fused, parts in (("self_attn", "qkv", "qkv"), ("mlp", "gate_up", ("gate", "up"))):
            at = f"model.layers.{layer}.{block}"
            tensors[f"{at}.{fused}_proj.weight"] = np.concatenate([tensors.pop(f"{at}.{p}_proj.weight") for p in parts])
    return tensors


def _minimax_m2(model):
    c, random = model.config(), model._random("more weights")
    tensors = model.relative("mixtral", moe_intermediate_size=c["intermediate_size"])
    for at in (f"model.layers.{layer}" for layer in range(c["num_hidden_layers"])):
        tensors[f"{at}.mlp.e_score_correction_bias"] = random.normal(0, 0.2, model.experts)
        for part in "qk":
            rows = len(tensors[f"{at}.self_attn.{part}_proj.weight"])
            tensors[f"{at}.self_attn.{part}_norm.weight"] = random.uniform(0.75, 2.25, rows)
    return _renamed(tensors, {"mlp.": "block_sparse_moe.", "gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"})


def _gpt_oss_parts(model):
    """Its tensors, with a matrix for each expert, and the MXFP4 parts that hold those matrices exactly."""
    c, random = model.config(), model._random("more weights")
    tensors = model.relative("mixtral", moe_intermediate_size=c["intermediate_size"])
    tensors, packed = _renamed(tensors, {"mlp.gate.": "mlp.router."}), {}
    for name in [name for name in tensors if re.search(r"(_proj|router)\.weight", name)]:
        tensors[name.replace("weight", "bias")] = random.normal(0, 0.4, len(tensors[name]))
        if ".experts." in name:
            size = 0.05 if "down" in name else 5  # so that the clamps at 7 matter
            parts, tensors[name] = Mxfp4("gpt-oss").tensors(random, size * tensors[name])
            packed |= {name.replace("weight", part): array for part, array in parts.items()}
    for layer in range(c["num_hidden_layers"]):
        tensors[f"model.layers.{layer}.self_attn.sinks"] = random.normal(3, 2, c["num_attention_heads"])
    return tensors, packed


def _gpt_oss(model):
    tensors, _ = _gpt_oss_parts(model)
    for at in (f"model.layers.{layer}.mlp.experts" for layer in range(model.config()["num_hidden_layers"])):
        for kind, ending in (("weight", ""), ("bias", "_bias")):
            gate, up, down = (
                np.stack([tensors.pop(f"{at}.{expert}.{part}_proj.{kind}").T for expert in range(model.experts)])
                for part in ("gate", "up", "down")
            )
            tensors[f"{at}.gate_up_proj{ending}"] = np.stack([gate, up], axis=-1).reshape(*gate.shape[:-1], -1)
            tensors[f"{at}.down_proj{ending}"] = down
    return tensors


def as_mxfp4(model):
    """The config and the stored arrays of a gpt-oss as it is published. Its weights are those of tensors()."""
    plain = {name: _stored(t, "BF16")[0] for name, t in model.tensors().items() if not name.endswith("_proj")}
    packed = with_stacked_experts(_gpt_oss_parts(model)[1], "{}_{}".format)
    return model.config() | {"quantization_config": Mxfp4("gpt-oss").settings()}, plain | packed


def _gemma4(model):
    c, random, tensors = model.config(), model._random("weights"), {}
    hidden, layers, own_width = c["hidden_size"], c["num_hidden_layers"], c["hidden_size_per_layer_input"]

    def matrix(name, *shape, size=1.0):
        tensors[name] = random.normal(0, size / shape[-1] ** 0.5, shape)

    def norm(name, width=hidden, size=1.0):
        tensors[f"{name}.weight"] = size * random.uniform(0.5, 1.5, width)

    for layer, kind in enumerate(c["layer_types"]):
        at, is_global = f"model.layers.{layer}", kind == "full_attention"
        keys_as_values = is_global and c["attention_k_eq_v"]
        dim = c["global_head_dim" if is_global else "head_dim"]
        kv_heads = c["num_global_key_value_heads" if keys_as_values else "num_key_value_heads"]
        matrix(f"{at}.self_attn.q_proj.weight", c["num_attention_heads"] * dim, hidden)
        matrix(f"{at}.self_attn.o_proj.weight", hidden, c["num_attention_heads"] * dim)
        for part in "k" if keys_as_values else "kv":  # the first releases store them also where a cache is shared
            matrix(f"{at}.self_attn.{part}_proj.weight", kv_heads * dim, hidden, size=3)
        for part in "qk":
            norm(f"{at}.self_attn.{part}_norm", dim, dim**-0.25)  # the scores have no other scale
        doubles = c.get("use_double_wide_mlp") and layer >= layers - c["num_kv_shared_layers"]
        width = c["intermediate_size"] * (2 if doubles else 1)
        for part, shape in {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}.items():
            matrix(f"{at}.mlp.{part}_proj.weight", *shape)
        for place in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
            norm(f"{at}.{place}_layernorm")
        tensors[f"{at}.layer_scalar"] = random.uniform(0.4, 0.9, 1)
        if c["enable_moe_block"]:
            matrix(f"{at}.router.proj.weight", model.experts, hidden, size=1.5 * hidden**0.5)
            tensors[f"{at}.router.scale"] = random.uniform(0.5, 1.5, hidden)
            tensors[f"{at}.router.per_expert_scale"] = random.uniform(0.5, 1.5, model.experts)
            matrix(f"{at}.experts.gate_up_proj", model.experts, 2 * c["moe_intermediate_size"], hidden)
            matrix(f"{at}.experts.down_proj", model.experts, hidden, c["moe_intermediate_size"])
            for place, number in (("post", 1), ("pre", 2), ("post", 2)):
                norm(f"{at}.{place}_feedforward_layernorm_{number}")
        if own_width:
            matrix(f"{at}.per_layer_input_gate.weight", own_width, hidden)
            matrix(f"{at}.per_layer_projection.weight", hidden, own_width)
            norm(f"{at}.post_per_layer_input_norm")
    matrix("model.embed_tokens.weight", c["vocab_size"], hidden)
    norm("model.norm", size=2)
    if own_width:
        matrix("model.embed_tokens_per_layer.weight", c["vocab_size"], layers * own_width, size=layers**0.5)
        matrix("model.per_layer_model_projection.weight", layers * own_width, hidden, size=0.3)  # so that eps shows
        norm("model.per_layer_projection_norm", own_width)
    return tensors


_MAKERS = {
    "qwen3_next": _qwen3_next,
    "glm4_moe_lite": lambda model: model.relative("deepseek_v3", first_k_dense_replace=1),
    "minimax_m2": _minimax_m2,
    "ministral3": _dense,
    "phi3": _phi3,
    "gpt_oss": _gpt_oss,
    "gemma4": _gemma4,
}


def wrapped(wrapper, config, tensors):
    """A text model's config and tensors beside a vision tower, as models of the type `wrapper` are published."""
    towers = {
        "gemma4": ["model.vision_tower.std_bias", "model.embed_vision.embedding_projection.weight"],
        "mistral3": ["vision_tower.ln_pre.weight", "multi_modal_projector.norm.weight"],
        "kimi_k25": ["vision_tower.encoder.final_layernorm.weight", "mm_projector.pre_norm.weight"],
    }
    if wrapper == "gemma4":
        tensors = {name.replace("model.", "model.language_model.", 1): tensor for name, tensor in tensors.items()}
    else:
        tensors = {f"language_model.{name}": tensor for name, tensor in tensors.items()}
    tensors |= dict.fromkeys(towers[wrapper], np.ones(4, np.float32))
    return {"model_type": wrapper, "text_config": config, "vision_config": {"num_hidden_layers": 1}}, tensors


def _longrope(pairs, original):
    factors = {"long_factor": np.geomspace(1, 30, pairs).tolist(), "short_factor": np.linspace(1, 2, pairs).tolist()}
    positions = {"original_max_position_embeddings": original, "max_position_embeddings": 8 * original}
    return {"rope_theta": 1e4, "rope_scaling": {"type": "longrope", **factors}} | positions


def _gemma(kinds, global_head_dim, **more):
    rotary = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100},
        "full_attention": {"rope_type": "proportional", "rope_theta": 1e3, "partial_rotary_factor": 0.25},
    }
    return {
        "layer_types": [{"s": "sliding_attention", "f": "full_attention"}[kind] for kind in kinds],
        "num_hidden_layers": len(kinds),
        "global_head_dim": global_head_dim,
        "rope_parameters": rotary,
        "sliding_window": 21,
        "final_logit_softcapping": 6.0,
        "tie_word_embeddings": True,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 0,
        "enable_moe_block": False,
        "moe_intermediate_size": 32,
    } | more


_YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 32, "beta_fast": 4.0, "beta_slow": 1.0}
_GROWTH = {"rope_theta": 1e3, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3, "beta_fast": 32.0}

# Their widths suit quantised blocks, but for gemma4-wide. Windows are 21, and rotary scalings start at 32 positions.
# fmt: off
_SETTINGS = {
    "qwen3_next": FAMILY_MODELS["qwen3_5_moe"].settings | {"num_attention_heads": 4, "norm_topk_prob": True},
    "glm4_moe_lite": _sizes(64, 64, 4, 4, 16) | _latent(32, 64, 32, 16, 64) | _groups(6, 1, 1, 1, 1.8)
        | {"moe_intermediate_size": 32, "num_experts_per_tok": 2, "rope_theta": 1e3, "first_k_dense_replace": 1,
           "scoring_func": "sigmoid", "norm_topk_prob": True, "num_nextn_predict_layers": 0},
    "minimax_m2": _sizes(64, 32, 4, 2, 32)
        | {"num_local_experts": 5, "num_experts_per_tok": 2, "rope_theta": 1e3, "rotary_dim": 16,
           "scoring_func": "sigmoid"},
    "ministral3": _sizes(64, 64, 4, 2, 32) | {"rope_parameters": _YARN | _GROWTH, "tie_word_embeddings": True},
    "phi3": _sizes(64, 64, 4, 2, 16) | _longrope(6, 32) | {"partial_rotary_factor": 0.75, "tie_word_embeddings": True},
    "phi3-short": _sizes(64, 64, 4, 4, 16) | _longrope(8, 160) | {"sliding_window": 21},
    "gpt_oss": _sizes(64, 32, 4, 2, 16)
        | {"num_local_experts": 5, "num_experts_per_tok": 2, "sliding_window": 21, "swiglu_limit": 7.0,
           "rope_theta": 1e3, "rope_scaling": _YARN | {"truncate": False}},
    "gemma4": _sizes(64, 64, 4, 2, 16) | _gemma("sf", 32, enable_moe_block=True, num_experts=5, top_k_experts=2),
    "gemma4-small": _sizes(64, 32, 4, 2, 16)
        | _gemma("ssfsf", 32, attention_k_eq_v=False, num_global_key_value_heads=None, num_kv_shared_layers=2,
                 use_double_wide_mlp=True, hidden_size_per_layer_input=32, vocab_size_per_layer_input=101),
    "gemma4-wide": _sizes(72, 54, 4, 2, 256) | _gemma("sf", 512),
}
# fmt: on
PUBLISHED_MODELS = {name: PublishedModel(name, settings, length=110) for name, settings in _SETTINGS.items()}
