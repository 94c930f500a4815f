"""Writes expected/draft_logits.npz, and trains the model in expected/trained_head/.

Needs PyTorch and transformers 5, which the tests do not:
  python tests/python/make_draft_heads.py [logits] [train]

MTP heads are transformers' own MtpLayer. It does not load Qwen3.5's, but vLLM describes that head as the same layer
under other names. EAGLE-3 is put together from transformers' blocks, as vLLM describes it. Gemma 4's
assistants are transformers' own, driven as its candidate generator does it.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.modeling_layers import MtpLayer

from support import draft_heads as heads
from support import trained
from support.checkpoint import round_to_16_bits, write_checkpoint

TRAINED_SIZES = {"hidden_size": 32, "intermediate_size": 64, "head_dim": 16, "vocab_size": 16, "num_hidden_layers": 2}


def load(folder):
    options = {"dtype": torch.float32, "experts_implementation": "eager", "attn_implementation": "eager"}
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def attention_inputs(main, x):
    positions = torch.arange(x.shape[1])[None]
    sections = "mrope_section" in main.config.rope_parameters
    angles = main.model.rotary_emb(x, positions.expand(3, -1, -1) if sections else positions)
    mask = torch.full((x.shape[1], x.shape[1]), -torch.inf).triu(1)[None, None]
    return {"position_embeddings": angles, "attention_mask": mask, "position_ids": positions, "past_key_values": None}


def mtp_layer(longer):
    """Around the last layer of that model."""
    block = longer.model.layers[-1]
    layer = MtpLayer(longer.config, type(block), type(block.input_layernorm), len(longer.model.layers) - 1)
    layer.mtp_block = block
    return layer


def all_draft_logits(model, features, advance, choices):
    """[place in the answer, draft, vocabulary]. advance(features, next tokens) gives the next features and logits."""
    tokens, result = heads.run_tokens(model), []
    for position in range(heads.PROMPT_TOKENS, len(tokens) - 1):
        known, ids, logits = features[:, :position], tokens[1 : position + 1], []
        for number in range(heads.DRAFTS):
            more, rows = advance(known, torch.tensor([ids]))
            logits.append(rows[0, -1].numpy())
            known = torch.cat([known, more[:, -1:]], 1)
            ids = [*ids, heads.noise_winner(position + 1 + number, choices)]
        result.append(logits)
    return np.array(result)


def mtp_logits(model, scratch):
    main = load(model.write(scratch / model.name))
    layer = mtp_layer(load(heads.with_one_more_layer(model).write(scratch / f"{model.name}-longer")))
    tensors = heads.mtp_tensors(model)
    for ours, theirs in {
        "enorm": "enorm",
        "hnorm": "hnorm",
        "eh_proj": "eh_proj",
        "shared_head.norm": "post_norm",
    }.items():
        getattr(layer, theirs).weight.copy_(torch.tensor(tensors[f"{ours}.weight"]))

    def advance(features, ids):
        out = layer(main.model.embed_tokens(ids), features, **attention_inputs(main, features))
        return out, main.lm_head(out)

    features = main.model(torch.tensor([heads.run_tokens(model)])).last_hidden_state
    return all_draft_logits(model, features, advance, range(main.config.vocab_size))


def eagle_logits(layout, scratch):
    main = load(heads.EAGLE_TARGET.write(scratch / "target"))
    streams = []
    main.model.layers[0].register_forward_pre_hook(lambda _, inputs: streams.append(inputs[0]))
    for block in main.model.layers:
        block.register_forward_hook(lambda _, __, output: streams.append(output))
    main(torch.tensor([heads.run_tokens(heads.EAGLE_TARGET)]))

    weights = {name.removesuffix(".weight"): torch.tensor(t) for name, t in heads.eagle_tensors(layout).items()}
    config = transformers.AutoConfig.for_model(**heads.eagle_layer_config(), attn_implementation="eager")
    head = transformers.LlamaForCausalLM(config).float()
    block = head.model.layers[0]
    for name, weight in weights.items():
        if name.endswith("_proj"):
            block.get_submodule(name.removeprefix("layer.")).weight = torch.nn.Parameter(weight)
    embedding = weights.get("embed_tokens", main.model.embed_tokens.weight)

    def norm(name, x):
        return torch.nn.functional.rms_norm(x, x.shape[-1:], weights[name], config.rms_norm_eps)

    def advance(features, ids):
        normed = norm("layer.hidden_norm", features)
        both = torch.cat([norm("layer.input_layernorm", embedding[ids]), normed], -1)
        x = (normed if layout == "speculators" else features) + block.self_attn(both, **attention_inputs(head, both))[0]
        x = x + block.mlp(norm("layer.post_attention_layernorm", x))
        return x, norm("norm", x) @ weights["lm_head"].T

    features = torch.cat([streams[layer] for layer in heads.EAGLE_TAPS[layout]], -1) @ weights["fc"].T
    return all_draft_logits(heads.EAGLE_TARGET, features, advance, heads.eagle_tokens(layout).tolist())


def assistant_logits(model, scratch):
    """A query sees as many earlier keys as the model's own would. transformers leaves that cut to the cache."""
    main = load(model.write(scratch / model.name))
    assistant = load(heads.write_assistant(model, scratch / f"{model.name}-assistant"))
    tokens, result = heads.run_tokens(model), []
    seen = main(torch.tensor([tokens]), output_hidden_states=True, return_shared_kv_states=True, use_cache=False)
    for position in range(heads.PROMPT_TOKENS, len(tokens) - 1):
        starts = {"full_attention": 0, "sliding_attention": position + 1 - main.config.sliding_window}
        caches = {kind: [t[:, :, at:position] for t in seen.shared_kv_states[kind]] for kind, at in starts.items()}
        features, token, logits = seen.hidden_states[-1][:, position - 1 : position], tokens[position], []
        for number in range(heads.DRAFTS):
            both = torch.cat([main.get_input_embeddings()(torch.tensor([[token]])), features], -1)
            out = assistant(inputs_embeds=both, position_ids=torch.tensor([[position]]), shared_kv_states=caches)
            logits.append(out.logits[0, 0].numpy())
            features, token = out.last_hidden_state, heads.noise_winner(position + 1 + number, range(len(logits[0])))
        result.append(logits)
    return np.array(result)


@torch.no_grad()
def write_logits(scratch):
    logits = {name: mtp_logits(model, scratch) for name, model in heads.MTP_MODELS.items()}
    logits |= {layout: eagle_logits(layout, scratch) for layout in heads.EAGLE_TAPS}
    logits |= {name: assistant_logits(model, scratch) for name, model in heads.ASSISTED.items()}
    np.savez(trained.EXPECTED / "draft_logits.npz", **logits)


def train(_scratch):
    """A Qwen3.5 with a recurrent layer, an attention layer and a head that also learns from its own features."""
    torch.manual_seed(0)
    plain = heads.MTP_MODELS["qwen3_5"]
    sizes = TRAINED_SIZES | {"layer_types": ["linear_attention", "full_attention"], "linear_num_value_heads": 2}
    sizes["rope_parameters"] = plain.settings["rope_parameters"] | {"partial_rotary_factor": 0.5}
    model = dataclasses.replace(plain, settings=plain.settings | sizes)

    def untrained(of):
        config = transformers.AutoConfig.for_model(**of.config() | {"pad_token_id": None})  # 0 is a symbol
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32, attn_implementation="eager")

    main, layer = untrained(model), mtp_layer(untrained(heads.with_one_more_layer(model)))
    # Below, a later draft attends to others of its depth, which it cannot do in use. So the head learns to do without.
    layer.mtp_block.self_attn.o_proj.weight.requires_grad_(False).zero_()
    optimizer = torch.optim.AdamW([*main.parameters(), *layer.parameters()], lr=6e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    starts = [(first, second) for first in range(heads.SYMBOLS) for second in range(heads.SYMBOLS)]
    examples = torch.tensor([heads.continued(*start, 48) for start in starts])
    for step in range(400):
        tokens, loss = examples[torch.randint(len(examples), (8,))], 0
        features = main.model(tokens[:, :-1], use_cache=False).last_hidden_state
        for ahead in range(1, 2 + heads.DRAFTS):
            if ahead > 1:
                features = features[:, :-1]
                embeddings = main.model.embed_tokens(tokens[:, ahead - 1 : -1])
                features = layer(embeddings, features, **attention_inputs(main, features))
            loss += torch.nn.functional.cross_entropy(main.lm_head(features[:, 1:]).mT, tokens[:, ahead + 1 :])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 49:
            print(f"step {step + 1}: loss {loss.item():.3f}", flush=True)

    def arrays(module):
        return {name: round_to_16_bits(tensor.numpy()) for name, tensor in module.state_dict().items()}

    head = {n.removeprefix("mtp_block.").replace("post_norm", "shared_head.norm"): t for n, t in arrays(layer).items()}
    write_checkpoint(trained.EXPECTED / "trained_head", *heads.as_stored(model.config(), arrays(main), head))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for name, write in {"logits": write_logits, "train": train}.items():
            if name in sys.argv[1:] or len(sys.argv) == 1:
                write(Path(folder))
