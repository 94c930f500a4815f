"""A model of mixture_models.py as a GGUF file, laid out as llama.cpp's converter does."""

import gguf
import numpy as np

ARCHITECTURES = {
    "qwen2_moe": "qwen2moe",
    "qwen3_moe": "qwen3moe",
    "deepseek_v2": "deepseek2",
    "deepseek_v3": "deepseek2",
}


def _add_deepseek_keys(out, model, split_latent):
    c = model.config()
    query = c["qk_nope_head_dim"] + c["qk_rope_head_dim"]
    out.add_head_count_kv(1 if split_latent else c["num_attention_heads"])
    out.add_key_length(c["kv_lora_rank"] + c["qk_rope_head_dim"] if split_latent else query)
    out.add_value_length(c["kv_lora_rank"] if split_latent else c["v_head_dim"])
    if split_latent:
        out.add_key_length_mla(query)
        out.add_value_length_mla(c["v_head_dim"])
    if c["q_lora_rank"]:
        out.add_q_lora_rank(c["q_lora_rank"])
    out.add_kv_lora_rank(c["kv_lora_rank"])
    out.add_rope_dimension_count(c["qk_rope_head_dim"])
    out.add_leading_dense_block_count(c["first_k_dense_replace"])
    out.add_expert_shared_count(c["n_shared_experts"])
    out.add_expert_weights_scale(c["routed_scaling_factor"])
    out.add_expert_group_count(c["n_group"])
    out.add_expert_group_used_count(c["topk_group"])
    if model.family == "deepseek_v3":
        out.add_expert_weights_norm(True)
        out.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    out.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    out.add_rope_scaling_factor(c["rope_scaling"]["factor"])
    out.add_rope_scaling_orig_ctx_len(c["rope_scaling"]["original_max_position_embeddings"])
    out.add_rope_scaling_yarn_log_mul(0.1 * c["rope_scaling"]["mscale_all_dim"])


def _rearranged(model, tensors, blocks, split_latent, fused, joined_too):
    c = model.config()
    for layer in range(blocks):
        at = f"model.layers.{layer}"
        if model.is_sparse(layer):
            stacks = {
                part: np.stack([tensors.pop(f"{at}.mlp.experts.{e}.{part}_proj.weight") for e in range(model.experts)])
                for part in ("gate", "up", "down")
            }
            if fused:
                stacks["gate_up"] = np.concatenate([stacks.pop("gate"), stacks.pop("up")], axis=1)
            tensors |= {f"{at}.mlp.experts.{part}_proj.weight": stack for part, stack in stacks.items()}
        if split_latent and "kv_lora_rank" in c:
            heads = (tensors.get if joined_too else tensors.pop)(f"{at}.self_attn.kv_b_proj.weight").reshape(
                c["num_attention_heads"], -1, c["kv_lora_rank"]
            )
            tensors[f"{at}.self_attn.k_b_proj.weight"] = heads[:, : c["qk_nope_head_dim"]].transpose(0, 2, 1)
            tensors[f"{at}.self_attn.v_b_proj.weight"] = heads[:, c["qk_nope_head_dim"] :]
    return tensors


def write_mixture_gguf(
    model,
    path,
    split_latent=True,
    fused=False,
    type_of=lambda name: "F32",
    joined_too=False,
    add_experts=None,
    head=None,
):
    """`type_of` gives the type of each matrix by its name in the file. Returns the path.

    `add_experts(writer, name, values)` writes the tensors of experts instead, if given. `head` has a draft head's
    tensors, by their names within its layer.
    """
    c, architecture = model.config(), ARCHITECTURES[model.family]
    layers, out = c["num_hidden_layers"], gguf.GGUFWriter(path, architecture)
    blocks = layers + 1 if head else layers
    if head:
        out.add_nextn_predict_layers(1)
    out.add_context_length(c["max_position_embeddings"])
    out.add_embedding_length(c["hidden_size"])
    out.add_block_count(blocks)
    out.add_feed_forward_length(c["intermediate_size"])
    out.add_head_count(c["num_attention_heads"])
    out.add_layer_norm_rms_eps(c["rms_norm_eps"])
    out.add_expert_count(model.experts)
    out.add_expert_used_count(c["num_experts_per_tok"])
    out.add_expert_feed_forward_length(c["moe_intermediate_size"])
    out.add_tokenizer_model("none")
    if architecture == "deepseek2":
        _add_deepseek_keys(out, model, split_latent)
    else:
        out.add_head_count_kv(c["num_key_value_heads"])
    if "head_dim" in c:
        out.add_key_length(c["head_dim"])
    if "shared_expert_intermediate_size" in c:
        out.add_expert_shared_feed_forward_length(c["shared_expert_intermediate_size"])

    number = next(number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, head_names = (gguf.get_tensor_name_map(each, blocks) for each in (number, gguf.MODEL_ARCH.GLM4_MOE))
    tensors = model.tensors() | {f"model.layers.{layers}.{name}": tensor for name, tensor in (head or {}).items()}
    for name, tensor in _rearranged(model, tensors, blocks, split_latent, fused, joined_too).items():
        stored = names.get_name(name.replace("correction_bias", "correction.bias"), (".weight", ".bias"))
        stored = stored or head_names.get_name(name, (".weight",))
        # Two that the package no longer maps for DeepSeek, or not yet.
        stored = stored or f"blk.{name.split('.')[2]}.{'attn_kv_b' if 'kv_b' in name else 'ffn_gate_up_exps'}.weight"
        values = np.ascontiguousarray(tensor.squeeze())
        if add_experts and "_exps" in stored:
            add_experts(out, stored, values)
            continue
        kind = gguf.GGMLQuantizationType[type_of(stored) if values.ndim > 1 and "_inp" not in stored else "F32"]
        out.add_tensor(stored, gguf.quants.quantize(values, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path
